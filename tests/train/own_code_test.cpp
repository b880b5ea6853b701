// The Trainer with a model, a loss or a step of the program's own, and the Loader.

#include <numeric>

#include "support/calling.hpp"
#include "support/own_model.hpp"
#include "support/stripes.hpp"

namespace tarn::test {
namespace {

struct OwnCode : Stripes {
  /// Checks that `fit`, which trains afresh and returns the weights, ends alike when it is stopped and resumed.
  void check_resumes(const std::function<TensorFile()>& fit) {
    options.schedule = CosineSchedule{};
    options.augment = {.flip = true};
    options.existing = ExistingRun::Resume;
    options.out = folder / "whole";
    const TensorFile whole = fit();
    options.out = folder / "parts";
    options.max_steps = 6;
    CHECK(fit().arrays != whole.arrays);
    options.max_steps = 0;
    CHECK(fit().arrays == whole.arrays);
  }

  std::vector<float> first_sample() const {
    std::vector<float> sample(36);
    data.test->read(0, sample);
    return sample;
  }
};

/// The numbers from 0 to 9, each with its parity and its first two powers.
Data counted_data() {
  std::vector<float> numbers(10);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  std::vector<int64_t> parities;
  std::vector<double> powers;
  for (const float number : numbers) {
    parities.push_back(std::lround(number) % 2);
    powers.insert(powers.end(), {number, number * number});
  }
  return {make_dataset(
      {{"input", Array({10, 1}, numbers)}, {"parity", Array({10}, parities)}, {"powers", Array({10, 2}, powers)}})};
}

}  // namespace

TEST_CASE_FIXTURE(OwnCode, "a module trains with a built-in loss, resumes, and predicts all its outputs") {
  check_resumes([&] {
    OwnModel model;
    history = Trainer(model, where, Adam{.lr = 0.03}).fit(data, options);
    return weights_of(model);
  });
  CHECK(history.back().test.value().accuracy == 1);
  const Prediction prediction = Predictor(folder / "parts").predict(first_sample());
  CHECK(prediction.label == data.test->label(0));
  CHECK(prediction.outputs.at("features").shape() == Shape{16});
  CHECK(prediction.outputs.at("logits").to_vector() != prediction.values);
}

TEST_CASE_FIXTURE(OwnCode, "a module that applies the loss's own softmax or sigmoid is refused") {
  const auto fit = [&](const Calling::Function& end, const LossOptions& loss) {
    const auto model = make_network();
    model->add(std::make_shared<Calling>(end));
    Trainer(*model, where, Adam{}, loss).fit(data, options);
  };
  const auto squashed = [](const Tensor& x) { return sigmoid(x * 2); };
  CHECK_FAILS("Return logits", fit([](const Tensor& x) { return softmax(x); }, CrossEntropy{}));
  CHECK_FAILS("Return logits", fit(squashed, BceWithLogits{}));
  CHECK_NOTHROW(fit(squashed, Mse{}));
}

TEST_CASE_FIXTURE(OwnCode, "a loss of the batch trains as the built-in one does, and gives a test loss") {
  options.accumulate = 2;
  options.clip_grad_norm = 1;
  const TensorFile expected = train();
  const auto model = make_network();
  const auto loss = [&](const NamedTensors& batch) { return cross_entropy((*model)(batch["input"]), batch["target"]); };
  options.out = folder / "run";
  const auto own = Trainer(*model, where, Adam{.lr = 0.02}, loss).fit(data, options);
  check_close(weights_of(*model), expected, 1e-5);
  CHECK(own.back().test.value().loss == doctest::Approx(history.back().test.value().loss));
  CHECK_FALSE(model->mode().has_value());

  const Prediction raw = Predictor(folder / "run").predict(first_sample());
  CHECK_FALSE(raw.label.has_value());
  CHECK(raw.values == raw.outputs.begin()->second.to_vector());

  data.task = "classify";
  options.out.clear();
  CHECK(Trainer(*model, where, Adam{.lr = 0.02}, loss).fit(data, options).back().test.value().accuracy == 1);
  options.augment.mixup = 1;
  CHECK_FAILS("augment.mixup", Trainer(*model, where, Adam{}, loss).fit(data, options));
}

TEST_CASE_FIXTURE(OwnCode, "a loss of the batch never learns from the test set") {
  const auto trained = [&](const Data& on, const std::function<void(const Tensor&)>& aside) {
    OwnModel model;
    const Random random(where);
    Trainer(model, where, Adam{}, [&](const NamedTensors& batch) {
      model.train();
      aside(batch["input"]);
      return cross_entropy(model(batch["input"] + random.normal(batch["input"].shape())), batch["target"]);
    }).fit(on, options);
    return weights_of(model).arrays;
  };
  CHECK(trained(data, [](const Tensor&) {}) ==
        trained({data.train, nullptr, data.normalization}, [](const Tensor&) {}));
  const Tensor level = Tensor::full(where, {}, 0);
  CHECK_FAILS("would learn from the test set", trained(data, [&](const Tensor& x) { assign(level, mean(x)); }));
}

TEST_CASE_FIXTURE(OwnCode, "a loss of the batch is refused if a layer would not train, or a number not change") {
  OwnModel model;
  Linear head({.out_features = 3});
  double factor = 1;
  Trainer trainer(model, where, Adam{}, [&](const NamedTensors& batch) {
    return cross_entropy(head(model(batch["input"])), batch["target"]) * factor;
  });
  CHECK_FAILS("outside the model, which would never be trained", trainer.fit(data, options));
  head.freeze();
  options.on_epoch = [&](const EpochMetrics& /*metrics*/) { factor /= 2; };
  CHECK_FAILS("Keep a number that changes in a tensor", trainer.fit(data, options));
}

TEST_CASE_FIXTURE(OwnCode, "a step with two optimizers, noise and a state of its own resumes bit for bit") {
  std::vector<StepMetrics> steps;
  options.on_step = [&](const StepMetrics& metrics) { steps.push_back(metrics); };
  check_resumes([&] {
    Linear generator({.out_features = 36});
    Linear critic({.out_features = 1});
    critic.set_seed(1);
    Optimizer for_generator(generator, Adam{.lr = 0.01});
    Optimizer for_critic(critic, RmsProp{});
    const Random random(where);
    const Tensor level = Tensor::full(where, {}, 0);
    const auto judged = [&](const Tensor& real, double truth) {
      return bce_with_logits(critic(generator(random.normal({real.shape().batch(), 4})) + level), truth);
    };
    Trainer(generator, where, {&for_generator, &for_critic}, [&](const NamedTensors& batch) {
      const Tensor real = flatten(batch["input"]);
      assign(level, 0.9 * level + 0.1 * mean(real * real));
      const Tensor loss = for_critic.minimize([&] { return judged(real, 0) + bce_with_logits(critic(real), 1); });
      return NamedTensors{{"critic", loss}, {"generator", for_generator.minimize([&] { return judged(real, 1); })}};
    }).fit(data, options);
    return weights_of(generator);
  });
  REQUIRE(steps.size() == 32);
  CHECK(steps[4].epoch == 2);
  CHECK(steps[15].learning_rate < steps[0].learning_rate / 10);
  CHECK(steps[15].figures.at("critic") == steps[15].loss);
  CHECK(steps[31].figures == steps[15].figures);
  CHECK(Predictor(folder / "parts").predict(std::vector<float>(4)).values.size() == 36);
}

TEST_CASE_FIXTURE(OwnCode, "fit trains a model that was set to inference, but for the layers that were set apart") {
  const auto batches_seen = [&](const std::function<void(OwnModel&)>& prepare) {
    OwnModel model;
    prepare(model);
    Trainer(model, where, Adam{}).fit(data, options);
    return weights_of(model).arrays.at("block.norm.num_batches_tracked").to_vector().front();
  };
  CHECK(batches_seen([](OwnModel& model) { model.eval(); }) == 16);
  CHECK(batches_seen([](OwnModel& model) { model.block.eval(); }) == 0);
}

TEST_CASE("a loader gives each sample once in an epoch, with its named targets") {
  Data data = counted_data();
  data.normalization = {{1}, {2}};
  Loader batches(data, device(), {.batch_size = 4, .epochs = 2});
  Step check(device(), [&] { return sum(abs(batches["input"] * 2 + 1 - slice(batches["powers"], 1, 0, 1))); });
  std::vector<float> seen;
  while (batches.next()) {
    check.run();
    CHECK(check.output().item() == 0);
    const std::vector<float> powers = batches["powers"].to_vector();
    for (size_t row = 0; row < static_cast<size_t>(batches.count()); ++row) {
      seen.push_back(powers[2 * row]);
      CHECK(batches["parity"].read().to_vector<int32_t>()[row] == std::lround(seen.back()) % 2);
    }
  }
  CHECK(batches.step() == 6);
  CHECK(batches.epoch() == 2);
  REQUIRE(seen.size() == 20);
  CHECK_FALSE(std::equal(seen.begin(), seen.begin() + 10, seen.begin() + 10));
  CHECK(std::is_permutation(seen.begin(), seen.begin() + 10, seen.begin() + 10));
  CHECK(std::reduce(seen.begin(), seen.begin() + 10) == 45);
  CHECK_FAILS("There are: input, parity, powers", batches["target"]);
  CHECK_FAILS("between a Step's runs", Step(device(), [&] { batches.next(); }));
  CHECK_FAILS("there is no test set", Loader(data, device(), {.test = true}));
}

TEST_CASE("a loader moves a mask with its image only for a task") {
  const Array images = random_array({4, 1, 4, 4});
  Data data{make_dataset(images, images)};
  CHECK_FAILS("would move the input but not", Loader(data, device(), {.augment = {.flip = true}}));
  Conv model({.out_channels = 1, .kernel_size = 1});
  model.build({1, 1, 4, 4}, device());
  data.task = "restore";
  Loader batches(data, device(), {.batch_size = 4, .augment = {.flip = true}, .model = &model});
  REQUIRE(batches.next());
  CHECK(relative_error(batches["target"].read(), batches["input"].read()) < 1e-6);
}

TEST_CASE("a batch becomes a picture") {
  const Image grid = image_grid(Tensor(device(), Array({3, 1, 1, 2}, std::vector<float>{1, 0.2F, 2, -1, 0, 1})), 2);
  CHECK(grid.width == 6);
  CHECK(grid.pixels ==
        std::vector<uint8_t>{255, 51, 0, 0, 255, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 0, 0, 0, 0});
}

}  // namespace tarn::test
