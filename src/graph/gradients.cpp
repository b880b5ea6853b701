// One gradient rule for each operation, written in operations. A rule runs in the forward pass, and holds only what
// its pullback needs.

#include "graph/gradients.hpp"

#include <numeric>
#include <utility>

#include "graph/shape_rules.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace ops {
namespace {

/// For a product of two factors and a bias. Each factor's gradient needs only the other factor.
template <class OfFirst, class OfSecond>
Pullback bilinear(const ForwardCall& call, OfFirst of_first, OfSecond of_second) {
  return [=, wanted = call.wanted, first = call.hold(call.inputs[0], call.wanted[1]),
          second = call.hold(call.inputs[1], call.wanted[0])](const Tensors& grads) {
    Tensors results(wanted.size());
    if (wanted[1]) results[1] = of_second(grads[0], *first);
    if (wanted.size() > 2 && wanted[2]) results[2] = channel_sums({grads[0]}).front();
    if (wanted[0]) results[0] = of_first(grads[0], *second);
    return results;
  };
}

Pullback no_rule(const Operation& operation) {
  return [name = name_of(operation)](const Tensors&) -> Tensors {
    fail("the operation {} has no gradient. Detach its input, or write on_backward.", name);
  };
}

/// The operation that reads a gradient and a mask, and gives the gradient of the first input.
Pullback through_mask(const Operation& backward, const ForwardCall& call, const Tensor& mask) {
  return [=, mask = call.hold(mask), shape = call.inputs[0].shape()](const Tensors& grads) {
    return Tensors{emit_one(backward, {grads[0], *mask}, shape)};
  };
}

Pullback rule(const op::Map& map, const ForwardCall& call) {
  return formula_pullback(map.program, map.shape, true, call);
}
Pullback rule(const op::Sum& sum, const ForwardCall& call) {
  return formula_pullback(sum.program, sum.shape, false, call);
}

Pullback rule(const op::Conv& of, const ForwardCall& call) {
  return bilinear(
      call,
      [=](const Tensor& grad, const Tensor& weight) { return conv_input_grad(grad, weight, of.window, of.groups); },
      [=](const Tensor& grad, const Tensor& x) { return conv_weight_grad(grad, x, of.window, of.groups); });
}

/// A transposed convolution.
Pullback rule(const op::ConvInputGrad& of, const ForwardCall& call) {
  return bilinear(
      call, [=](const Tensor& grad, const Tensor& weight) { return conv(grad, weight, {}, of.window, of.groups); },
      [=](const Tensor& grad, const Tensor& x) { return conv_weight_grad(x, grad, of.window, of.groups); });
}

/// Serves BatchMatMul too.
Pullback rule(const op::MatMul& product, const ForwardCall& call) {
  const auto [turns_a, turns_b] = product;
  return bilinear(
      call,
      [ta = turns_a, tb = turns_b](const Tensor& grad, const Tensor& b) {
        return ta ? matmul(b, grad, {tb, true}) : matmul(grad, b, {false, !tb});
      },
      [ta = turns_a, tb = turns_b](const Tensor& grad, const Tensor& a) {
        return tb ? matmul(grad, a, {true, ta}) : matmul(a, grad, {!ta, false});
      });
}

Pullback rule(const op::Pool& pool, const ForwardCall& call) {
  const Window& window = pool.window;
  if (call.outputs.size() > 1)
    return through_mask(op::PoolGrad{{op::PoolKind::Max, window}}, call, call.outputs[pool.kMask]);
  if (pool.kind == op::PoolKind::StochasticMean) return no_rule(pool);
  return [=, x = call.hold(call.inputs[pool.kX], pool.kind != op::PoolKind::Average)](const Tensors& grads) -> Tensors {
    if (pool.kind == op::PoolKind::Average) return {avg_pool_grad(grads[0], window, pool.divisor)};
    if (pool.kind == op::PoolKind::Max) return {max_pool_grad(grads[0], max_pool(*x, window).mask)};
    return {lp_pool_grad(grads[0], *x, lp_pool(*x, window, pool.norm), window, pool.norm)};
  };
}

Pullback rule(const op::PoolGrad& pool, const ForwardCall& /*call*/) {
  if (pool.kind != op::PoolKind::Average) return no_rule(pool);
  return [=](const Tensors& grads) { return Tensors{avg_pool(grads[0], pool.window, pool.divisor)}; };
}

Pullback rule(const op::Unpool& unpool, const ForwardCall& call) {
  return through_mask(op::UnpoolGrad{unpool.window}, call, call.inputs[unpool.kMask]);
}

Pullback rule(const op::BatchNorm& norm, const ForwardCall& call) {
  return [=, x = call.hold(call.inputs[norm.kX]), weight = call.hold(call.inputs[norm.kWeight]),
          mean = call.hold(call.outputs[norm.kMean]),
          variance = call.hold(call.outputs[norm.kVariance])](const Tensors& grads) -> Tensors {
    if (grads[1] || grads[2]) fail("batch_norm's mean and variance have no gradient. Use ops::moments.");
    const NormalizedGrads results = batch_norm_grad(grads[0], *x, *weight, *mean, *variance, norm.eps);
    return {results.input, results.weight, results.bias};
  };
}

Pullback rule(const op::LayerNorm& norm, const ForwardCall& call) {
  return [=, x = call.hold(call.inputs[norm.kX]), weight = call.hold(call.inputs[norm.kWeight])](const Tensors& grads) {
    return emit(op::LayerNormGrad{norm.eps}, {grads[0], *x, *weight},
                {{x->shape()}, {weight->shape()}, {weight->shape()}});
  };
}

Pullback rule(const op::Attention& attention, const ForwardCall& call) {
  return [=, x = call.hold(call.inputs[0])](const Tensors& grads) {
    return Tensors{emit_one(op::AttentionGrad{attention.heads}, {grads[0], *x}, x->shape())};
  };
}

Pullback rule(const op::Softmax& /*softmax*/, const ForwardCall& call) {
  return [y = call.hold(call.outputs[0])](const Tensors& grads) { return Tensors{softmax_grad(grads[0], *y)}; };
}

Pullback rule(const op::CrossEntropy& loss, const ForwardCall& call) {
  if (call.wanted.size() > loss.kClassWeights && call.wanted[loss.kClassWeights])
    fail("the class weights of cross_entropy cannot be learned");
  return [slopes = call.hold(call.outputs[loss.kSlopes])](const Tensors& grads) {
    return Tensors{map(*slopes * reshape(grads[0], slopes->shape().with(1, 1)))};
  };
}

Pullback rule(const op::Rearrange& rearrange, const ForwardCall& call) {
  return [walk = rearrange.walk, shape = call.inputs[0].shape()](const Tensors& grads) -> Tensors {
    const Shape& result = grads[0].shape();
    if (result.elements() == shape.elements()) return {emit_one(op::Rearrange{inverse_of(walk)}, grads, shape)};
    Axes repeated;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != result[axis]) repeated.push_back(axis);
    }
    return {sum(grads[0], repeated)};
  };
}

