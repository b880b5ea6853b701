// Each recipe of configs/tasks learns a toy problem, and is scored on samples that it has not seen.

#include "cli/workspace.hpp"
#include "support/cells.hpp"
#include "support/hub.hpp"
#include "support/poses.hpp"
#include "support/shapes.hpp"
#include "support/tones.hpp"

namespace tarn::test {
namespace {

/// The data lies in "train" and "test", and its targets in "train_targets" and "test_targets".
struct RecipeWorkspace : Workspace {
  /// Calls `write` with the part and the number of each sample.
  static void write_parts(const std::function<void(const std::string&, int64_t)>& write) {
    for (int64_t i = 0; i < 32; ++i) write(i % 8 < 6 ? "train" : "test", i);
  }

  void write_masks() const {
    write_parts([&](const std::string& part, int64_t i) {
      const Image mask = blob_mask({1, 32, 32}, i);
      write_below(folder / fmt::format("{}/{}.png", part, i), shades_of(mask));
      write_below(folder / fmt::format("{}_targets/{}.png", part, i), mask);
    });
  }

  void write_boxes() const {
    write_parts([&](const std::string& part, int64_t i) {
      write_below(folder / fmt::format("{}/{}.png", part, i), picture_of(shapes_in(i)));
      folder.write(fmt::format("{}_targets/{}.xml", part, i), voc_file(shapes_in(i)));
    });
  }

  /// Under the sanitizers a recipe is too slow to learn, so there it takes two steps and need only give a score.
  void check_learns(const std::string& recipe, const std::string& keys, const std::string& metric, double least) const {
    CAPTURE(recipe);
    std::string command =
        fmt::format("tarn train " TARN_SOURCE_DIR "/configs/tasks/{0}.toml --out {0} {1}", recipe, keys);
    command +=
        " --set seed=1 --set train.minutes=0 --set data.validation=0 --set data.path=train --set data.test_path=test";
#ifdef TARN_SANITIZE
    command += " --set train.max_steps=2 --set train.batch_size=2";
    least = 0;
#endif
    output_of(command);
    const std::string scores = output_of("tarn eval --json " + recipe);
    const size_t name = scores.find('"' + metric + '"');
    REQUIRE_MESSAGE(name != std::string::npos, scores);
    CHECK(std::stod(scores.substr(scores.find(':', name) + 1)) >= least);
  }

  /// Stops a short run of the recipe in its second epoch.
  void check_resumes(const std::string& recipe, const std::string& keys) const {
    const std::string command =
        fmt::format("tarn train " TARN_SOURCE_DIR
                    "/configs/tasks/{}.toml {} --set train.minutes=0 --set train.epochs=2 --set data.path=test "
                    "--set data.targets=test_targets --set train.batch_size=4 --out ",
                    recipe, keys);
    for (const char* end : {"whole", "cut --set train.max_steps=3", "cut --resume"}) output_of(command + end);
    CHECK((read_file(folder / "cut/model.safetensors") == read_file(folder / "whole/model.safetensors")));
  }

