// The files of models that are a program's own code.

#include <cmath>

#include "support/calling.hpp"
#include "support/helpers.hpp"

namespace tarn::test {
namespace {

struct SavingModules {
  std::unique_ptr<Network> reopened(Layer& model) const {
    save_model(model, {}, folder / "model");
    return load_model(folder / "model", device()).network;
  }

  /// Saves a function at one shape, and compares its file with it at another.
  void check_saves(const Calling::Function& function, const Shape& saved, const Shape& used) const {
    Calling model(function);
    model.build(saved, device());
    const Tensor x = random_tensor(used);
    CHECK(relative_error((*reopened(model))(x).read(), model(x).read()) < 1e-6);
  }

  TemporaryFolder folder;
};

struct TwoHeads : Module {
  NamedTensors forward_all(const Tensors& inputs) override {
    const Tensor features = norm(flatten(tower(inputs[0]) + tower(inputs[1])));
    if (training()) extra(features);
    return {{"value", tanh(value(features))}, {"features", features}};
  }

  ConvBlock& tower = add<ConvBlock>("tower", {.out_channels = 2});
  BatchNorm& norm = add<BatchNorm>("norm");
  Linear& value = add<Linear>("value", {.out_features = 1});
  Linear& extra = add<Linear>("extra", {.out_features = 5});
};

}  // namespace

TEST_CASE_FIXTURE(SavingModules,
                  "a saved module has its inputs, its outputs' names and all its weights, and trains on") {
  TwoHeads model;
  const Tensors inputs{random_tensor({4, 1, 3, 3}, 1), random_tensor({4, 1, 3, 3}, 2)};
  model.train();
  model.call(inputs);
  const auto loaded = reopened(model);
  CHECK(loaded->output_names() == std::vector<std::string>{"value", "features"});
  CHECK((*loaded)["tower"].type() == "conv_block");
  for (Layer* each : std::initializer_list<Layer*>{&model, loaded.get()})
    Optimizer(*each, Sgd{.lr = 0.1}).minimize([&] { return sum(each->outputs(inputs)["value"]); });
  check_close(weights_of(*loaded), weights_of(model), 1e-6);
}

TEST_CASE_FIXTURE(SavingModules, "a network's subclass is saved with what it adds, and keeps its name") {
  struct Skipping : Network {
    Skipping() { add<Linear>({.out_features = 2}); }
    Tensor on_forward(const Tensor& x, Frame& frame) override { return x + Network::on_forward(x, frame); }
  };
  Network net;
  net.add(std::make_shared<Skipping>(), {.name = "block"});
  net.add<Relu>();
  const Tensor x = random_tensor({3, 2});
  const Tensor inside = net["block"](x);
  net(x);
  const auto loaded = reopened(net);
  const Probe probe((*loaded)["block"]);
  CHECK((*loaded)(x).read() == net(x).read());
  CHECK(probe.output().read() == inside.read());
}

TEST_CASE_FIXTURE(SavingModules,
                  "saved code takes other sizes where it is the same for them, and refuses them otherwise") {
  check_saves([](const Tensor& x) { return x - mean(x, {1, 3}) * max(x, {2}); }, {1, 2, 4, 6}, {3, 2, 5, 7});
  check_saves(
      [](const Tensor& x) {
        const auto [values, mask] = ops::max_pool(x, pooling_window({.kernel_size = 2}, x.shape()));
        const Tensor large = ops::resize(ops::resize(values, 2, x.shape()[2]), 3, x.shape()[3], {.linear = true});
        return ops::max_unpool(values, mask) + large * ops::avg_pool(x, pooling_window({.output_size = 1}, x.shape()));
      },
      {1, 2, 4, 6}, {3, 2, 7, 9});
  const auto by_positions = [](const Tensor& x) { return Tensor(x / static_cast<double>(x.shape().positions())); };
  check_saves(by_positions, {1, 2, 4}, {3, 2, 4});
  CHECK_FAILS("takes only samples of [2, 4], got [2, 5]", check_saves(by_positions, {1, 2, 4}, {3, 2, 5}));
  const auto if_large = [](const Tensor& x) { return Tensor(x * (x.shape()[-1] > 300 ? 2 : 1)); };
  CHECK_FAILS("takes only samples of [2, 4]", check_saves(if_large, {1, 2, 4}, {1, 2, 400}));
}

TEST_CASE_FIXTURE(SavingModules, "a saved U-Net of a program's own takes any size that the class takes") {
  struct Level : Module {
    Tensor forward(const Tensor& x) override {
      const Tensor skip = relu(conv(x));
      const Tensor below = down(pool(skip));
      return concat({skip * sigmoid(mean(below, {2, 3})), up(below, skip)});
    }
    Conv& conv = add<Conv>("conv", {.out_channels = 2, .kernel_size = 3, .padding = 1});
    MaxPool& pool = add<MaxPool>("pool", {.kernel_size = 2});
    ConvBlock& down = add<ConvBlock>("down", {.out_channels = 2, .stride = 2});
    Upsample& up = add<Upsample>("up");
  } model;
  model.build({1, 1, 16, 16}, device());
  model.eval();
  const auto loaded = reopened(model);
  const Tensor x = random_tensor({2, 1, 21, 9});
  CHECK(relative_error(loaded->forward(x, Mode::Inference).read(), model(x).read()) < 1e-6);
}

TEST_CASE_FIXTURE(SavingModules, "a saved module takes a vector of classes") {
  struct Conditioned : Module {
    Tensor forward(const Tensor& x, const Tensor& classes) override {
      return x * one_hot(classes, x.shape()) + table(classes);
    }
    Embedding& table = add<Embedding>("table", {.num_embeddings = 3, .embedding_dim = 3});
  } model;
  const Tensor x = random_tensor({4, 3});
  const Tensor classes = argmax(x);
  const Array expected = model(x, classes).read();
  const auto loaded = reopened(model);
  CHECK((*loaded)(x, classes).read() == expected);
  CHECK((*loaded)(concat({x, cast(unsqueeze(classes, 1), DType::Float32)})).read() == expected);
}

TEST_CASE_FIXTURE(SavingModules, "constants, long formulas and detach are saved") {
  const Tensor mask(device(), Array({3}, std::vector<float>{0, -INFINITY, 1}));
  check_saves([&](const Tensor& x) { return softmax(x + mask); }, {1, 3}, {2, 3});
  check_saves(
      [](const Tensor& x) {
        Expr y = x;
        for (int i = 0; i < 12; ++i) y = leaky_relu(clamp(y * y - 0.5, -1, 1), 0.3) - -y * 0.25;
        return Tensor(y);
      },
      {1, 3}, {2, 3});
  Calling rounded([](const Tensor& x) { return x + detach(floor(x) - x); });
  const Tensor x = random_tensor({1, 2});
  rounded(x);
  const auto loaded = reopened(rounded);
  CHECK(grad(x, [&] { return sum((*loaded)(x)); }).to_vector() == std::vector<float>{1, 1});
}

TEST_CASE_FIXTURE(SavingModules, "saved code draws random numbers") {
  const Random random(device());
  Calling noisy([&](const Tensor& x) { return x + random.normal(x.shape()); });
  noisy.build({1, 50}, device());
  const Tensor noise = (*reopened(noisy))(Tensor::full(device(), {100, 50}, 0));
  CHECK(mean(noise * noise).item() == doctest::Approx(1).epsilon(0.05));
}

TEST_CASE_FIXTURE(SavingModules, "what a file cannot say is refused") {
  const Tensor state = Tensor::full(device(), {}, 0);
  CHECK_FAILS("depends on the batch size", check_saves([](const Tensor& x) { return x - mean(x); }, {1, 2}, {1, 2}));
  CHECK_FAILS("changes a tensor in inference",
              check_saves([&](const Tensor& x) { return assign(state, sum(x)), x; }, {1, 2}, {1, 2}));
  CHECK_FALSE(std::filesystem::exists(folder / "model"));
}

}  // namespace tarn::test
