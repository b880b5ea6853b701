// From a bare folder to a task and a recipe, a look at it, and a decision.
#include <random>

#include "cli/workspace.hpp"
#include "config/text.hpp"
#include "support/outlines.hpp"
#include "support/poses.hpp"

using namespace tarn;
using namespace tarn::test;

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES)

namespace {

/// A smooth picture with noise, as a photo has.
Image photo(int64_t scene, float noise = 8) {
  std::mt19937 random(static_cast<uint32_t>(scene));
  Image image = Image::blank({1, 32, 48}, 1);
  const auto [across, down] =
      std::pair(static_cast<float>(random() % 200) / 400 - 0.25F, static_cast<float>(random() % 200) / 400);
  for (int64_t at = 0; at < image.pixel_count(); ++at) {
    const auto [y, x] = std::lldiv(at, 48);
    image.set(
        at,
        120 + 80 * std::sin(across * static_cast<float>(x) + down * static_cast<float>(y) + static_cast<float>(scene)) +
            noise * static_cast<float>(random() % 100) / 100);
  }
  return image;
}

struct Folders : Workspace {
  /// Writes a file for each of some numbers, which the pattern takes.
  void add(const std::string& pattern, int64_t count, const std::function<Image(int64_t)>& image,
           int64_t first = 0) const {
    for (int64_t i = first; i < first + count; ++i)
      write_below(folder / fmt::format(fmt::runtime(pattern), i), image(i));
  }
  void add_photos(const std::string& pattern, int64_t count, int64_t scene = 0) const {
    add(pattern, count, [&](int64_t i) { return photo(scene + i); });
  }
  void add_text(const std::string& pattern, int64_t count, const std::function<std::string(int64_t)>& text) const {
    for (int64_t i = 0; i < count; ++i) folder.write(fmt::format(fmt::runtime(pattern), i), text(i));
  }
  void add_boxes(const std::string& images, const std::string& labels, int64_t count = 4) const {
    add(images + "/p{}.png", count, [](int64_t i) { return picture_of(shapes_in(i)); });
    add_text(labels + "/p{}.txt", count, [](int64_t i) { return yolo_file(shapes_in(i)); });
  }

  /// The task and the paths that are inferred, or else the error.
  std::string inferred(const std::string& name, const std::vector<std::string>& overrides = {}) const {
    std::string text;
    try {
      const Setting config = make_recipe({folder / name}, overrides).config;
      text = config["task"].str();
      for (const char* key : {"path", "targets", "test_path", "test_targets"})
        text += config["data"][key] ? ' ' + config["data"][key].str() : "";
    } catch (const Error& error) {
      text = error.what();
    }
    const std::string start = folder.path().string() + '/';
    for (size_t at = 0; (at = text.find(start)) != std::string::npos;) text.erase(at, start.size());
    std::erase(text, '"');
    return text;
  }
};

}  // namespace

TEST_CASE_FIXTURE(Folders, "annotations, their splits and a data.yaml are found") {
  add_boxes("roboflow/train/images", "roboflow/train/labels");
  add_boxes("roboflow/valid/images", "roboflow/valid/labels");
  add_boxes("roboflow/test/images", "roboflow/test/labels");
  folder.write("roboflow/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [dot, bar]\n");
  for (const char* name : {"roboflow", "roboflow/", "roboflow/data.yaml"})
    CHECK(inferred(name) ==
          "detect roboflow/train/images roboflow/train/labels roboflow/valid/images roboflow/valid/labels");

  add_boxes("own/images/monday", "own/labels/monday");
  add_boxes("own/images/friday", "own/labels/friday");
  folder.write("days.yaml", "path: own\ntrain: images/monday\nval: images/friday\nnames: {0: dot, 1: bar}\n");
  CHECK(inferred("days.yaml") == "detect own/images/monday own/labels/monday own/images/friday own/labels/friday");
  CHECK(load_data(make_recipe({"detect", folder / "days.yaml"}).config).class_names ==
        std::vector<std::string>{"dot", "bar"});

  add("mouse/frames/p{}.png", 4, animal_in);
  folder.write("mouse/points.json", coco_poses(4));
  CHECK(inferred("mouse") == "keypoints mouse/frames mouse/points.json");
  // A file that cannot be read must not make classes of the folders.
  add_photos("broken/a/p{}.png", 2);
  add_photos("broken/b/q{}.png", 2, 10);
  folder.write("broken/all.json", coco_file(3).substr(0, 90));
  CHECK(inferred("broken") == "detect broken broken/all.json");
}

