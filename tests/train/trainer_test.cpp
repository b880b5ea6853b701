#include <cmath>

#include "support/stripes.hpp"
#include "train/evaluator.hpp"

namespace tarn::test {
namespace {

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

/// Samples of one value `x` with the target `3 * x`. Reading sample `broken` throws.
struct Tripled : Dataset {
  int64_t size() const override { return 40; }
  Shape sample_shape() const override { return {1}; }
  int64_t label(int64_t /*index*/) const override { return 0; }
  int64_t target_size() const override { return 1; }
  void read(int64_t index, std::span<float> values) const override {
    if (index == broken) throw Error("the sensor is unplugged");
    values[0] = static_cast<float>(index) / 20 - 1;
  }
  void read_target(int64_t index, std::span<float> target) const override {
    target[0] = 3 * (static_cast<float>(index) / 20 - 1);
  }

  int64_t broken = -1;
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

TEST_CASE("a model learns a class for each pixel, and leaves out the ignored ones") {
  const Array images = random_array({32, 1, 4, 4});
  std::vector<float> classes;
  for (const float value : images.to_vector())
    classes.push_back(std::abs(value) < 0.3 ? 255.F : (value > 0 ? 1.F : 0.F));
  const auto samples = make_dataset(images, Array({32, 4, 4}, classes));
  const auto fit = [&](const LossOptions& loss, const Augmentation& augment = {}) {
    Network net;
    net.add<Conv>({.out_channels = 2, .kernel_size = 1});
    FitOptions options{.epochs = 10, .batch_size = 8};
    options.augment = augment;
    options.verbose = false;
    return Trainer(net, device(), Adam{.lr = 0.1}, loss).fit({samples, samples}, options).back().test;
  };
  const LossSum both{{{CrossEntropy{.ignore_index = 255}}, {Dice{.ignore_index = 255}, 0.5}}};
  CHECK(fit(both).value_or(Evaluation()).accuracy == 1);
  CHECK_FAILS("has a pixel with the class 255", fit(CrossEntropy{}));
  CHECK(fit(both, {.flip = true}).value_or(Evaluation()).accuracy == 1);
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
  CHECK(scores.confusion.entries == std::vector<Confusion>{{1, 0, 1}, {1, 1, 300}});
  CHECK(scores.confusion.count(1, 1) == 300);
  CHECK(scores.confusion.count(0, 1) == 0);
  CHECK(scores.accuracy == doctest::Approx(300.0 / 301));
  CHECK(scores.loss == doctest::Approx(9.0 / 301));
}

TEST_CASE("samples are normalised before the model sees them") {
  Line line(1);
  CHECK(evaluate(line, *numbers({7}, {0}), {{1.0}, {2.0}}, Mse{}).loss == 9);
  CHECK_FAILS("data.mean has 2 values", evaluate(line, *numbers({7}, {0}), {{1.0, 2.0}, {2.0}}, Mse{}));
}

TEST_CASE("a model with wide layers is tested a few samples at a time") {
  Sequential net;
  net.add<Upsample>({.scale_factor = 32});
  net.add<Conv>({.out_channels = 1024, .kernel_size = 1});
  net.add<MaxPool>({.output_size = 1});
  net.add<Flatten>();
  net.add<Linear>({.out_features = 1});
  net.build({1, 1, 4, 5}, device());
  // All 128 at once would be past the limit on elements. Making the evaluator plans its pass, and runs nothing.
  const auto samples = make_dataset(random_array({128, 1, 4, 5}), Array({128}, DType::Int64));
  const Loss loss(device(), BceWithLogits{});
  CHECK(error_of([&] { Evaluator(Job(net, loss.options(), Data(), *samples), *samples, loss, single_process()); }) ==
        "");
}

TEST_CASE("a NaN loss names its step and overwrites no saved file") {
  const TemporaryFolder folder;
  FitOptions options{.batch_size = 1, .shuffle = false, .out = folder.path(), .verbose = false};
  Line line(0);
  Trainer trainer(line, device(), Sgd{}, Mse{});
  const std::vector<float> values(100, 1);
  trainer.fit({numbers(values, std::vector(100, 1))}, options);
  const auto saved = [&] {
    return read_file(folder / "model.safetensors") + read_file(folder / "checkpoint.safetensors");
  };
  const std::string before = saved();

  int steps = 0;
  options.should_stop = [&] {
    if (++steps == 69) line.parameters().front().parameter->value.write(std::vector{NAN});
    return false;
  };
  options.epochs = 2;
  options.existing = ExistingRun::Resume;
  CHECK_THROWS_WITH_AS(trainer.fit({numbers(values, std::vector(100, 1))}, options),
                       doctest::Contains("the loss is NaN at step 170,"), Diverged);
  CHECK(saved() == before);
}

TEST_CASE("weights that overflow in the last step are not saved") {
  const TemporaryFolder folder;
  Line line(0);
  CHECK_THROWS_WITH_AS(Trainer(line, device(), Sgd{.lr = 1e30}, Mse{})
                           .fit({numbers({1e20F}, {1})}, {.out = folder.path(), .verbose = false}),
                       doctest::Contains("0.weight is infinite at step 1,"), Diverged);
  CHECK_FALSE(std::filesystem::exists(folder / "model.safetensors"));
}

TEST_CASE("regression learns float targets, also from mixed samples") {
  const auto samples = std::make_shared<Tripled>();
  for (const double mixup : {0.0, 1.0}) {
    const TemporaryFolder folder;
    Line line(0);
    const auto history =
        Trainer(line, device(), Sgd{.lr = 0.5}, Mse{})
            .fit({samples, samples},
                 {.epochs = 12, .batch_size = 8, .augment = {.mixup = mixup}, .out = folder.path(), .verbose = false});
    CHECK(line.weight() == doctest::Approx(3).epsilon(1e-3));
    CHECK(history.back().test.value_or(Evaluation{.mean_absolute_error = 1}).mean_absolute_error < 1e-2);
    CHECK(contains(read_file(folder / "metrics.jsonl"), R"("test_accuracy": null, "test_mean_absolute_error": )"));
  }
  Line still(0);
  CHECK(evaluate(still, *samples, {}, Mse{}).mean_absolute_error == doctest::Approx(1.5));
  CHECK_FAILS("Set loss.type", Trainer(still, device(), Sgd{}).fit({samples}));
}

TEST_CASE("an error while reading ahead reaches the caller at its own step") {
  const auto samples = std::make_shared<Tripled>();
  samples->broken = 25;
  Line line(0);
  int steps = 0;
  const FitOptions options{
      .batch_size = 10, .shuffle = false, .verbose = false, .should_stop = [&] { return ++steps < 0; }};
  CHECK_FAILS("unplugged", Trainer(line, device(), Sgd{}, Mse{}).fit({samples}, options));
  CHECK(steps == 2);
}

TEST_CASE("patience ends a run whose test loss rises, and the best epoch is kept") {
  // Training pulls the weight from 0 towards 1 by halves: 0.5, 0.75, 0.875. The test wants 1 / 1.3, so epoch 2 is best.
  const TemporaryFolder folder;
  const Data data{numbers({1}, {1}), numbers({1.3F}, {1})};
  FitOptions options{.epochs = 50, .patience = 3, .keep_best = true, .out = folder.path(), .verbose = false};
  Line line(0);
  const auto history = Trainer(line, device(), Sgd{.lr = 0.25}, Mse{}).fit(data, options);
  CHECK(history.size() == 5);
  CHECK(kept_epoch(history, options) == 2);
  CHECK(line.weight() == 0.75);
  CHECK(weights_of(*load_model(folder.path(), device()).network).arrays == weights_of(line).arrays);

  options.out.clear();
  options.monitor = "test_accuracy";  // which is 1 from the first epoch on
  Line other(0);
  CHECK(Trainer(other, device(), Sgd{.lr = 0.25}, Mse{}).fit(data, options).size() == 4);
  CHECK(other.weight() == 0.5);
  CHECK_FAILS("need a test", Trainer(line, device(), Sgd{}, Mse{}).fit({data.train}, options));
}

TEST_CASE("the worst mistakes come first") {
  Line line(1);
  const Evaluation scores = evaluate(line, *numbers({1, 3, -2, 5}, {0, 0, 1, 1}), {}, BceWithLogits{});
  REQUIRE(scores.mistakes.size() == 3);
  CHECK(std::vector{scores.mistakes[0].index, scores.mistakes[1].index, scores.mistakes[2].index} ==
        std::vector<int64_t>{1, 2, 0});
  CHECK(scores.mistakes[1].label == 1);
  CHECK(scores.mistakes[1].confidence == doctest::Approx(1 / (1 + std::exp(-2))));
}

TEST_CASE_FIXTURE(Stripes, "frozen layers keep their weights and statistics while the others learn") {
  const auto fresh = make_network();
  fresh->build({1, 1, 6, 6}, device());
  const TensorFile start = weights_of(*fresh);
  for (const std::string frozen : {"0", "3"}) {
    options.freeze = {frozen};
    for (const auto& [name, array] : train(AdamW{.lr = 0.02}).arrays) {
      const std::string& shown = name;
      CHECK_MESSAGE((array == start.arrays.at(name)) == name.starts_with(frozen + "."), shown);
    }
    CHECK(history.back().train_loss < history.front().train_loss);
  }
  options.freeze = {"7"};
  CHECK_FAILS(R"(cannot freeze "7")", train());
}

TEST_CASE("a frozen batch norm has the gradient of its fixed scale") {
  Network net;
  net.add<BatchNorm>({.eps = 3});
  net.build({2, 1}, device());
  net.freeze();
  net.forward(random_tensor({2, 1}));
  CHECK(net.backward(Tensor::full(device(), {2, 1}, 1)).to_vector() == std::vector{0.5F, 0.5F});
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

TEST_CASE("a confusion matrix has an entry for each sample at most, however many classes there are") {
  constexpr int64_t kClasses = 100'000;
  Sequential net;
  net.add<Linear>({.out_features = kClasses});
  const auto samples = make_dataset(random_array({4, 2}), Array({4}, std::vector<int64_t>{0, 7, 7, kClasses - 1}));
  Trainer trainer(net, device(), Sgd{});
  const auto history = trainer.fit({samples, samples}, {.epochs = 2, .verbose = false});
  CHECK(history.front().test.value_or(Evaluation()).confusion.entries.empty());
  const Evaluation scores = history.back().test.value_or(Evaluation());
  CHECK(scores.confusion.classes == kClasses);
  std::map<int64_t, int64_t> by_label;
  for (const Confusion& cell : scores.confusion.entries) by_label[cell.label] += cell.count;
  CHECK(by_label == std::map<int64_t, int64_t>{{0, 1}, {7, 2}, {kClasses - 1, 1}});
}

TEST_CASE_FIXTURE(Stripes, "class names that do not fit the model get the advice that fits") {
  data.class_names = {"a", "b", "c", "d"};
  CHECK_FAILS("Give its last layer 4 outputs", train());
  data.class_names = {"a", "b"};
  CHECK_FAILS("list all 3 in data.classes. If they are all, give its last layer 2 outputs", train());
  data.skipped = 6;
  CHECK_FAILS("lost all its samples among the 6 that were skipped", train());
}

}  // namespace tarn::test