  const std::string targets = "--set data.targets=train_targets --set data.test_targets=test_targets ";
  /// For after `write_hub_model`, whose weights are random.
  const std::string backbone = "--set model.pretrained=hub ";
};

}  // namespace

#ifdef TARN_HAS_IMAGES

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipes for masks learn") {
  write_masks();
  write_hub_model(folder, "hub");
  const std::string keys = targets + "--set 'model.input=[3,32,32]' ";
  check_learns("segment", keys + "--set train.epochs=15", "mean_iou", 0.9);
  check_learns("segnet", keys + "--set train.epochs=40", "mean_iou", 0.75);
  check_learns("segment_pretrained", keys + backbone + "--set train.epochs=15", "mean_iou", 0.8);
}

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipe for restoring learns to remove noise") {
  write_masks();
  // The noisy images have 20.2 dB.
  check_learns("restore", "--set data.noise=25 --set 'model.input=[1,16,16]' --set train.epochs=12", "psnr", 23.5);
}

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipe for defects learns") {
  write_hub_model(folder, "hub");
  write_parts([&](const std::string& part, int64_t i) {
    const bool has_defect = i % 8 == 7;
    write_below(folder / fmt::format("{}/{}/{}.png", part, has_defect ? "dent" : "good", i),
                striped_part(i, has_defect));
  });
  check_learns("anomaly", backbone + "--set data.side=32 --set model.layers.bank.size=64", "image_auroc", 1);
  CHECK(contains(output_of("tarn predict anomaly test/dent"), "7.png\tanomalous\t"));
  output_of("tarn predict anomaly test --out found");
  CHECK(read_image(folder / "found/dent/7.png").channels == 3);
  CHECK(contains(read_file(folder / "found/predictions.csv"), "\ngood/6.png,good,"));
}

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipe for touching objects learns, and resumes bit for bit") {
  write_parts([&](const std::string& part, int64_t i) {
    const Image labels = disc_labels({1, 32, 32}, i);
    write_below(folder / fmt::format("{}/{}.png", part, i), discs_of(labels));
    write_below(folder / fmt::format("{}_targets/{}.png", part, i), labels);
  });
  const std::string keys = "--set 'model.input=[1,32,32]' ";
  check_learns("instances", targets + keys + "--set train.epochs=50", "f1", 0.9);
  CHECK(contains(output_of("tarn predict instances test --json"), R"("count": )"));
  check_resumes("instances", keys);
}

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipes for photos learn") {
  write_hub_model(folder, "hub");
  write_parts([&](const std::string& part, int64_t i) {
    // A random backbone keeps little but the brightness.
    Image picture = picture_of(shapes_in(i));
    for (int64_t cell = 0; i % 2 == 1 && cell < picture.pixel_count(); ++cell)
      picture.set(cell, 255 - picture.at(cell));
    write_below(folder / fmt::format("{}/{}/{}.png", part, i % 2 == 0 ? "dark" : "light", i), picture);
  });
  const std::string keys = backbone + "--set 'model.input=[3,32,32]' --set train.epochs=12 ";
  check_learns("photos", keys + "--set train.batch_size=2", "accuracy", 1);
  check_learns("photos_small", keys + "--set train.batch_size=4", "accuracy", 1);
}

#endif

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES)

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipe for points learns left from right, and resumes bit for bit") {
  std::map<std::string, std::vector<int64_t>> pictures;
  write_parts([&](const std::string& part, int64_t i) {
    write_below(folder / fmt::format("{}/p{}.png", part, i), animal_in(i));
    pictures[part].push_back(i);
  });
  for (const auto& [part, own] : pictures) folder.write(part + "_targets/points.csv", deeplabcut_table(own));
  const std::string keys = "--set data.side=80 --set augment.shift=2 ";
  // A point must come within 0.6 pixels.
  check_learns("keypoints", targets + keys + "--set train.epochs=60", "pck", 0.8);
  output_of("tarn predict keypoints test --out found");
  CHECK(read_file(folder / "found/predictions.csv").starts_with("file,snout_x,snout_y,snout_score,left_ear_x"));
  check_resumes("keypoints", keys);
}

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipes for boxes learn") {
  write_boxes();
  write_hub_model(folder, "hub");
  // The recipes' shift would move most objects out of pictures this small.
  const std::string keys = targets + "--set data.side=64 --set augment.shift=4 ";
  check_learns("detect", keys + "--set train.epochs=40", "map50", 0.8);
  check_learns("detect_pretrained", keys + backbone + "--set train.epochs=20", "map50", 0.8);
}

#endif

#ifdef TARN_HAS_AUDIO

TEST_CASE_FIXTURE(RecipeWorkspace, "the recipe for sound learns") {
  write_parts([&](const std::string& part, int64_t i) {
    const auto hertz = static_cast<double>((i % 2 == 0 ? 400 : 1200) + 10 * i);
    write_sound(folder / fmt::format("{}/{}/{}.wav", part, i % 2 == 0 ? "low" : "high", i), tone(hertz, 8000));
  });
  check_learns("audio", "--set train.epochs=40", "accuracy", 1);
}

#endif

}  // namespace tarn::test
