// Keypoints: their three formats, their sides, their maps and their scores.

#include <random>

#include "data/files.hpp"
#include "data/values/kind.hpp"
#include "support/poses.hpp"
#include "tasks/keypoints/sides.hpp"

namespace tarn::test {
namespace {

struct PointTask {
  /// What a perfect model would give.
  Tile ideal_tile(const AnyValue& points) const {
    NamedArrays batch;
    task->encode({{{"keypoints", points}}}, {batch, 0, spec.output});
    Array maps = batch.at("target").row(0);
    for (float& value : maps.values<float>()) value = std::log(value + 1e-15F) + 12;
    return {{{"output", maps}}, {{}, {1, 32, 48}, {1, 32, 48}}, {}, {{"output", {{}, {1, 8, 12}, {1, 8, 12}}}}};
  }
  std::vector<Keypoint> decoded(const AnyValue& points) const {
    Example prediction;
    task->decode(ideal_tile(points), prediction);
    return prediction.get<Keypoints>("keypoints").points;
  }

  const OutputSpec spec{.type = find_task("keypoints"),
                        .input = {1, 32, 48},
                        .output = {3, 8, 12},
                        .loss = CrossEntropy{},
                        .class_names = {"snout", "left_ear", "right_ear"}};
  const std::unique_ptr<Task> task = spec.type.make(spec);
};

}  // namespace

TEST_CASE_FIXTURE(PointTask, "a point comes back from its map to a fraction of a pixel, also at the border") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const Keypoint point{static_cast<double>(random() % 4700) / 100, static_cast<double>(random() % 3100) / 100};
    const std::vector<Keypoint> found = decoded(Keypoints{{point, {.score = 0}, {47.5, -0.5}}});
    CHECK(std::hypot(found[0].x - point.x, found[0].y - point.y) < 0.1);
    CHECK(found[0].score > 0.99);
    CHECK(found[1].score < 0.01);
    CHECK(std::hypot(found[2].x - 47.5, found[2].y + 0.5) < 0.3);
  }
}

TEST_CASE_FIXTURE(PointTask, "points move with their image, and a mirror swaps left and right") {
  const Augmentation options{.flip = true, .flip_vertical = true, .rotate = 30, .scale = {0.9, 1.1}};
  int mirrored = 0;
  for (uint64_t key = 0; key < 20; ++key) {
    const Warp warp({1, 32, 48}, spec.input, options, key, nullptr, Warp::Border::Black);
    const std::vector<Keypoint> found = decoded(kind_of<Keypoints>().warped(Keypoints{pose_in(0)}, warp));
    if (std::ranges::min(found, {}, &Keypoint::score).score < 0.5) continue;
    mirrored += warp.mirrors() ? 1 : 0;
    const auto& [snout, left, right] = std::tie(found[0], found[1], found[2]);
    CHECK((left.x - snout.x) * (right.y - snout.y) - (left.y - snout.y) * (right.x - snout.x) < 0);
    std::vector<float> moved(static_cast<size_t>(spec.input.elements()));
    warp.move(animal_in(0), Filter::Bilinear, 1, moved);
    const int64_t peak = std::ranges::max_element(moved) - moved.begin();
    const int64_t row = peak / 48;
    CHECK(std::hypot(static_cast<double>(peak % 48) - snout.x, static_cast<double>(row) - snout.y) < 0.9);
  }
  CHECK(mirrored > 3);
}

TEST_CASE("only names in pairs of left and right allow a flip") {
  using Order = std::vector<size_t>;
  CHECK(mirror_partners({"snout", "leftear", "rightear", "TAIL"}) == Order{0, 2, 1, 3});
  CHECK(mirror_partners({"Right Paw", "ear_l", "left paw", "ear_r"}) == Order{2, 3, 0, 1});
  CHECK(mirror_partners({"pawL", "pawR", "FL", "FR"}) == Order{1, 0, 3, 2});
  CHECK(mirror_partners({"LF", "RF", "LR", "RR"}) == Order{1, 0, 3, 2});
  for (const Names& names : {Names{"a", "b"},
                             {"0", "1"},
                             {"left_ear", "right_ear", "left_paw"},
                             {"l_ear", "r_ear", "paw_r"},
                             {"LR", "RL", "RR"}})
    CHECK(mirror_partners(names).empty());
}

TEST_CASE_FIXTURE(PointTask, "distances are in the pixels of the file, and missing points do not count") {
  const std::shared_ptr<Dataset> one = make_dataset(random_array({1, 2}), Array({1}, DType::Int64));
  const std::unique_ptr<Meter> meter = task->meter(*one);
  const Keypoints in_file{{{43.5, 43.5}, {83.5, 43.5}, {.score = 0}}};
  const AnyValue wanted = kind_of<Keypoints>().resized(in_file, {1, 128, 192}, {1, 32, 48}, {});
  meter->add(0, {{{"keypoints", wanted}}}, ideal_tile(Keypoints{{{10.5, 11}, {23.5, 10.5}, {5, 5}}}));
  const Evaluation scores = meter->finish(*single_process());
  CHECK(scores.metric("pck") == 0.5);
  CHECK(scores.metric("mean_distance") == doctest::Approx(7).epsilon(0.01));
  CHECK(!find_task("keypoints").metrics.back().more_is_better());
}

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES)