Pullback rule(const op::Reduce& reduce, const ForwardCall& call) {
  return [=, shape = call.inputs[0].shape(), x = call.hold(call.inputs[0], reduce.is_max),
          y = call.hold(call.outputs[0], reduce.is_max)](const Tensors& grads) -> Tensors {
    if (!reduce.is_max) return map_over(shape, {grads[0]});
    const Tensor wins = map(1 - (*x < *y));
    return {map(wins * map(grads[0] / emit_one(op::Reduce{reduce.span}, {wins}, y->shape())))};
  };
}

Pullback rule(const op::Resample& forward, const ForwardCall& call) {
  return [=, length = to_size(call.inputs[forward.kX].shape()[forward.axis])](const Tensors& grads) {
    const auto& [starts, sources, weights, origin] = *forward.terms;
    const auto turned =
        std::make_shared<op::AxisTerms>(op::AxisTerms{std::vector<int32_t>(length + 1), sources, weights});
    for (const int32_t source : sources) ++turned->starts[to_size(source) + 1];
    std::partial_sum(turned->starts.begin(), turned->starts.end(), turned->starts.begin());
    std::vector<int32_t> next = turned->starts;
    for (size_t entry = 0; entry + 1 < starts.size(); ++entry) {
      for (size_t term = to_size(starts[entry]); term < to_size(starts[entry + 1]); ++term) {
        const size_t place = to_size(next[to_size(sources[term])]++);
        turned->sources[place] = static_cast<int32_t>(entry);
        turned->weights[place] = weights[term];
      }
    }
    return Tensors{resample(grads[0], forward.axis, turned)};
  };
}

Pullback rule(const op::Lookup& lookup, const ForwardCall& call) {
  return [indices = call.hold(call.inputs[lookup.kIndices]),
          shape = call.inputs[lookup.kTable].shape()](const Tensors& grads) {
    return Tensors{emit_one(op::LookupGrad{}, {grads[0], *indices}, shape)};
  };
}

Pullback rule(const op::Concat& /*concat*/, const ForwardCall& call) {
  std::vector<int64_t> widths;
  for (const Tensor& part : call.inputs) widths.push_back(part.shape().channels());
  return [=](const Tensors& grads) {
    Tensors parts;
    for (int64_t first = 0; const int64_t width : widths) {
      parts.push_back(slice_channels(grads[0], std::exchange(first, first + width), width));
    }
    return parts;
  };
}

Pullback rule(const op::Slice& slice, const ForwardCall& call) {
  return [before = slice.first, shape = call.inputs[0].shape()](const Tensors& grads) {
    const int64_t after = shape.channels() - before - grads[0].shape().channels();
    Tensors parts = grads;
    if (before > 0) parts.insert(parts.begin(), zeros(shape.with(1, before), grads[0].device()));
    if (after > 0) parts.push_back(zeros(shape.with(1, after), grads[0].device()));
    return Tensors{concat(parts)};
  };
}

}  // namespace
}  // namespace ops

Pullback pullback_of(const Operation& operation, const ForwardCall& call) {
  return std::visit(
      [&](const auto& typed) {
        if constexpr (requires { ops::rule(typed, call); }) {
          return ops::rule(typed, call);
        } else {
          return ops::no_rule(operation);
        }
      },
      operation);
}

}  // namespace tarn
