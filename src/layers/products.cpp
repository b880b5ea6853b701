// The layers that multiply by weights or by a matrix, convolution aside.

#include <cmath>
#include <numbers>

#include "graph/composite_ops.hpp"
#include "graph/random.hpp"
#include "tarn/layers.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Applies a matrix to the channels of each position.
Tensor project(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (x.shape().rank() == 2) return ops::matmul(x, weight, {.b = true}, bias);
  std::vector<int64_t> sizes(weight.shape().begin(), weight.shape().end());
  sizes.resize(static_cast<size_t>(x.shape().rank()), 1);
  return ops::conv(x, ops::reshape(weight, Shape(sizes)), bias, convolution_window({.kernel_size = 1}, x.shape()));
}

}  // namespace

void LinearOptions::declare(Schema& schema) {
  schema.add("out_features", out_features, "The number of outputs").required().at_least(1);
  schema.add("bias", bias, "Whether to add a learned value to each output");
  schema.add("per_position", per_position, "Whether to take a map, and the channels of each of its positions");
}

void Linear::on_build(const Shapes& inputs) {
  const Shape& input = inputs.front();
  if (input.rank() != 2 && !options().per_position)
    fail("expected a vector per sample, got {}. Add a flatten layer before it, or set per_position = true.",
         input.sample().str());
  const double bound = 1 / std::sqrt(input.channels());
  weight_ = add_random_parameter("weight", {options().out_features, input.channels()}, bound).value;
  if (options().bias) bias_ = add_random_parameter("bias", {options().out_features}, bound).value;
}

Tensor Linear::on_forward(const Tensor& x, Frame& /*frame*/) { return project(x, weight_, bias_); }

void EmbeddingOptions::declare(Schema& schema) {
  schema.add("num_embeddings", num_embeddings, "The indices run from 0 up to this").required().at_least(1);
  schema.add("embedding_dim", embedding_dim, "The channels of the output").required().at_least(1);
}

void Embedding::on_build(const Shapes& /*inputs*/) {
  weight_ = add_random_parameter("weight", {options().num_embeddings, options().embedding_dim}, 1).value;
  if (!device().memory().holds_values()) return;
  // Box and Muller's transform, from uniform to normal.
  std::vector<float> values = weight_.to_vector();
  const random::Stream angles = random::stream(~seed(), 0, 0);
  for (uint32_t i = 0; float& value : values)
    value = std::sqrt(-2 * std::log((1 - value) / 2)) *
            std::cos(2 * std::numbers::pi_v<float> * random::uniform(angles, i++));
  weight_.write(values);
}

Tensor Embedding::on_forward(const Tensor& x, Frame& /*frame*/) { return embedding(x, weight_); }

void MatMulOptions::declare(Schema& schema) {
  schema.add("transpose_a", transpose_a, "Whether to transpose the first input's matrices");
  schema.add("transpose_b", transpose_b, "The same for the second");
}

Tensors MatMul::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  if (inputs.size() != 2 || inputs[0].shape().rank() < 3) fail("needs two inputs with a matrix or more per sample");
  return {ops::matmul(inputs[0], inputs[1], {options().transpose_a, options().transpose_b})};
}

void ScaleOptions::declare(Schema& schema) { schema.add("init", init, "The first value of each factor"); }

void Scale::on_build(const Shapes& inputs) {
  weight_ = add_parameter("weight", {inputs.front().channels()}, options().init).value;
}

Tensor Scale::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(x * weight_); }

void AttentionOptions::declare(Schema& schema) {
  schema.add("num_heads", num_heads, "Must divide the channels").required().at_least(1);
}

void Attention::on_build(const Shapes& inputs) {
  const int64_t channels = inputs.front().channels();
  if (channels % options().num_heads != 0)
    fail("num_heads = {} must divide the {} input channels", options().num_heads, channels);
  in_weight_ =
      add_random_parameter("in_proj_weight", {3 * channels, channels}, std::sqrt(1.5) / std::sqrt(channels)).value;
  in_bias_ = add_parameter("in_proj_bias", {3 * channels}, 0).value;
  out_weight_ = add_random_parameter("out_proj.weight", {channels, channels}, 1 / std::sqrt(channels)).value;
  out_bias_ = add_parameter("out_proj.bias", {channels}, 0).value;
}

Tensor Attention::on_forward(const Tensor& x, Frame& /*frame*/) {
  const Shape tokens{x.shape().batch(), x.shape().channels(), x.shape().positions()};
  const Tensor mixed = ops::self_attention(project(ops::reshape(x, tokens), in_weight_, in_bias_), options().num_heads);
  return ops::reshape(project(mixed, out_weight_, out_bias_), x.shape());
}

}  // namespace tarn