namespace {

struct PoseFolder : DataFolder {
  PoseFolder() {
    for (int64_t i = 0; i < 4; ++i) write_below(path() / fmt::format("frames/p{}.png", i), animal_in(i));
  }

  Data points_from(const std::string& targets, const std::string& keys = "") const {
    Setting given =
        config(fmt::format("validation = 0\npath = 'frames'\nshape = [1, 32, 48]\ntargets = '{}'\n{}", targets, keys));
    given.set("task", encode(std::string("keypoints")));
    return load_data(given);
  }
  Data from_table(const std::string& text) const { return points_from(path_text(write("table.csv", text).filename())); }

  static void check_clean(const Data& data) {
    CHECK(data.class_names == Names{"snout", "left_ear", "right_ear"});
    REQUIRE(data.train->size() == 4);
    for (int64_t i = 0; i < 4; ++i)
      CHECK(kind_of<Keypoints>().hash(data.train->example(i)["target"], 0) ==
            kind_of<Keypoints>().hash(Keypoints{pose_in(i)}, 0));
  }
  static std::string replaced(std::string text, const std::string& from, const std::string& to) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
      text.replace(at, from.size(), to);
    return text;
  }

  const std::string table = deeplabcut_table({0, 1, 2, 3});
};

}  // namespace

TEST_CASE_FIXTURE(PoseFolder, "DeepLabCut's, COCO's and YOLO's files give the same points, also as people save them") {
  check_clean(from_table(table));
  check_clean(
      from_table("\xef\xbb\xbfMy mouse\n\n" + replaced(replaced(table, "\n", "\r\n\r\n"), "coords,x", "COORDS,X")));
  check_clean(from_table(replaced(replaced(replaced(table, ",", ";"), ".", ","), ",png", ".png")));
  check_clean(from_table(replaced(replaced(table, ",,\n", ",NaN,NaN\n"), ",", "\t")));
  check_clean(from_table(replaced(replaced(replaced(table, "parts,", "parts,,,"), "coords,", "coords,,,"), "\np",
                                  "\nlabeled-data,frames,p")));
  write("frames/CollectedData_A.csv", table);
  write("frames/machinelabels-iter0.csv", deeplabcut_table({0}));
  check_clean(points_from("frames"));

  write("coco.json", coco_poses(4));
  check_clean(points_from("coco.json", "classes = ['snout', 'left_ear', 'right_ear']"));
  CHECK(points_from("coco.json").class_names.front() == "right_ear");
  for (int64_t i = 0; i < 4; ++i) write(fmt::format("yolo/p{}.txt", i), yolo_pose(i));
  CHECK(points_from("yolo").class_names == Names{"0", "1", "2"});
  write("yolo/data.yaml", "kpt_shape: [3, 3]\nnames: [mouse]\nkpt_names:\n  0: [snout, left_ear, right_ear]\n");
  check_clean(points_from("yolo"));
  for (int64_t i = 0; i < 4; ++i)
    write(fmt::format("yolo/p{}.txt", i),
          replaced(replaced(replaced(yolo_pose(i), " 2 ", " "), " 2\n", "\n"), " 0\n", "\n"));
  write("yolo/data.yaml", "kpt_shape: [3, 2]\nkpt_names: [snout, left_ear, right_ear]\n");
  check_clean(points_from("yolo"));
}

TEST_CASE_FIXTURE(PoseFolder, "a frame that nobody has marked is left out, and faults in points name their place") {
  const std::string three = deeplabcut_table({0, 1, 2});
  const Data data = from_table(three + "p3.png,,,,,,\n");
  CHECK(data.train->size() == 3);
  CHECK(has_note(data, "left out, as they have no annotation: p3.png"));
  CHECK_FAILS("table.csv:7: column 3 has \"high\"", from_table(three + "p3.png,1,high,,,,\n"));
  CHECK_FAILS("table.csv:7: has a point far outside", from_table(three + "p3.png,90,5,,,,\n"));
  CHECK_FAILS("table.csv:7: there is no image \"p9.png\"", from_table(three + "p9.png,9,5,,,,\n"));
  CHECK_FAILS("table.csv:1: has 2 individuals", from_table("individuals,a,a,a,a,b,b\n" + table));
  CHECK_FAILS("table.csv: is no table of DeepLabCut's", from_table("file,x,y\np0.png,1,2\n"));
  CHECK_FAILS("needs a name of its own", from_table(replaced(table, "right", "left")));
  CHECK_FAILS("all points lie in the first pixel", from_table(deeplabcut_table({}) + "p0.png,0.5,0.2,,,,\n"));
  write("yolo/p0.txt", yolo_pose(0) + yolo_pose(1));
  CHECK_FAILS("p0.txt: has 2 animals or parts", points_from("yolo"));
  write("yolo/p0.txt", "0 0.5 0.5 0.2 0.2\n");
  CHECK_FAILS("p0.txt:1: expected a class, a box and then x, y", points_from("yolo"));
  write("coco.json", coco_poses(4));
  CHECK_FAILS("has no point \"tail\"", points_from("coco.json", "classes = ['tail']"));
}

#endif

}  // namespace tarn::test
