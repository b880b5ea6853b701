// Compares this build with the one that TARN_PROGRAM names, such as that for Windows.

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "cli/workspace.hpp"
#include "support/cells.hpp"
#include "support/hub.hpp"
#include "support/poses.hpp"
#include "support/shapes.hpp"
#include "support/tones.hpp"

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES) && defined(TARN_HAS_AUDIO)

namespace tarn::test {
namespace {

void check_same_json(const std::string& got, const std::string& expected) {
  const nlohmann::json ours = nlohmann::json::parse(got).flatten();
  const nlohmann::json theirs = nlohmann::json::parse(expected).flatten();
  REQUIRE(ours.size() == theirs.size());
  for (const auto& item : theirs.items()) {
    INFO(item.key());
    const nlohmann::json& own = ours.at(item.key());
    if (own.is_number_float()) {
      CHECK(own.get<double>() == doctest::Approx(item.value().get<double>()).epsilon(1e-4));
    } else {
      CHECK(own == item.value());
    }
  }
}

struct TwoBuilds : Workspace {
  TwoBuilds() {
    write_hub_model(folder, "hub");
    std::string tags = "file,tags\n";
    std::string sizes = "file,size\n";
    std::vector<int64_t> numbers;
    for (int64_t i = 0; i < 12; ++i) {
      const auto file = [&](const std::string& part, const char* extension = "png") {
        return fmt::format("{}/{}/p{}.{}", home, part, i, extension);
      };
      const std::string kind = i % 2 == 0 ? "чётный" : "奇数 🔬";
      write_below(folder / file("classes/" + kind), picture_of(shapes_in(i)));
      write_sound(folder / file("sounds/" + kind, "flac"), tone(400 + 100 * static_cast<double>(i), 11025),
                  SF_FORMAT_FLAC | SF_FORMAT_PCM_16);
      write_below(folder / file("parts/good"), striped_part(i));
      write_below(folder / file("shapes"), picture_of(shapes_in(i)));
      folder.write(file("boxes", "xml"), voc_file(shapes_in(i)));
      write_below(folder / file("blobs", "tif"), shades_of(blob_mask({1, 32, 32}, i)));
      write_below(folder / file("masks"), blob_mask({1, 32, 32}, i));
      write_below(folder / file("discs"), discs_of(disc_labels({1, 32, 32}, i)));
      write_below(folder / file("objects"), disc_labels({1, 32, 32}, i));
      write_below(folder / file("animals"), animal_in(i));
      tags += fmt::format("p{}.png,{}\n", i, i % 3 == 0 ? "α|β" : "α");
      sizes += fmt::format("p{}.png,{}.5\n", i, i);
      numbers.push_back(i);
    }
    folder.write(home + "/tags.csv", tags);
    folder.write(home + "/sizes.csv", sizes);
    folder.write(home + "/points.csv", deeplabcut_table(numbers));
    folder.write("linear.toml", R"(model.input = [1, 4, 6]
model.layers = [{ type = "flatten" }, { name = "fc", type = "linear", out_features = "classes" }])");
  }

  /// Each build trains a model, on which both must agree.
  void check_both_ways(const std::string& recipe, const std::string& inputs, const std::string& targets = {}) const {
    CAPTURE(recipe);
    std::string data = fmt::format(" --set 'data.path={}/{}'", home, inputs);
    if (!targets.empty()) data += fmt::format(" --set 'data.targets={}/{}'", home, targets);
    const std::string model = " '" + home + "/run'";
    const std::string train =
        " train " + recipe + data + " --overwrite --out" + model +
        " --set train.minutes=0 --set train.max_steps=4 --set train.batch_size=2 --set data.validation=0.3";
    const std::string eval = " eval --json" + model + data;
    // The second is always this build.
    for (const std::string trainer : {"tarn", "./tarn"}) {
      output_of(trainer + train);
      check_same_json(output_of("tarn" + eval), output_of("./tarn" + eval));
      const auto predict = [&](const std::string& program) {
        std::filesystem::remove_all(folder / "found");
        const bool draws = !contains(recipe, "linear") && !contains(recipe, "photos") && !contains(recipe, "audio");
        const std::string json = output_of(
            fmt::format("{} predict --json{} '{}/{}'{}", program, model, home, inputs, draws ? " --out found" : ""));
        return std::pair(json, draws ? drawn_pixels() : std::vector<float>());
      };
      const auto [other_json, other_pixels] = predict("tarn");
      const auto [own_json, own_pixels] = predict("./tarn");
      check_same_json(other_json, own_json);
      REQUIRE(other_pixels.size() == own_pixels.size());
      // Two compilers round differently, which can tip a pixel that lies between two values.
      const size_t tipped = std::inner_product(own_pixels.begin(), own_pixels.end(), other_pixels.begin(), size_t{0},
                                               std::plus(), std::not_equal_to());
      CHECK(tipped <= own_pixels.size() / 1000);
    }
  }

  std::vector<float> drawn_pixels() const {
    std::vector<float> values;
    for (const std::filesystem::path& file :
         std::set<std::filesystem::path>(std::filesystem::recursive_directory_iterator(folder / "found"), {})) {
      if (file.extension() != ".png" && file.extension() != ".tif") continue;
      const Image image = read_image(file);
      for (int64_t at = 0; at < image.pixel_count() * image.channels; ++at) values.push_back(image.at(at));
    }
    REQUIRE_FALSE(values.empty());
    return values;
  }

  const std::string home = "мои данные 細胞";
};

}  // namespace

TEST_CASE_FIXTURE(TwoBuilds, "each task trains in a folder of any name, and its model goes both ways" *
                                 doctest::skip(!other_build())) {
  const std::string backbone = " --set model.pretrained=hub";
  check_both_ways("photos_small --set 'model.input=[3,32,32]'" + backbone, "classes");
  check_both_ways("audio", "sounds");
  check_both_ways("linear.toml --set task=multilabel", "shapes", "tags.csv");
  check_both_ways("linear.toml --set task=regress --set model.layers.fc.out_features=1", "shapes", "sizes.csv");
  check_both_ways("anomaly --set data.side=32 --set model.layers.bank.size=64" + backbone, "parts");
  check_both_ways("detect --set data.side=64", "shapes", "boxes");
  check_both_ways("segment --set 'model.input=[1,32,32]'", "blobs", "masks");
  check_both_ways("restore --set 'model.input=[1,16,16]' --set data.noise=25", "blobs");
  check_both_ways("instances --set 'model.input=[1,32,32]'", "discs", "objects");
  check_both_ways("keypoints --set data.side=80", "animals", "points.csv");
}

}  // namespace tarn::test

#endif
