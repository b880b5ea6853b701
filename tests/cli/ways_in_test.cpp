// One input gives one prediction, and one model one score, whichever way they come in. python/tests does the same for
// Python.

#include <nlohmann/json.hpp>
#include <random>

#include "cli/workspace.hpp"
#include "data/images/image.hpp"
#include "support/blobs.hpp"
#include "tarn/tarn.h"

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES)

namespace tarn::test {
namespace {

/// The numbers of a prediction's JSON, and then its pixels, as class numbers or from 0 to 1.
struct Found {
  Found(const std::string& text, std::vector<float> own) : pixels(std::move(own)) {
    nlohmann::json json = nlohmann::json::parse(text);
    if (json.is_array()) json = json.at(0);
    json.erase("index");
    for (const nlohmann::json& value : json.flatten()) {
      if (value.is_number()) numbers.push_back(value);
    }
  }
  Found(const std::string& text, const Image& image, bool is_mask) : Found(text, {}) {
    for (int64_t at = 0; at < image.width * image.height; ++at)
      pixels.push_back(image.at(at) / (is_mask ? 1 : image.white()));
  }

  void check_equals(const Found& other, const char* way) const {
    CAPTURE(way);
    REQUIRE(numbers.size() == other.numbers.size());
    REQUIRE(pixels.size() == other.pixels.size());
    for (size_t at = 0; at < numbers.size(); ++at) CHECK(numbers[at] == other.numbers[at]);
    // Floats give floats, which are neither rounded nor clipped.
    const auto near = [](float a, float b) {
      return std::abs(a - (a <= 1 ? std::clamp(b, 0.F, 1.F) : b)) < 0.501 / 255;
    };
    CHECK(std::ranges::equal(pixels, other.pixels, near));
  }