TEST_CASE_FIXTURE(Folders, "masks, clean images and classes are told apart by their content") {
  const auto mask = [](int64_t i) { return picture_of(shapes_in(i)); };
  add_photos("maps/a/{}.png", 6);
  add("maps/b/{}.png", 6, mask);
  CHECK(inferred("maps") == "segment maps/a maps/b");
  CHECK(inferred("maps", {"task=instances"}) == "instances maps/a maps/b");
  add_photos("beside/p{}.png", 6);
  add("beside/p{}_mask.png", 6, mask);
  CHECK(inferred("beside") == "segment beside beside");

  add("pairs/noisy/{}.png", 6, [](int64_t i) { return photo(i, 40); });
  add_photos("pairs/clean/{}.png", 6);
  CHECK(inferred("pairs") == "restore pairs/noisy pairs/clean");
  std::filesystem::rename(folder / "pairs/clean", folder / "pairs/other");
  CHECK(contains(inferred("pairs"), "tarn train pairs --set task=restore --set data.targets=pairs/other"));

  // These names and numbers are those of pairs too.
  add_photos("faces/mask/{}.png", 6);
  add_photos("faces/clean/{}.png", 6, 100);
  CHECK(inferred("faces") == "classify faces");
  add_photos("vehicles/train/{}.png", 3);
  add_photos("vehicles/car/{}.png", 3, 100);
  CHECK(inferred("vehicles") == "classify vehicles");

  add_photos("shots/batch_1/{}.png", 3);
  add_photos("shots/batch_2/{}.png", 3, 100);
  CHECK(contains(inferred("shots"), "If so, run"));
  add_photos("unpaired/images/p{}.png", 3);
  add("unpaired/masks/{}x.png", 3, mask);
  CHECK(inferred("unpaired") == "segment unpaired/images unpaired/masks");
  folder.write("faces/sizes.csv", "file,width,source\nmask/0.png,48,a\nmask/1.png,48,b\nclean/0.png,48,a\n");
  CHECK(contains(inferred("faces"), "cannot tell which of the columns"));
  CHECK(inferred("faces", {"task=classify", "data.targets="}) == "classify faces ");

  add_photos("parts/train/good/{}.png", 4);
  add_photos("parts/test/good/{}.png", 2, 10);
  add_photos("parts/test/crack/{}.png", 2, 20);
  add("parts/ground_truth/crack/{}_mask.png", 2, mask);
  CHECK(inferred("parts") == "anomaly parts");
}

TEST_CASE_FIXTURE(Folders, "a table of labels says how many a file has") {
  add_photos("listed/photos/p{}.png", 4);
  folder.write("listed/labels.csv", "file,label\np0,cat\np1,dog\np2,cat\n");
  CHECK(inferred("listed") == "classify listed/photos listed/labels.csv");
  folder.write("listed/labels.csv", "file,label\np0,cat|dog\np1,dog\np2,cat\n");
  CHECK(inferred("listed") == "multilabel listed/photos listed/labels.csv");
  folder.write("listed/labels.csv", "file,age\np0,1.5\np1,2\np2,3\n");
  CHECK(contains(inferred("listed"), "No ready recipe suits that"));
  folder.write("listed/labels.csv", "file,class,xmin,ymin,xmax,ymax\np0,cat,1,1,2,2\n");
  CHECK(contains(inferred("listed"), "a table of those is not read"));
  folder.write("listed/photos/p0.xml", voc_file(shapes_in(0)));
  CHECK(inferred("listed") == "detect listed/photos listed/photos");
}

