#pragma once

#include <random>

#include "support/helpers.hpp"

namespace tarn::test {

/// A module whose forward pass is drawn from a seed: layers, some of them used twice, modules of its own kind, weights
/// outside their layers, formulas and moves. Each step takes two earlier values of `[N, 4, 4, 4]`, and gives another.
class RandomProgram : public Module {
 public:
  explicit RandomProgram(uint32_t seed, int depth = 0) : random_(seed) {
    for (size_t count = 3 + random_() % 4; steps_.size() < count;) {
      const size_t first = random_() % 3 == 0 ? random_() % (steps_.size() + 1) : steps_.size();
      steps_.push_back({draw_action(depth), first, random_() % (steps_.size() + 1)});
    }
  }

  Tensor forward(const Tensor& x) override {
    Tensors values{tanh(first_(x))};
    for (const auto& [action, a, b] : steps_) values.push_back(action(values[a], values[b]));
    kept = values[values.size() / 2];
    return values.back() + values[values.size() - 2] * 0.5;
  }

  /// A value that leaves the call in another way than as its result.
  Tensor kept;

 private:
  using Action = std::function<Tensor(const Tensor& a, const Tensor& b)>;
  struct ProgramStep {
    Action action;
    size_t a;
    size_t b;
  };

  void on_build(const Shapes& /*inputs*/) override { gain_ = add_random_parameter("gain", {4}, 1).value; }

  template <class L, class... Arguments>
  Action calling(const Arguments&... arguments) {
    Layer* layer = layers_.emplace_back(&add<L>("part" + std::to_string(layers_.size()), arguments...));
    return [layer](const Tensor& a, const Tensor& /*b*/) { return (*layer)(a); };
  }

  Action draw_action(int depth) {
    using In = const Tensor&;
    switch (random_() % 16) {
      case 0: return calling<Conv>(ConvOptions{.out_channels = 4, .kernel_size = 3, .padding = 1});
      case 1: return calling<BatchNorm>();
      case 2: return calling<Dropout>(DropoutOptions{0.25});
      case 3: return calling<ResidualBlock>(ResidualBlockOptions{.out_channels = 4, .activation = "tanh"});
      case 4: return depth == 0 ? calling<RandomProgram>(static_cast<uint32_t>(random_()), 1) : calling<Gelu>();
      case 5: return [layer = layers_[random_() % layers_.size()]](In a, In b) { return (*layer)(a)-b; };
      case 6: return [this](In a, In b) { return a * gain_ + sin(b) * (*first_.parameters().back().parameter).value; };
      case 7:
        return [this](In a, In /*b*/) {
          const Tensor& weight = first_.parameters().front().parameter->value;
          return ops::conv_input_grad(a, weight / sqrt(sum(weight * weight)),
                                      convolution_window({.kernel_size = 1}, a.shape()));
        };
      case 8: return [](In a, In b) { return a * sigmoid(mean(b, {2, 3})) + pow(cos(b), 2); };
      case 9: return [](In a, In b) { return where(a > b, a, b * 0.5) - min(a, {1}); };
      case 10: return [](In a, In b) { return concat({chunk<2>(a, 2)[1], chunk<2>(b, 2)[0]}, 2); };
      case 11: return [](In a, In b) { return softmax(permute(a, {0, 2, 1, 3}), 3) + log_softmax(b); };
      case 12:
        return [](In a, In b) {
          const Shape heads{a.shape().batch() * 2, 8, 4};
          const Tensor shares = softmax(matmul(reshape(a, heads), reshape(b, heads), {.a = true}));
          return reshape(matmul(reshape(a, heads), shares), a.shape());
        };
      case 13:
        return [](In a, In /*b*/) {
          const Tensor half = ops::avg_pool(a, pooling_window({.kernel_size = 2}, a.shape()));
          return ops::resize(ops::pad(half, 2, 1, ops::PadMode::Replicate), 3, 4, {.linear = true});
        };
      case 14:
        return [this](In a, In b) {
          const Shape per_sample{a.shape().batch(), 1, 1, 1};
          return b * reshape(index_select(gain_, 0, argmax(flatten(mean(a, {2, 3})))), per_sample);
        };
      default: return [](In a, In b) { return tanh(a) * gather(b, 1, reshape(argmax(a), a.shape().with(1, 1))); };
    }
  }

  std::mt19937 random_;
  Conv& first_ = add<Conv>("first", {.out_channels = 4, .kernel_size = 1});
  std::vector<Layer*> layers_{&first_};
  std::vector<ProgramStep> steps_;
  Tensor gain_;
};

}  // namespace tarn::test
