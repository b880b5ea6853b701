#include "support/blobs.hpp"

namespace tarn::test {
namespace {

/// Two outputs with shapes and targets of their own, and a number that is chosen after training.
class SumAndSign : public Task {
 public:
  using Task::Task;

  void encode(const Example& example, const BatchItem& item) const override {
    item.add("sum", {1})[0] = example.get<Array>("sum").to_vector().front();
    item.add<int32_t>("sign", {})[0] = static_cast<int32_t>(example.get<Label>("sign").index);
  }
  Tensor loss(const Loss& configured, const NamedTensors& outputs, const NamedTensors& batch) const override {
    return configured.value(outputs["sum"], batch["sum"]) + cross_entropy(outputs["sign"], batch["sign"]);
  }
  void decode(const Tile& tile, Example& prediction) const override {
    const std::span<const float> logits = tile.outputs.at("sign").values<float>();
    prediction.set("sum", tile.outputs.at("sum"));
    prediction.set("sign", Label{logits[1] > logits[0] ? 1 : 0});
    if (const auto* right = spec.calibration["right"].get_if<int64_t>())
      prediction.set("right", Array({}, std::vector{*right}));
  }
  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return mean_meter(data, [](const Example& wanted, const Tile& tile) {
      return std::vector<double>{
          std::abs(wanted.get<Array>("sum").to_vector().front() - tile.outputs.at("sum").values<float>()[0])};
    });
  }
  Setting calibrate(const HeldOut& held_out) const override {
    int64_t right = 0;
    for (int64_t index = 0; index < held_out.size; ++index)
      right += held_out.wanted(index).get<Label>("sign").index == held_out.predicted(index).get<Label>("sign").index;
    return Setting(Setting::Table{{"right", tarn::encode(right)}});
  }
};

/// The share of an image that class 2 covers: a mask goes in, and a number comes out.
class Coverage : public Task {
 public:
  using Task::Task;

  static float share_in(const Example& example) {
    const auto& mask = example.get<Mask>("mask");
    return static_cast<float>(std::ranges::count(mask.pixels, 2)) / 256;
  }
  void encode(const Example& example, const BatchItem& item) const override {
    item.add("target", {1})[0] = share_in(example);
  }
  void decode(const Tile& tile, Example& prediction) const override { prediction.set("share", tile.output()); }
  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return mean_meter(data, [](const Example& wanted, const Tile& tile) {
      return std::vector<double>{std::abs(share_in(wanted) - tile.output().values<float>()[0])};
    });
  }
};

}  // namespace

TEST_CASE("a task with two outputs trains, is monitored, calibrated and reported, and predicts from its file") {
  register_task<SumAndSign>({.name = "Sum and sign",
                             .fields = {field<Array>("sum"), field<Label>("sign")},
                             .metrics = {{"sum_error", "<sum> error"}},
                             .outputs = {"sum", "sign"}});
  std::vector<float> inputs;
  std::vector<float> sums;
  std::vector<int64_t> signs;
  for (const float x : {-2.F, -1.F, 1.F, 2.F}) {
    for (const float y : {-0.5F, 0.F, 0.25F, 0.5F}) {
      inputs.insert(inputs.end(), {x, y});
      sums.push_back(x + y);
      signs.push_back(x > 0 ? 1 : 0);
    }
  }
  const auto samples =
      make_dataset({{"input", Array({16, 2}, inputs)}, {"sum", Array({16}, sums)}, {"sign", Array({16}, signs)}});
  const auto network = [](const std::string& second) {
    return config_of("model = {input = [2], outputs = ['sign', '" + second +
                     "'], layers = [{type = 'linear', name = '" + second +
                     "', out_features = 1}, {type = 'linear', name = 'sign', inputs = ['input'], out_features = 2}]}");
  };
  const TemporaryFolder folder;
  const Data data{.train = samples, .test = samples, .task = "sum and sign"};
  const FitOptions options{
      .epochs = 200, .keep_best = true, .monitor = "test_sum_error", .out = folder.path(), .verbose = false};
  Network misnamed(network("total"));
  CHECK_FAILS("reads the output \"sum\"", Trainer(misnamed, device(), Sgd{}, Mse{}).fit(data, options));
  Network net(network("sum"));
  CHECK(kept_epoch(Trainer(net, device(), Sgd{.lr = 0.3}, Mse{}).fit(data, options), options) > 20);

  const Predictor predictor(folder.path());
  const Prediction found = predictor.predict(std::vector{1.5F, 0.25F});
  CHECK(found.result.get<Array>("sum").to_vector().front() == doctest::Approx(1.75).epsilon(1e-3));
  CHECK(found.label == 1);
  CHECK(contains(predictor.json(found), R"("right": 16)"));
  CHECK(contains(read_file(folder / "metrics.jsonl"), "\"test_sum_error\": "));
  CHECK(contains(read_file(folder / "report.html"), "&lt;sum&gt; error"));
  CHECK(LabelledSample{.label = 2}.label.as<Label>().index == 2);
  CHECK_FAILS("Did you mean \"segment\"", find_task("segmnet"));
}

TEST_CASE("a task's sizing must suit its fields") {
  CHECK_FAILS("needs Sizing::Letterbox or Sizing::Crop",
              register_task<Coverage>({.name = "x", .fields = {field<Mask>("mask")}, .metrics = {{"a", "a"}}}));
  CHECK_FAILS("needs Sizing::Resize",
              register_task<Coverage>(
                  {.name = "x", .fields = {field<Label>("label")}, .sizing = Sizing::Crop, .metrics = {{"a", "a"}}}));
}

#ifdef TARN_HAS_IMAGES
TEST_CASE("masks from files go into a letterbox with their images") {
  register_task<Coverage>({.name = "coverage",
                           .fields = {field<Mask>("mask")},
                           .sizing = Sizing::Letterbox,
                           .metrics = {{"share_error", "error"}}});
  const TemporaryFolder folder;
  write_blobs(folder);
  Learner model = Learner::train({.config = config_of(fmt::format(R"(task = 'coverage'
          data = {{path = '{0}/images', targets = '{0}/masks', test_path = '{0}/images', test_targets = '{0}/masks'}}
          model = {{input = [1, 16, 16], layers = [{{type = 'conv', out_channels = 8, kernel_size = 1}}, {{type = 'relu'}},
            {{type = 'avg_pool', kernel_size = 16}}, {{type = 'flatten'}}, {{type = 'linear', out_features = 1}}]}}
          optimizer = {{type = 'adam', lr = 0.01}}
          train.epochs = 150)",
                                                                  path_text(folder.path()))),
                                  .out = folder / "run"},
                                 [](FitOptions& options) { options.verbose = false; });
  const double error = model.evaluate().metric("share_error");
  CHECK(error < 0.02);
  CHECK(error == model.scores().value_or(Evaluation()).metric("share_error"));
  const Image mask = blob_mask({1, 17, 26}, 0);
  const float wanted = Coverage::share_in({{{"mask", Mask{resize(mask, 16, 10, Filter::Nearest)}}}});
  CHECK(std::abs(model.predictor().predict(shades_of(mask)).values.at(0) - wanted) < 6 * error);
  CHECK_FAILS("nothing to draw", model.predictor().predict_into({folder / "images"}, folder / "out"));
}
#endif

}  // namespace tarn::test
