// Gradients that follow from a forward pass alone.

#include <functional>
#include <map>

#include "support/calling.hpp"
#include "support/helpers.hpp"

namespace tarn::test {
namespace {

using Function = Calling::Function;

/// A layer of other layers, one of which it calls twice.
class Twice : public LayerWith<Twice> {
 public:
  static constexpr const char* kType = "twice";
  using LayerWith::LayerWith;
  std::vector<Layer*> children() const override { return {conv_.get()}; }

 private:
  void on_build(const Shapes& inputs) override { conv_->build(inputs.front(), device(), seed()); }
  Tensor on_forward(const Tensor& x, Frame& frame) override {
    return ops::map(x * conv_->forward(ops::map(tanh(conv_->forward(x, frame.mode()))), frame.mode()));
  }

  std::unique_ptr<Conv> conv_ = std::make_unique<Conv>(ConvOptions{.out_channels = 3, .kernel_size = 1});
};

void check_derived(Layer& layer, const Shapes& inputs = {{2, 3, 4, 5}}) {
  const GradientCheck check = check_gradients(layer, inputs, reference());
  CHECK_MESSAGE(check.worst_error < 1e-6, check.worst_place, " is off by ", check.worst_error);
  CHECK(check.compared > 10 * check.kinks);
}

std::vector<float> input_gradient(const Function& function, const std::vector<float>& values) {
  Calling layer(function);
  const Tensor x(device(), Array({1, std::ssize(values)}, values));
  layer.build(x.shape(), device());
  return layer.backward(Tensor::full(device(), layer.forward(x).shape(), 1)).to_vector();
}

}  // namespace

TEST_CASE("each operation's gradient rule agrees with finite differences") {
  using namespace ops;
  const std::map<std::string, Function> functions{
      {"formula", [](const Tensor& x) { return map(erf(x) / sqrt(x * x + 1) - log(exp(x) + abs(x)) * sigmoid(x)); }},
      {"choice",
       [](const Tensor& x) { return map(where(x > 0.2, softplus(x), clamp(x, -0.5, 0.1)) * minimum(x, 0.5)); }},
      {"whole sum", [](const Tensor& x) { return map(x * mean(x * x)); }},
      {"channel sums", [](const Tensor& x) { return map(x * channel_sums({tanh(x)}).front()); }},
      {"gate",
       [](const Tensor& x) {
         return map(x * sum(x, {1}) + max(x, {0, 3}) * mean(x, {2}));
       }},
      {"moments",
       [](const Tensor& x) {
         return moments(x, {1, -1}).variance;
       }},
      {"softmax", [](const Tensor& x) { return map(softmax(x, 2) + log_softmax(x, -1)); }},
      {"permute",
       [](const Tensor& x) {
         return reshape(permute(x, {3, 0, 2, 1}), {6, 5, 4});
       }},
      {"slice",
       [](const Tensor& x) {
         return gather(slice(x, 3, 4, 2, -2), 0, {1, 1, 0});
       }},
      {"pad",
       [](const Tensor& x) {
         return pad(pad(x, 1, {2, -1}, PadMode::Reflect), 2, 1, PadMode::Constant, 3);
       }},
      {"resize", [](const Tensor& x) { return resize(resize(x, 2, 7, {.linear = true}), 3, 2); }},
      {"matmul", [](const Tensor& x) { return matmul(matmul(x, x, {.b = true}), x, {.a = true}); }},
  };
  for (const auto& entry : functions) {
    INFO(entry.first);
    Calling layer(entry.second);
    check_derived(layer);
  }
}

TEST_CASE("a layer that calls other layers needs no backward pass") {
  Twice layer;
  check_derived(layer);
  CHECK(layer.children().front()->stack_depth() == 0);
}

TEST_CASE("no gradient passes through detach, and equal maxima share theirs") {
  CHECK(input_gradient([](const Tensor& x) { return ops::map(x * ops::detach(x)); }, {2, 3}) ==
        std::vector<float>{2, 3});
  CHECK(input_gradient([](const Tensor& x) { return ops::max(x, {1}); }, {3, 1, 3}) == std::vector<float>{0.5, 0, 0.5});
}

TEST_CASE("a network has several inputs and outputs") {
  Network net;
  net.add_input("other");
  net.add<Mul>({}, {.name = "product", .inputs = {"input", "other"}});
  net.add<Sub>({}, {.name = "difference", .inputs = {"product", "other"}});
  net.set_outputs({"product", "difference"});
  const auto number = [](double value) { return Tensor::full(device(), {1, 1}, value); };
  net.build_all({number(0), number(0)}, device(), 0, 2);
  const Tensors outputs = net.forward_all({number(3), number(5)}, Mode::Training, 2);
  CHECK(outputs.at(0).item() == 15);
  CHECK(outputs.at(1).item() == 10);
  const Tensors grads = net.backward_from({number(1), number(10)});
  CHECK(grads.at(0).item() == 55);
  CHECK(grads.at(1).item() == 23);
  CHECK(net.settings()["more_inputs"].str() == R"([{ name = "other", shape = [1] }])");
  CHECK(net.settings()["outputs"].str() == R"(["product", "difference"])");
}

}  // namespace tarn::test
