#include "support/blobs.hpp"
#include "support/stripes.hpp"
#include "tasks/scoring.hpp"

namespace tarn::test {
namespace {

/// A model whose outputs are its inputs.
std::unique_ptr<Network> passing(const Shape& sample) {
  auto net = std::make_unique<Network>();
  net->add<Formula>({.formula = "x"});
  net->build(sample.batched(1), device());
  return net;
}

Image row_of(const std::vector<uint8_t>& numbers, int64_t channels = 1) {
  return Image::from_frame(numbers, std::ssize(numbers) / channels, 1, channels);
}

}  // namespace

TEST_CASE("mean IoU pools the pixels, over the classes that the targets hold, without the ignored ones") {
  // The model says 0, 0, 1, 2 and then 1, 1.
  const Data data{.test = make_dataset({pair_of(row_of({9, 0, 0, 9, 0, 0, 0, 9, 0, 0, 0, 9}, 3), row_of({0, 1, 1, 1})),
                                        pair_of(row_of({0, 9, 0, 0, 9, 0}, 3), row_of({1, 255}))},
                                       {3, 2}),
                  .task = "segment"};
  const Evaluation scores = evaluate(*passing({3, 2}), data, CrossEntropy{.ignore_index = 255});
  CHECK(scores.accuracy == doctest::Approx(3.0 / 5));
  CHECK(scores.metric("mean_iou") == doctest::Approx(0.5));
  CHECK(scores.per_class.at("dice")[1] == doctest::Approx(2.0 / 3));
  CHECK(std::isnan(scores.per_class.at("iou")[2]));
  CHECK(scores.worst.at(0).index == 0);
  CHECK(scores.typical.at(0).score == 1);
}

TEST_CASE("PSNR averages the files' own figures") {
  const Data data{
      .test = make_dataset(
          {pair_of(row_of({51, 51}), row_of({0, 102})), pair_of(row_of({0, 0, 0, 0}), row_of({255, 0, 0, 0}))}, {1, 2}),
      .task = "restore"};
  const Evaluation scores = evaluate(*passing({1, 2}), data, Mse{});
  CHECK(scores.metric("psnr") == doctest::Approx(-5 * (std::log10(0.04) + std::log10(0.25))));
  CHECK(scores.loss == doctest::Approx((2 * 0.04 + 1) / 6));
}

TEST_CASE("SSIM is scikit-image's") {
  std::vector<float> a;
  std::vector<float> b;
  for (int at = 0; at < 9 * 11; ++at) {
    a.push_back(static_cast<float>(at * 37 % 101) / 100);
    b.push_back(0.7F * a.back() + static_cast<float>(at % 7) / 30);
  }
  const SimilaritySum result = structural_similarity(a, b, {1, 9, 11});
  CHECK(result.windows == 15);
  CHECK(result.sum / result.windows == doctest::Approx(0.904896).epsilon(1e-5));
}

TEST_CASE_FIXTURE(Stripes, "a final softmax or sigmoid changes neither training, scores nor predictions") {
  const std::vector<std::pair<std::string, LossOptions>> ends{{"softmax", CrossEntropy{}},
                                                              {"sigmoid", BceWithLogits{}}};
  for (const auto& end : ends) {
    CAPTURE(end.first);
    const auto fit = [&](const std::string& last) {
      Network model(config_of("model = {input = [36], layers = [{type = 'linear', out_features = 3}" + last + "]}"));
      options.out = folder / (end.first + std::to_string(last.size()));
      const auto run = Trainer(model, device(), Adam{.lr = 0.02}, end.second).fit(data, options);
      const std::vector<float> sample(36, 0.5F);
      return std::tuple(run.back().train_loss, run.back().test.value_or(Evaluation()).loss,
                        Predictor(options.out).predict(sample).values);
    };
    const auto plain = fit("");
    CHECK(fit(", {type = '" + end.first + "'}") == plain);
    CHECK(fit(", {type = 'network', layers = [{type = '" + end.first + "'}]}") == plain);
  }
}

TEST_CASE("under bce_with_logits the absolute error is that of probabilities") {
  const auto samples = make_dataset(Array({1, 2}, std::vector{0.F, 40.F}), Array({1, 2}, std::vector{0.25F, 1.F}));
  CHECK(evaluate(*passing({2}), *samples, {}, BceWithLogits{}).mean_absolute_error == doctest::Approx(0.125));
}

TEST_CASE_FIXTURE(Stripes, "the average of the weights is what a run ends with") {
  options.epochs = 3;
  std::vector<float> expected;
  for (options.max_steps = 1; options.max_steps <= 12; ++options.max_steps) {
    const std::vector<float> weights = train().arrays.at("6.bias").to_vector();
    const float share = std::max(0.5F, 9 / static_cast<float>(options.max_steps + 8));
    expected.resize(weights.size());
    for (size_t i = 0; i < weights.size(); ++i) expected[i] += share * (weights[i] - expected[i]);
  }
  options.ema = 0.5;
  CHECK(relative_error(train().arrays.at("6.bias"), Array({3}, expected)) < 1e-5);
  CHECK(evaluate(*net, data, CrossEntropy{}).loss == history.back().test.value_or(Evaluation()).loss);
}

TEST_CASE_FIXTURE(Stripes, "minutes take the place of epochs, and a resumed run gets what was left") {
  options.out = folder / "run";
  options.existing = ExistingRun::Resume;
  options.minutes = 1e-9;
  train();
  CHECK(steps_taken() == 1);
  train();
  CHECK(steps_taken() == 1);
  options.minutes = 1e5;
  options.max_steps = 30;
  train();
  CHECK(steps_taken() == 30);
}

}  // namespace tarn::test