  std::vector<float> numbers;
  std::vector<float> pixels;
};

Found through_c(tarn_model* model, tarn_status made, tarn_sample** sample) {
  const tarn_prediction* prediction = nullptr;
  REQUIRE(made == TARN_OK);
  REQUIRE_MESSAGE(tarn_model_predict(model, *sample, &prediction) == TARN_OK, tarn_last_error());
  Found found(prediction->json, {prediction->pixels, prediction->pixels + prediction->height * prediction->width});
  tarn_prediction_free(prediction);
  tarn_sample_free(*sample);
  return found;
}

void write_targets(const TemporaryFolder& folder) {
  write_blobs(folder);
  std::array<std::string, 3> tables{"file,label\n", "file,label\n", "file,label\n"};
  for (int i = 0; i < 6; ++i) {
    tables[0] += fmt::format("cell{}.png,{}\n", i, "abc"[i % 3]);
    tables[1] += fmt::format("cell{}.png,{}.5\n", i, i);
    tables[2] += fmt::format("cell{}.png,{}|c\n", i, "ab"[i % 2]);
    folder.write(fmt::format("boxes/cell{}.txt", i), "0 0.5 0.5 0.5 0.5\n");
  }
  for (size_t i = 0; i < tables.size(); ++i) folder.write(fmt::format("{}.csv", i), tables[i]);
}

}  // namespace

TEST_CASE_FIXTURE(Workspace, "a file, an array and a frame get one prediction from the program, C++ and C") {
  write_targets(folder);
  const auto vector = [](int outputs) {
    return fmt::format("{{type = 'flatten'}}, {{type = 'linear', out_features = {}}}", outputs);
  };
  const auto map = [](int outputs) {
    return fmt::format("{{type = 'conv', out_channels = {}, kernel_size = 1}}", outputs);
  };
  const std::vector<std::array<std::string, 3>> jobs{{"classify", "targets = '0.csv'", vector(3)},
                                                     {"regress", "targets = '1.csv'", vector(1)},
                                                     {"multilabel", "targets = '2.csv'", vector(3)},
                                                     {"segment", "targets = 'masks'", map(3)},
                                                     {"restore", "noise = 10", map(1)},
                                                     {"detect", "targets = 'boxes'", map(5)},
                                                     {"raw", "targets = '1.csv', regression = true", vector(1)}};
  std::mt19937 random(7);
  for (const auto& job : jobs) {
    const auto& [task, targets, end] = job;
    CAPTURE(job[0]);
    const std::filesystem::path run = folder / task;
    folder.write("job.toml", fmt::format(R"(task = '{}'
        data = {{path = 'images', {}, validation = 0.4}}
        model = {{input = [1, 16, 16], layers = [{{type = 'conv', out_channels = 4, kernel_size = 3, padding = 1}}, {}]}})",
                                         task, targets, end));
    tarn_model* model = nullptr;
    REQUIRE_MESSAGE(
        tarn_model_from_recipe((folder / "job.toml").c_str(), "train.epochs = 2", run.c_str(), &model) == TARN_OK,
        tarn_last_error());
    Learner learner(run);
    char* scores = nullptr;
    REQUIRE_MESSAGE(tarn_model_evaluate(model, nullptr, 0, nullptr, &scores) == TARN_OK, tarn_last_error());
    CHECK(learner.evaluate().json() == scores);
    CHECK(output_of("tarn eval --json " + task) == std::string(scores) + "\n");
    tarn_text_free(scores);

    for (const int64_t width : {16, 23}) {
      Image frame = Image::blank({1, 16, width}, 1);
      for (uint8_t& pixel : frame.pixels) pixel = static_cast<uint8_t>(50 + random() % 150);
      write_image(folder / "new.png", frame);
      write_array(folder / "new.npy", frame, 2, ChannelAxis::First);
      const Predictor& predictor = learner.predictor();
      const bool is_mask = predictor.classes() > 0;
      const auto of = [&](const Prediction& found) { return Found(predictor.json(found), found.image, is_mask); };
      const Found wanted = of(predictor.predict(frame));
      CHECK(wanted.numbers.size() + wanted.pixels.size() > 0);
      const auto through_program = [&](const std::string& file) {
        const std::string command = fmt::format("tarn predict {} {} --json", job[0], file);
        if (wanted.pixels.empty()) return Found(output_of(command), {});
        const std::string text = output_of(command + " --out found");
        return Found(text, read_mask_file(folder / "found" / file, Preprocessing(DataOptions{.shape = {1, 16, 16}})),
                     is_mask);
      };
      tarn_sample* sample = nullptr;
      wanted.check_equals(through_program("new.png"), "a file in the program");
      wanted.check_equals(of(predictor.predict(folder / "new.png").at(0)), "a file in C++");
      wanted.check_equals(through_c(model, tarn_sample_from_file((folder / "new.png").c_str(), &sample), &sample),
                          "a file in C");
      wanted.check_equals(
          through_c(model, tarn_sample_from_frame(frame.pixels.data(), frame.pixels.size(), width, 16, 1, 0, &sample),
                    &sample),
          "a frame in C");
      if (width != 16) continue;
      const std::vector<float> values = sample_of(frame);
      wanted.check_equals(through_program("new.npy"), "an array in the program");
      wanted.check_equals(of(predictor.predict(values)), "an array in C++");
      wanted.check_equals(through_c(model, tarn_sample_from_values(values.data(), values.size(), &sample), &sample),
                          "an array in C");
    }
#ifdef TARN_HAS_ONNX
    output_of("tarn export --onnx program.onnx " + task);
    CHECK(tarn_model_export(model, (folder / "c.onnx").c_str(), 0) == TARN_OK);
    CHECK(read_file(folder / "c.onnx") == read_file(folder / "program.onnx"));
    CHECK(tarn_model_export(model, (folder / "job.toml").c_str(), 0) == TARN_ERROR);
#endif
    tarn_model_free(model);
  }
}

#ifdef TARN_HAS_EXAMPLES
TEST_CASE_FIXTURE(Workspace, "the example of a task of one's own learns outlines from masks") {
  write_blobs(folder);
  const auto scores = nlohmann::json::parse(output_of("outlines images masks run"));
  CHECK(scores.at("agreement") > 0.9);
  CHECK(read_image(folder / "run/outlines/cell1.png").size() == SpatialSize{1, 18, 24});
  CHECK(contains(read_file(folder / "run/report.html"), "Worst cases"));
  CHECK(std::ranges::count(read_file(TARN_SOURCE_DIR "/examples/outlines.cpp"), '\n') < 100);
}
#endif

}  // namespace tarn::test

#endif
