#include <cmath>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

struct Stripes {
  Stripes() {
    write_stripes(folder, "data");
    data = load_idx(folder / "data");
  }

  /// Trains a new network with dropout and batch norm, and returns its weights.
  TensorFile train(const OptimizerOptions& optimizer = Adam{.lr = 0.02}, const LossOptions& loss = CrossEntropy{}) {
    net = std::make_unique<Network>();
    net->add<Conv>({.out_channels = 4, .kernel_size = 3});
    net->add<Relu>();
    net->add<MaxPool>({.kernel_size = 2});
    net->add<BatchNorm>({.momentum = 0.5});
    net->add<Flatten>();
    net->add<Dropout>({.p = 0.1});
    net->add<Linear>({.out_features = 3});
    history = Trainer(*net, device(), optimizer, loss).fit(data, options);
    return weights_of(*net);
  }

  double steps_taken() const { return weights_of(*net).arrays.at("3.num_batches_tracked").to_vector().front(); }

  TemporaryFolder folder;
  Data data;
  FitOptions options{.epochs = 4, .batch_size = 16, .verbose = false};
  std::unique_ptr<Network> net;
  std::vector<EpochMetrics> history;
};

/// Samples of one value each.
std::shared_ptr<Dataset> numbers(const std::vector<float>& values, const std::vector<int32_t>& labels) {
  return make_dataset(Array({std::ssize(values), 1}, values), Array({std::ssize(labels)}, labels));
}

/// The model `y = weight * x`.
struct Line : Network {
  explicit Line(float weight) {
    add<Linear>({.out_features = 1, .bias = false});
    build({1, 1}, test::device());
    parameters().front().parameter->value.write<float>({&weight, 1});
  }

  double weight() { return parameters().front().parameter->value.item(); }
};

}  // namespace

TEST_CASE_FIXTURE(Stripes, "a model learns with every loss") {
  for (const LossOptions& loss : {LossOptions(CrossEntropy{}), LossOptions(Mse{}), LossOptions(BceWithLogits{})}) {
    train(Adam{.lr = 0.02}, loss);
    REQUIRE(history.size() == 4);
    CHECK(history.back().train_loss < history.front().train_loss / 2);
    CHECK(history.back().test.value_or(Evaluation()).accuracy == 1);
  }
}

TEST_CASE_FIXTURE(Stripes, "the seed fixes a run bit for bit") {
  const TensorFile first = train();
  CHECK(train().arrays == first.arrays);
  options.seed = 1;
  CHECK(train().arrays != first.arrays);
}

TEST_CASE_FIXTURE(Stripes, "max_steps stops within an epoch") {
  train();
  CHECK(steps_taken() == 16);
  options.max_steps = 5;
  train();
  CHECK(steps_taken() == 5);
  CHECK(history.size() == 2);
}

TEST_CASE_FIXTURE(Stripes, "a configured network is built for its own input, not the data's") {
  Network flat(config_of("model = {input = [36], layers = [{type = 'linear', out_features = 3}]}"));
  CHECK(Trainer(flat, device(), Sgd{}).fit(data, options).size() == 4);
  Network other(config_of("model = {input = [1, 5, 5], layers = [{type = 'flatten'}]}"));
  CHECK_FAILS("Change model.input", Trainer(other, device(), Sgd{}).fit(data, options));
}

TEST_CASE("the last short batch is trained on, at the schedule's rate") {
  // Only the last sample has a gradient: 2 * (weight - 1).
  const Data data{numbers({0, 0, 0, 0, 1}, {0, 0, 0, 0, 1})};
  Line line(0);
  const auto history = Trainer(line, device(), Sgd{.lr = 0.25}, Mse{})
                           .fit(data, {.epochs = 2,
                                       .batch_size = 4,
                                       .shuffle = false,
                                       .schedule = StepSchedule{.step_size = 1, .gamma = 0.5},
                                       .verbose = false});
  CHECK(line.weight() == 0.5 + 0.125);
  CHECK(history.front().train_loss == doctest::Approx(1.0 / 5));
}

TEST_CASE("the last short batch is evaluated, and weighs as much as its samples") {
  std::vector<float> values(301, 1);
  values.back() = -2;
  Line line(1);
  const Evaluation scores = evaluate(line, *numbers(values, std::vector(301, 1)), {}, Mse{});
  CHECK(scores.confusion == std::vector<std::vector<int64_t>>{{0, 0}, {1, 300}});
  CHECK(scores.accuracy == doctest::Approx(300.0 / 301));
  CHECK(scores.loss == doctest::Approx(9.0 / 301));
}

TEST_CASE("samples are normalised before the model sees them") {
  Line line(1);
  CHECK(evaluate(line, *numbers({7}, {0}), {{1.0}, {2.0}}, Mse{}).loss == 9);
  CHECK_FAILS("data.mean has 2 values", evaluate(line, *numbers({7}, {0}), {{1.0, 2.0}, {2.0}}, Mse{}));
}

TEST_CASE("a NaN loss names its step and overwrites no saved model") {
  const TemporaryFolder folder;
  const FitOptions options{.batch_size = 1, .shuffle = false, .out = folder.path(), .verbose = false};
  Line line(0);
  Trainer trainer(line, device(), Sgd{}, Mse{});
  trainer.fit({numbers({1}, {1})}, options);
  const std::string saved = read_file(folder / "model.safetensors");

  std::vector<float> values(100, 1);
  values[69] = NAN;
  CHECK_THROWS_WITH_AS(trainer.fit({numbers(values, std::vector(100, 1))}, options),
                       doctest::Contains("the loss is NaN at step 70,"), Diverged);
  CHECK(read_file(folder / "model.safetensors") == saved);
}

TEST_CASE("weights that overflow in the last step are not saved") {
  const TemporaryFolder folder;
  Line line(0);
  CHECK_THROWS_WITH_AS(Trainer(line, device(), Sgd{.lr = 1e30}, Mse{})
                           .fit({numbers({1e20F}, {1})}, {.out = folder.path(), .verbose = false}),
                       doctest::Contains("0.weight is infinite at step 1,"), Diverged);
  CHECK_FALSE(std::filesystem::exists(folder / "model.safetensors"));
}

TEST_CASE_FIXTURE(Stripes, "faults are found before the first step") {
  SUBCASE("class names") {
    data.class_names = {"a", "b"};
    CHECK_FAILS("names 2 classes, but the model has 3", train());
  }
  SUBCASE("class weights") { CHECK_FAILS("loss.weight has 2 values", train(Sgd{}, CrossEntropy{.weight = {1, 2}})); }
  SUBCASE("the test set") {
    data.test = numbers({1}, {0});
    CHECK_FAILS("the data's samples are [1]", train());
  }
  SUBCASE("the output folder") {
    options.out = folder.write("a file", "") / "run";
    CHECK_FAILS("cannot write to the output folder", train());
  }
  CHECK(steps_taken() == 0);
}

}  // namespace tarn::test