TEST_CASE_FIXTURE(Folders, "where several tasks fit, each command that is offered works") {
  add("it's/p{}.png", 6, [](int64_t i) { return picture_of(shapes_in(i)); });
  add_text("it's/p{}.json", 6, labelme_file);
  const Outcome asked =
      run("tarn train \"it's\" --set train.max_steps=1 --set train.batch_size=1 --set 'model.input=[1, 32, 32]'");
  CHECK(asked.status == 2);
  std::vector<std::string> tasks;
  for_each_line(asked.err, [&](std::string_view line, int64_t /*number*/) {
    if (!line.starts_with("tarn train")) return;
    output_of(std::string(line) + " --overwrite --out run");
    tasks.push_back(read_model_info(folder / "run").config["task"].str());
  });
  CHECK(tasks == std::vector<std::string>{R"("segment")", R"("instances")", R"("detect")"});
  add_photos("plain/p{}.png", 3);
  CHECK(contains(inferred("plain"), "tarn train plain --set task=restore --set data.noise=25"));
  CHECK(inferred("plain", {"data.noise=10"}) == "restore plain");
}

TEST_CASE_FIXTURE(Folders, "a run's config.toml repeats it from any folder, and an edited one stays") {
  add_boxes("detect/images", "detect/labels");
  folder.write("detect/classes.txt", "dot\nbar\n");
  const std::string brief =
      " --set train.minutes=0 --set train.max_steps=2 --set train.batch_size=2 --set data.side=32";
  const Outcome first = run("tarn train detect" + brief);
  CHECK(contains(first.err, "the task is detect, because detect/labels holds YOLO's boxes"));
  // With a path, the word is the recipe and not the folder.
  output_of("tarn train detect --set data.path=detect/images --set data.targets=detect/labels --out named" + brief);
  output_of("tarn train runs/detect/config.toml");
  std::filesystem::rename(folder / "runs/detect-2", folder / "again");
  for (const std::string other : {"named", "again"})
    CHECK(read_safetensors(folder / other / "model.safetensors").arrays ==
          read_safetensors(folder / "runs/detect/model.safetensors").arrays);
  check_prints("tarn predict again detect/images/p0.png --json --set predict.min_score=0", {R"("category_id": 1)"});
  const std::string edited = read_file(folder / "again/config.toml") + "# mine\n";
  folder.write("again/config.toml", edited);
  output_of("tarn train again/config.toml --out again --overwrite");
  CHECK(read_file(folder / "again/config.toml") == edited);
  check_prints("tarn recipes", {"signals", "A small anchor-free detector\n"});
  check_fails("tarn train detekt", "`tarn recipes` lists");
}

TEST_CASE_FIXTURE(Folders,
                  "a look counts all files, lists faults and copies, and keeps names as text" * only_own_build()) {
  add("many/train/<b>cat/{}.png", 450, [](int64_t i) { return resize(photo(i, 200), 8, 8); });
  add_photos("many/train/dog/{}.png", 3, 1000);
  add_photos("many/test/dog/<i>{}.png", 2, 1002);
  folder.write("many/train/<b>cat/<script>.png", "no picture");
  check_prints("tarn look many", {"would stop the training: many/train/<b>cat/<script>.png: not a",
                                  "of which 1 are test files", "wrote look.html"});
  const std::string page = read_file(folder / "look.html");
  for (const char* part : {"&lt;b&gt;cat<td class=\"bar\" style=\"--share:100.0%\">451<td>0", "&lt;script&gt;.png",
                           "&lt;i&gt;0.png", "8x8, 1 channel"})
    CHECK_MESSAGE(contains(page, part), part);
  for (const char* part : {"<b>cat", "<script", "<i>"}) CHECK(!contains(page, part));
  output_of("tarn look many");
  folder.write("mine.html", "<!DOCTYPE html>");
  check_fails("tarn look many --out mine.html", "would be replaced");
  check_fails("tarn look missing/data.yaml", "cannot read");
}

