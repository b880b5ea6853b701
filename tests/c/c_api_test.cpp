// The C API, as a C program sees it.

#include "support/cells.hpp"
#include "support/poses.hpp"
#include "support/shapes.hpp"
#include "support/stripes.hpp"
#include "tarn/tarn.h"

namespace tarn::test {
namespace {

using CModel = std::unique_ptr<tarn_model, void (*)(tarn_model*)>;
using CSample = std::unique_ptr<tarn_sample, void (*)(tarn_sample*)>;
using CPrediction = std::unique_ptr<const tarn_prediction, void (*)(const tarn_prediction*)>;

void require_ok(tarn_status status) { REQUIRE_MESSAGE(status == TARN_OK, std::string(tarn_last_error())); }

void check_refused(tarn_status status, const std::string& cause) {
  CHECK(status == TARN_ERROR);
  CHECK_MESSAGE(contains(tarn_last_error(), cause), std::string(tarn_last_error()));
}

/// An untrained one, opened from memory.
CModel model_for(const std::string& task, const std::string& model) {
  const TemporaryFolder folder;
  const Setting config = config_of(fmt::format("task = '{}'\nmodel = {}", task, model));
  Network net(config);
  net.build(net.sample_shape().batched(1), device());
  save_model(net, {.config = config}, folder / "model");
  const std::string bytes = read_file(folder / "model");
  tarn_model* opened = nullptr;
  require_ok(tarn_model_open_memory(bytes.data(), bytes.size(), "device.threads = 1", &opened));
  return {opened, tarn_model_free};
}

CModel linear_model(const std::string& task) {
  return model_for(task, "{input = [2], layers = [{type = 'linear', out_features = 2}]}");
}

CSample values_sample(const std::vector<float>& values) {
  tarn_sample* sample = nullptr;
  require_ok(tarn_sample_from_values(values.data(), values.size(), &sample));
  return {sample, tarn_sample_free};
}

CSample frame_sample(const Image& image) {
  tarn_sample* sample = nullptr;
  require_ok(tarn_sample_from_frame(image.pixels.data(), image.pixels.size(), image.width, image.height, image.channels,
                                    0, &sample));
  return {sample, tarn_sample_free};
}

CPrediction predicted(const CModel& model, const CSample& sample) {
  const tarn_prediction* prediction = nullptr;
  require_ok(tarn_model_predict(model.get(), sample.get(), &prediction));
  return {prediction, tarn_prediction_free};
}

tarn_status teach(const CModel& model, std::vector<tarn_sample*> samples,
                  const char* config = "train.epochs = 150\noptimizer = {type = 'adam', lr = 0.05}") {
  return tarn_model_train(model.get(), samples.data(), samples.size(), config, nullptr);
}

}  // namespace

TEST_CASE("C: a trained model keeps its preprocessing and classes through further training and saving") {
  Stripes stripes;
  stripes.data.class_names = {"top", "middle", "bottom"};
  stripes.options.out = stripes.folder / "run";
  stripes.train();
  tarn_model* opened = nullptr;
  require_ok(tarn_model_open(path_text(stripes.options.out).c_str(), nullptr, &opened));
  const CModel model(opened, tarn_model_free);
  tarn_model_info info{};
  require_ok(tarn_model_describe(opened, &info));
  CHECK(std::string(info.task) == "classify");
  CHECK(Shape(std::span(info.shape, info.rank)) == Shape{1, 6, 6});
  CHECK(std::string(info.class_names[info.classes - 1]) == "bottom");

  const Image top = picture_of(std::vector<Box>{{0, 0, 12, 4}}, {1, 12, 12});
  const Image bottom = picture_of(std::vector<Box>{{0, 8, 12, 12}}, {1, 12, 12});
  const CSample first = frame_sample(top);
  const CSample second = frame_sample(bottom);
  CHECK(predicted(model, first)->values[0] == Predictor(stripes.options.out).predict(top).values[0]);
  require_ok(tarn_sample_set_label(first.get(), 2));
  require_ok(tarn_sample_set_label(second.get(), 0));
  require_ok(teach(model, {first.get(), second.get()}));
  CHECK(predicted(model, first)->label == 2);
  require_ok(tarn_model_save(opened, path_text(stripes.folder / "tuned").c_str()));
  const Predictor saved(stripes.folder / "tuned");
  CHECK(saved.predict(top).values[2] == predicted(model, first)->values[2]);
  CHECK(saved.class_name(1) == "middle");
  CHECK(read_model_info(stripes.folder / "tuned").normalization.mean == stripes.data.normalization.mean);
}

TEST_CASE("C: numbers and several labels train and predict") {
  const CSample sample = values_sample({0.5, -1});
  require_ok(tarn_sample_set_numbers(sample.get(), std::array{0.0F, 1.0F}.data(), 2));
  const CModel regressor = linear_model("regress");
  require_ok(teach(regressor, {sample.get()}));
  CHECK(predicted(regressor, sample)->values[1] == doctest::Approx(1).epsilon(0.01));
  CHECK(predicted(regressor, sample)->label == -1);
  const CModel tagger = linear_model("multilabel");
  require_ok(teach(tagger, {sample.get()}));
  const CPrediction tags = predicted(tagger, sample);
  CHECK(std::vector(tags->labels, tags->labels + tags->label_count) == std::vector<int64_t>{1});
}

TEST_CASE("C: masks, clean images and boxes train and predict") {
  const Box wanted{8, 4, 20, 16};
  const Image picture = picture_of({&wanted, 1}, {1, 20, 24});
  Image mask = picture;
  for (uint8_t& pixel : mask.pixels) pixel /= 255;
  for (const bool segments : {true, false}) {
    const CModel model = model_for(
        segments ? "segment" : "restore",
        fmt::format("{{input = [1, 16, 16], layers = [{{type = 'conv', out_channels = {}, kernel_size = 1}}]}}",
                    segments ? 2 : 1));
    const CSample sample = frame_sample(picture);
    check_refused(teach(model, {sample.get()}), "has nothing as its target");
    require_ok(tarn_sample_set_image(sample.get(), frame_sample(segments ? mask : picture).get()));
    require_ok(teach(model, {sample.get()}));
    const CPrediction found = predicted(model, sample);
    REQUIRE(SpatialSize{found->planes, found->height, found->width} == mask.size());
    CHECK(relative_error(Array({480}, std::vector(found->pixels, found->pixels + 480)), Array({480}, mask.pixels)) <
          0.02);
  }
  const CModel detector = model_for("detect",
                                    "{input = [1, 20, 24], layers = [{type = 'avg_pool', kernel_size = 4}, {type = "
                                    "'conv', out_channels = 5, kernel_size = 5, padding = 2}]}");
  const CSample sample = frame_sample(picture);
  const tarn_box box{8, 4, 20, 16, 0, 1};
  require_ok(tarn_sample_add_box(sample.get(), &box));
  require_ok(teach(detector, {sample.get()}));
  const CPrediction found = predicted(detector, sample);
  REQUIRE(found->box_count == 1);
  CHECK(std::abs(found->boxes[0].left - 8) + std::abs(found->boxes[0].bottom - 16) < 2);
}

TEST_CASE("C: good images, numbered objects and points train and predict") {
  const std::string conv = "{type = 'conv', kernel_size = 7, padding = 3, out_channels = ";
  const CModel bank = model_for("anomaly", "{input = [1, 32, 32], layers = [" + conv + "8}, {type = 'memory_bank'}]}");
  const CSample good = frame_sample(striped_part(0));
  require_ok(teach(bank, {good.get()}, nullptr));
  const CPrediction heat = predicted(bank, frame_sample(striped_part(0, true)));
  CHECK(contains(heat->json, R"("score": )"));
  CHECK(heat->pixels[12 * 32 + 12] > heat->pixels[28 * 32 + 28] + 0.05);

  const CModel counter =
      model_for("instances", "{input = [1, 24, 32], layers = [" + conv + "16}, {type = 'relu'}, " + conv + "3}]}");
  Image labels = Image::blank({1, 24, 32}, 1);
  for (int64_t pixel = 0; pixel < labels.pixel_count(); ++pixel) {
    const int64_t number = pixel / 32 / 8 == 1 && pixel % 16 / 8 == 1 ? 1 + pixel % 32 / 16 : 0;
    labels.set(pixel, static_cast<float>(number));
  }
  const CSample squares = frame_sample(discs_of(labels));
  require_ok(tarn_sample_set_image(squares.get(), frame_sample(labels).get()));
  require_ok(teach(counter, {squares.get()}, "train.epochs = 150\noptimizer = {type = 'adam', lr = 0.01}"));
  const CPrediction objects = predicted(counter, squares);
  CHECK(contains(objects->json, R"("count": 2)"));
  CHECK(objects->pixels[12 * 32 + 28] == 2);

  const CModel finder = model_for("keypoints", "{input = [1, 32, 48], layers = [" + conv + "2}]}");
  const CSample animal = frame_sample(animal_in(0));
  const std::array<float, 4> places{31, 20, NAN, NAN};
  require_ok(tarn_sample_set_numbers(animal.get(), places.data(), places.size()));
  require_ok(teach(finder, {animal.get()}));
  const std::string json = predicted(finder, animal)->json;
  CHECK(std::stod(json.substr(json.find(R"("x": )") + 5)) == doctest::Approx(31).epsilon(0.01));
  CHECK(std::stod(json.substr(json.rfind(R"("score": )") + 9)) < 0.1);
}

TEST_CASE("C: a null pointer gives a status") {
  const CModel owned = linear_model("classify");
  const CSample kept = values_sample({1, 2});
  tarn_model* const model = owned.get();
  tarn_sample* const sample = kept.get();
  tarn_model* new_model = model;
  tarn_sample* new_sample = sample;
  const tarn_prediction* prediction = nullptr;
  tarn_model_info info{};
  const float value = 0;
  const tarn_box box{0, 0, 1, 1, 0, 1};
  for (const tarn_status status : {tarn_sample_from_file(nullptr, &new_sample),
                                   tarn_sample_from_file("a", nullptr),
                                   tarn_sample_from_values(nullptr, 1, &new_sample),
                                   tarn_sample_from_frame(nullptr, 1, 1, 1, 1, 0, &new_sample),
                                   tarn_sample_from_sound(nullptr, 1, 8000, &new_sample),
                                   tarn_sample_set_label(nullptr, 0),
                                   tarn_sample_set_numbers(nullptr, &value, 1),
                                   tarn_sample_set_numbers(sample, nullptr, 1),
                                   tarn_sample_set_image(nullptr, sample),
                                   tarn_sample_set_image(sample, nullptr),
                                   tarn_sample_add_box(nullptr, &box),
                                   tarn_sample_add_box(sample, nullptr),
                                   tarn_model_open(nullptr, nullptr, &new_model),
                                   tarn_model_open("a", nullptr, nullptr),
                                   tarn_model_open_memory(nullptr, 8, nullptr, &new_model),
                                   tarn_model_save(nullptr, "a"),
                                   tarn_model_save(model, nullptr),
                                   tarn_model_describe(nullptr, &info),
                                   tarn_model_describe(model, nullptr),
                                   tarn_model_train(nullptr, &sample, 1, nullptr, nullptr),
                                   tarn_model_train(model, nullptr, 1, nullptr, nullptr),
                                   teach(owned, {sample, nullptr}),
                                   tarn_model_predict(nullptr, sample, &prediction),
                                   tarn_model_predict(model, nullptr, &prediction),
                                   tarn_model_predict(model, sample, nullptr)}) {
    check_refused(status, "is null");
  }
  CHECK(new_model == nullptr);
  CHECK(new_sample == nullptr);
  tarn_model_free(nullptr);
  tarn_sample_free(nullptr);
  tarn_prediction_free(nullptr);
}

TEST_CASE("C: a wrong size or value gives a status, and leaves the model as it was") {
  const CModel model = linear_model("classify");
  const CSample good = values_sample({1, 2});
  const float before = predicted(model, good)->values[0];
  const tarn_prediction* prediction = nullptr;
  tarn_sample* sample = nullptr;
  tarn_model* other = nullptr;
  const std::array<uint8_t, 12> bytes{4};
  check_refused(tarn_model_predict(model.get(), values_sample({1, 2, 3}).get(), &prediction), "has 2 values, got 3");
  check_refused(tarn_model_predict(model.get(), values_sample({1, NAN}).get(), &prediction), "NaN");
  check_refused(tarn_sample_from_values(&before, SIZE_MAX, &sample), "must have from 1");
  for (const auto& [width, height, channels, row_bytes] :
       std::vector<std::array<int64_t, 4>>{{4, 4, 1, 0},
                                           {2, 2, 3, 7},
                                           {-1, 2, 1, 0},
                                           {0, 0, 1, 0},
                                           {2, 2, 0, 0},
                                           {2, 2, 1, -2},
                                           {INT64_MAX, INT64_MAX, 3, 0}}) {
    CHECK(tarn_sample_from_frame(bytes.data(), bytes.size(), width, height, channels, row_bytes, &sample) ==
          TARN_ERROR);
  }
  check_refused(tarn_model_open_memory(bytes.data(), 10, nullptr, &other), "bytes: truncated");
  check_refused(tarn_model_open("absent", nullptr, &other), "absent: cannot read");
  check_refused(teach(model, {good.get()}),
                "sample 0: has nothing as its target, but the task \"classify\" takes a class");
  require_ok(tarn_sample_set_label(good.get(), 2));
  check_refused(teach(model, {good.get()}), "sample 0");
  require_ok(tarn_sample_set_label(good.get(), 1));
  check_refused(teach(model, {good.get()}, "train.epoch = 2"), "Did you mean \"epochs\"");
  check_refused(teach(model, {good.get()}, "optimiser.lr = 2"), "Did you mean \"optimizer\"");
  CHECK(teach(model, {good.get()}, "train.epochs = 50\nloss.type = 'mse'\noptimizer.lr = 1e9") == TARN_DIVERGED);
  CHECK(predicted(model, good)->values[0] == before);
}

}  // namespace tarn::test
