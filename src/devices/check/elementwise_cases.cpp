#include <fmt/core.h>

#include "devices/check/cases.hpp"
#include "graph/gradients.hpp"
#include "graph/random.hpp"

namespace tarn::check {
namespace {

Tensors every_function(Inputs& inputs) {
  const Tensor a = inputs.random({3, 5, 7}, Fill::Normal, DType::Float32, 2);
  const Tensor b = inputs.random(a.shape(), Fill::Ties);
  const Tensor huge = inputs.random(a.shape(), Fill::Ties, DType::Float32, 100);
  const Tensor special = inputs.random(a.shape(), Fill::Special);
  Tensors results;
  for (const std::vector<Expr>& formulas : std::vector<std::vector<Expr>>{
           {a + b, a - b, a * b, a / (abs(b) + 1), minimum(a, b), maximum(a, b), where(b, a, 2), a < b},
           {sqrt(abs(a)), exp(a), log(abs(a)), tanh(a), erf(a), sigmoid(a)},
           {exp(-abs(huge)), tanh(huge), erf(huge), sigmoid(huge), log(abs(huge))},
           {ops::softplus(a), ops::softplus(huge), ops::softplus(special), ops::clamp(a, -1, b),
            ops::clamp(special, 0, 2)},
           {formula_of(Opcode::Power, {a, b}), formula_of(Opcode::Power, {b, a}),
            formula_of(Opcode::Power, {b, special}), formula_of(Opcode::Power, {special, b}), pow(b, 0)},
           {sin(a), cos(a), floor(a), sin(huge * 64), cos(huge * 64), sin(special), floor(special), b == special},
           {rectify(a), rectify(a, 0.1), rectify_grad(a, b), rectify_grad(a, b, 0.1)},
           {rectify(special), exp(special), log(special), tanh(special), erf(special), sigmoid(special)},
       }) {
    for (const Tensor& result : ops::map_all(formulas)) results.push_back(result);
  }
  return results;
}

/// Formulas that a device may know as a whole, with the gradients that are derived from them.
Tensors activations(Inputs& inputs) {
  const Tensor x = inputs.random({3, 5, 7}, Fill::Normal, DType::Float32, 3);
  const Tensor grad = inputs.random(x.shape());
  Tensors results{ops::map(ops::clamp(x * grad + 1, -1, 3))};
  for (const Expr& formula : {ops::gelu(x), ops::silu(x), ops::clamp(x, 0, 2)}) {
    results.push_back(ops::map(formula));
    results.push_back(ops::map(gradient_formula(formula, grad)));
  }
  return results;
}

Tensors broadcasts(Inputs& inputs, const Shape& shape) {
  const Tensor x = inputs.random(shape);
  const Tensor per_channel = inputs.random({shape.channels()});
  const Tensor gate = inputs.random({shape.batch(), shape.channels(), 1, 1});
  const Tensor y = ops::map(ops::map(x * per_channel + inputs.random({})) * gate);
  const Tensors sums = ops::channel_sums({y, x * (y - per_channel)});
  const Tensor per_position = inputs.random({shape.batch(), 1, shape[2], shape[3]});
  return {y, sums[0], sums[1], ops::sum(x * x), ops::map((x - per_position) * per_channel)};
}

Tensors update_in_place(Inputs& inputs) {
  const Tensor weight = inputs.random({70, 33, 3, 3});
  const Tensor velocity = inputs.random(weight.shape());
  const Tensor before = ops::map(weight * 2);
  const Expr next = velocity * 0.9 + inputs.random(weight.shape());
  ops::assign({{weight, weight - inputs.random({}) * next}, {velocity, next + weight}});
  const Tensor left = inputs.random({9});
  const Tensor right = inputs.random({9});
  ops::assign({{left, right}, {right, left}});
  return {ops::map(before + weight)};
}

/// More tensors than the arguments of one OpenCL kernel can name.
Tensors many_operands(Inputs& inputs) {
  Tensors parts(130);
  Expr total = 0;
  for (Tensor& part : parts) total = total * 0.5 + (part = inputs.random({2, 3}));
  std::vector<ops::Assignment> rotation;
  rotation.reserve(40);
  for (size_t i = 0; i < 40; ++i) rotation.push_back({parts[i], parts[(i + 1) % 40]});
  Tensors results{ops::map(total), ops::sum(total)};
  ops::assign(rotation);
  return results;
}

Tensors batch_norm(Inputs& inputs, const Shape& shape, double offset) {
  const Tensor x = inputs.random(shape, Fill::Normal, DType::Float32, 1, offset);
  const Tensor weight = inputs.random({shape.channels()});
  const auto [y, mean, variance] = ops::batch_norm(x, weight, inputs.random(weight.shape()), 1e-5);
  const auto grads = ops::batch_norm_grad(inputs.random(shape), x, weight, mean, variance, 1e-5);
  return {y, mean, variance, grads.input, grads.weight, grads.bias};
}

Tensors batch_norm_and_relu(Inputs& inputs, const Shape& shape, double slope) {
  const Tensor x = inputs.random(shape, Fill::Ties);  // few values, so that none lies at the kink by chance
  const Tensor weight = inputs.random({shape.channels()});
  const auto [y, mean, variance] = ops::batch_norm(x, weight, inputs.random(weight.shape()), 1e-5);
  const Tensor output = ops::map(rectify(y, slope));
  const Tensor grad = ops::map(rectify_grad(inputs.random(shape), slope < 0 ? y : output, slope));
  const auto grads = ops::batch_norm_grad(grad, x, weight, mean, variance, 1e-5);
  return {ops::map(output * output), ops::sum(output), grads.input, grads.weight, grads.bias};
}

Tensors softmax_and_loss(Inputs& inputs, int64_t classes) {
  const Tensor y = ops::softmax(inputs.random({2, classes, 3}, Fill::Normal, DType::Float32, 3, 90));
  const Tensor logits = inputs.random({5, classes}, Fill::Normal, DType::Float32, 3);
  const auto last = static_cast<int32_t>(classes - 1);
  const Tensor labels = inputs.of(Array({5}, std::vector<int32_t>{0, last, last / 2, last + 1, 1}));
  const auto plain = ops::cross_entropy(logits, labels, {}, 0, 0.2);
  const auto weighted = ops::cross_entropy(logits, labels, inputs.random({classes}, Fill::Unit), 0.1, 1);
  return {y,
          ops::softmax_grad(inputs.random(y.shape()), y),
          plain.losses,
          plain.grad,
          plain.weights,
          weighted.losses,
          weighted.grad,
          weighted.weights};
}

Tensors rearrange(Inputs& inputs, int64_t channels) {
  const Tensor x = inputs.random({3, channels, 3, 6});
  const Tensor joined = ops::concat({x, inputs.random({3, 2, 3, 6}), x});
  return {ops::reshape(x, {3, channels * 18}), ops::reshape(x, {3, 9, 2 * channels}), joined,
          ops::slice_channels(joined, 1, channels + 1)};
}

Tensors augment(Inputs& inputs, const Shape& shape) {
  // Whole numbers from -3 to 3 give shifts both ways and past the edge, and holes that are empty or stick out.
  std::vector<int32_t> numbers;
  for (uint32_t i = 0; i < shape.batch() * ops::SampleChange::kNumbers; ++i) {
    const auto drawn = static_cast<int32_t>(random::mix(i) % 7) - 3;
    const std::array<int32_t, 4> kinds{drawn, drawn - 1, drawn + 3, drawn & 1};
    const bool is_absent_axis = static_cast<int>(i % 10) < 5 - shape.rank();
    numbers.push_back(is_absent_axis ? 0 : kinds.at(i % 10 / 3));
  }
  const Tensor changes = inputs.of(Array({shape.batch(), ops::SampleChange::kNumbers}, numbers));
  const Tensor x = inputs.random({shape.batch(), shape.sample().elements()});
  return {ops::augment(x, changes, inputs.random({shape.channels()}), shape)};
}

Tensors random_numbers(Inputs& inputs) {
  const Tensor counter = inputs.of(Array({}, std::vector<int64_t>{41}));
  const Tensor first = ops::uniform({5, 3, 4, 7}, 0x0123456789abcdefU, counter);
  ops::increment(counter);
  return {first, ops::uniform({3, 50}, 7, counter)};
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  cases.push_back({"map functions", every_function});
  cases.push_back({"map activations", activations});
  cases.push_back({"map in place", update_in_place});
  cases.push_back({"map of many operands", many_operands});
  cases.push_back({"uniform", random_numbers, 0});
  for (const Shape& shape : {Shape{24, 2, 3}, Shape{24, 1, 6, 9}, Shape{24, 3, 4, 5, 7}}) {
    cases.push_back({"augment " + shape.str(), [=](Inputs& inputs) { return augment(inputs, shape); }, 0});
  }
  for (const int64_t channels : {1, 3, 7, 8, 15, 16, 17, 600}) {
    const auto add = [&](std::string_view name, std::function<Tensors(Inputs&)> body) {
      cases.push_back({fmt::format("{} on {} channels", name, channels), std::move(body)});
    };
    const Shape shape{5, channels, channels < 100 ? 13 : 2, 7};
    add("map and sum", [=](Inputs& inputs) { return broadcasts(inputs, shape); });
    add("batch_norm", [=](Inputs& inputs) { return batch_norm(inputs, shape, 0); });
    add("softmax and loss", [=](Inputs& inputs) { return softmax_and_loss(inputs, channels + 1); });
    add("reshape and concat", [=](Inputs& inputs) { return rearrange(inputs, channels); });
  }
  for (const double slope : {0.0, 0.1, -0.5}) {
    const Shape shape{5, slope == 0 ? 3 : slope > 0 ? 32 : 67, 13, 17};
    cases.push_back({fmt::format("batch_norm and relu with slope {}", slope),
                     [=](Inputs& inputs) { return batch_norm_and_relu(inputs, shape, slope); }});
  }
  cases.push_back({"batch_norm of vectors", [](Inputs& inputs) { return batch_norm(inputs, {37, 20}, 0); }});
  // Values near 1000 have steps of 6e-5. A plain sum of squares would miss the variance by a tenth.
  cases.push_back({"batch_norm far from zero",
                   [](Inputs& inputs) {
                     return batch_norm(inputs, {8, 4, 16, 16}, 1000);
                   },
                   5e-3});
}

}  // namespace tarn::check