#endif

TEST_CASE_FIXTURE(Workspace, "a threshold is chosen on held-out data, kept in the model, and applied") {
  std::string rows = "a,b,x,y\n";
  for (int i = 0; i < 200; ++i)
    rows += fmt::format("{},{},{},{}\n", std::sin(i), std::cos(3 * i), std::sin(i) > 0.8 ? 1 : 0,
                        std::cos(3 * i) > 0.8 ? 1 : 0);
  folder.write("rows.csv", rows);
  folder.write("tags.toml", R"(task = "multilabel"
      data = { path = "rows.csv", label = ["x", "y"], validation = 0.4 }
      model = { input = [2], layers = [{ type = "linear", out_features = 2 }] }
      optimizer = { type = "adam", lr = 0.05 }
      train = { epochs = 8, batch_size = 8 })");
  const std::string scores = output_of("tarn train tags.toml --out tags");
  double threshold = 0;
  decode(read_model_info(folder / "tags").calibration, threshold);
  CHECK(threshold != 0.5);
  CHECK(contains(scores, fmt::format("  {}, with a precision of", threshold)));
  CHECK(output_of("tarn eval tags --out new").starts_with(scores));
  CHECK(contains(read_file(folder / "new/report.html"), fmt::format(R"(<tr class="strong"><td>{}<)", threshold)));
  CHECK(output_of("tarn predict tags rows.csv") ==
        output_of(fmt::format("tarn predict tags rows.csv --set predict.min_score={}", threshold)));
  CHECK(output_of("tarn predict tags rows.csv") != output_of("tarn predict tags rows.csv --set predict.min_score=0.5"));
  check_fails("tarn eval tags --out tags", "another file of a run");
}

TEST_CASE_FIXTURE(Workspace, "a long table of sensor values gives a timeline") {
  std::string rows = "time;subject;x;y;state\r\n";
  for (int i = 0; i < 6000; ++i) {
    const bool runs = i / 250 % 2 == 1;
    rows += fmt::format("t{};{};{:.3f};{:.3f};{}\r\n", i, i / 1500, 900 + std::sin((runs ? 0.9 : 0.2) * i),
                        std::cos(i * i), runs ? "run" : "walk");
  }
  folder.write("moves.csv", rows);
#ifdef TARN_SANITIZE
  const std::string steps = "1";
#else
  const std::string steps = "60";
#endif
  const Outcome outcome =
      run("tarn train signals --set data.path=moves.csv --set data.groups=subject --out moves --set train.ema=0 --set "
          "train.batch_size=8 --set train.max_steps=" +
          steps);
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  CHECK(contains(outcome.err, R"(the channels are the columns "x", "y", and the label is "state")"));
  CHECK(contains(outcome.err, "1 of the 4 samples are held out for testing, in whole groups"));
  const Predictor predictor(folder / "moves");
  const std::vector<Timeline::Stretch> found =
      predictor.predict(folder / "moves.csv").at(0).result.get<Timeline>("timeline").stretches;
  CHECK(found.back().end == 6000);
  int64_t right = 0;
  for (const auto& [label, start, end, time] : found) {
    CHECK(time == fmt::format("t{}", start));
    for (int64_t row = std::llround(start); row < std::llround(end); ++row)
      right += predictor.class_name(label) == (row / 250 % 2 == 1 ? "run" : "walk") ? 1 : 0;
  }
  if (steps != "1") CHECK(right > 5700);
  folder.write("gap.csv", rows + "t6000;3;NaN;1;run\n");
  check_fails("tarn train signals --set data.path=gap.csv", R"(gap.csv:6002: column "x" holds "NaN")");
  output_of("tarn predict moves moves.csv --out found");
  CHECK(read_file(folder / "found/predictions.csv").starts_with("file,class,start,end,time\nmoves.csv,"));
}
