// Finding defects: the folders, the threshold, the scores, and adding good samples.

#include "data/files.hpp"
#include "support/cells.hpp"

#ifdef TARN_HAS_IMAGES

namespace tarn::test {
namespace {

/// In MVTec AD's layout.
struct PartFolder : DataFolder {
  PartFolder() {
    Image mask = Image::blank({1, 32, 32}, 1);
    for (int64_t at = 0; at < 64; ++at) mask.set((8 + at / 8) * 32 + 8 + at % 8, 255);
    for (int64_t i = 0; i < 12; ++i) write_below(path() / fmt::format("parts/train/good/{}.png", i), striped_part(i));
    for (int64_t i = 0; i < 8; ++i)
      write_below(path() / fmt::format("parts/test/Good/{}.png", i), striped_part(20 + i));
    for (int64_t i = 0; i < 3; ++i) {
      write_below(path() / fmt::format("parts/test/dent/{}.png", i), striped_part(40 + i, true));
      write_below(path() / fmt::format("parts/ground_truth/dent/{}_mask.png", i), mask);
    }
  }

  Learner trained(const std::string& keys, const std::string& tables = "") const {
    Setting recipe = config(keys, tables + R"(
      [model]
      input = [1, 32, 32]
      layers = [{type = 'conv_block', out_channels = 16, stride = 2, activation = 'none'}, {type = 'memory_bank', size = 600}])");
    recipe.set("task", encode(std::string("anomaly")));
    return Learner::train({recipe, {}, path() / "run", ExistingRun::Overwrite},
                          [](FitOptions& options) { options.verbose = false; });
  }
};

Anomaly anomaly_in(Learner& model, const Image& image) {
  return model.predictor().predict(image).result.get<Anomaly>("anomaly");
}

}  // namespace

TEST_CASE_FIXTURE(PartFolder, "good images give a bank and a threshold, and leave the weights as they are") {
  Learner model = trained("path = 'parts'", "[train]\nminutes = 5\nema = 0.9\nbatch_size = 5");
  CHECK(model.history().size() == 1);
  for (const auto& [name, array] : weights_of(model.network()).arrays)
    CHECK((!name.ends_with("running_mean") || std::ranges::max(array.to_vector()) == 0));
  const Evaluation scores = model.evaluate();
  for (const char* metric : {"image_auroc", "recall", "specificity"}) CHECK(scores.metric(metric) == 1);
  CHECK(scores.metric("pixel_auroc") > 0.9);
  CHECK(contains(read_file(path() / "run/report.html"), "Anomaly score"));

  Learner opened(path() / "run");
  CHECK(!anomaly_in(opened, striped_part(60)).is_anomalous());
  const Anomaly found = anomaly_in(opened, resize(striped_part(60, true), 64, 64, Filter::Nearest));
  CHECK(found.is_anomalous());
  REQUIRE(found.map.size() == SpatialSize{1, 64, 64});
  CHECK(found.map.at(24 * 64 + 24) > 5 * found.map.at(50 * 64 + 50));
  CHECK(anomaly_in(opened, striped_part(60, false, {1, 8, 100})).map.size() == SpatialSize{1, 8, 100});
}

TEST_CASE_FIXTURE(PartFolder, "a false alarm that is added is good from then on, and a defect cannot be added") {
  Learner model = trained("path = 'parts'");
  const Image odd = striped_part(60, true);
  const Anomaly before = anomaly_in(model, odd);
  const auto add = [&](const AnyValue& label) {
    model.fit(model.dataset_of({{{odd, label}}}), {}, {.verbose = false});
  };
  CHECK_FAILS("is marked as defective", add(1));
  CHECK(anomaly_in(model, odd).score == before.score);
  add({});
  CHECK(anomaly_in(model, odd).threshold == before.threshold);
  CHECK(before.is_anomalous());
  CHECK(!anomaly_in(model, odd).is_anomalous());
  CHECK(!anomaly_in(model, striped_part(61)).is_anomalous());
}

TEST_CASE_FIXTURE(PartFolder,
                  "defects beside a folder of good images do not train, and too few images give no verdict") {
  Learner model = trained("path = 'parts/test'\nsplit = 'position'");
  CHECK(contains(read_file(path() / "run/report.html"), "left out 3 images that lie in no folder named good"));
  const Prediction prediction = model.predictor().predict(striped_part(60, true));
  CHECK(contains(model.predictor().json(prediction), R"("anomalous": null)"));
  CHECK(prediction.result.get<Anomaly>("anomaly").score > 5 * anomaly_in(model, striped_part(60)).score);
  write_below(path() / "parts/ground_truth/dent/1_mask.png", Image::blank({1, 8, 8}, 1));
  CHECK_FAILS("1_mask.png: the mask is 8x8", trained("path = 'parts'"));
}

TEST_CASE("a model without a bank is refused, since it would learn nothing") {
  Learner model(config_of("task = 'anomaly'\nmodel = {input = [1, 32, 32], layers = [{type = 'scale'}]}"));
  CHECK_FAILS("no memory_bank to fill", model.fit(model.dataset_of({{{striped_part(0)}}}), {}, {}));
}

TEST_CASE("the threshold passes about 39 in 40 good images, however few have set it") {
  const OutputSpec spec{.type = find_task("anomaly"), .input = {1, 1, 1}, .output = {1, 1, 1}, .loss = Mse{}};
  const std::unique_ptr<Task> task = spec.type.make(spec);
  std::mt19937 random(1);
  std::lognormal_distribution<float> score(-2, 0.3F);
  for (const int64_t count : {3, 20}) {
    const auto samples = make_dataset(random_array({count, 1}), Array({count}, DType::Int64));
    double flagged = 0;
    for (int round = 0; round < 100; ++round) {
      const std::unique_ptr<Meter> meter = task->meter(*samples);
      const Region all{{}, {1, 1, 1}, {1, 1, 1}};
      for (int64_t index = 0; index < count; ++index)
        meter->add(index, {{{"anomaly", Anomaly{}}}},
                   {{{"output", Array({1, 1, 1}, std::vector{score(random)})}}, all, {}, {{"output", all}}});
      double threshold = 0;
      decode(meter->finish(*single_process()).calibration, threshold);
      flagged += std::erfc((std::log(threshold) + 2) / 0.3 / std::sqrt(2)) / 200;
    }
    CHECK(flagged > 0.01);
    CHECK(flagged < 0.05);
  }
}

}  // namespace tarn::test

#endif
