#include "graph/composite_ops.hpp"

#include "graph/shape_rules.hpp"

namespace tarn::ops {

Tensor standardize(const Tensor& x, const Moments& moments, double eps, const Tensor& weight, const Tensor& bias) {
  const Expr y = (x - moments.mean) * map(1 / sqrt(moments.variance + eps));
  return map(weight ? y * weight + bias : y);
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  expect_channels("the input", x);
  if (!weight || x.shape().channels() > op::LayerNorm::kMostChannels || !takes_composites(x.device()))
    return standardize(x, moments(x, {1}), eps, weight, bias);
  expect("the weight", weight, {x.shape().channels()});
  expect("the bias", bias, weight.shape());
  return emit_one(op::LayerNorm{eps}, {x, weight, bias}, x.shape());
}

Tensor self_attention(const Tensor& x, int64_t heads) {
  const Shape result = x.shape().with(1, x.shape().channels() / 3);
  if (takes_composites(x.device())) return emit_one(op::Attention{heads}, {x}, result);
  const Shape by_head{result[0] * heads, result[1] / heads, result[2]};
  const auto part = [&](int64_t index) { return reshape(slice_channels(x, index * result[1], result[1]), by_head); };
  const Tensor queries = map(part(0) / std::sqrt(by_head[1]));
  const Tensor shares = softmax(matmul(part(1), queries, {.a = true}));
  return reshape(matmul(part(2), shares), result);
}

}  // namespace tarn::ops
