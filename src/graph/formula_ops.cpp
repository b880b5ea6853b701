// Formulas and reductions.

#include <algorithm>

#include "graph/shape_rules.hpp"
#include "graph/tape.hpp"
#include "tensor/numbers.hpp"

namespace tarn::ops {
namespace {

/// The shape that all tensors broadcast to.
Shape common_shape(const Tensors& tensors) {
  if (tensors.empty()) fail("a formula needs at least one tensor");
  Shape shape = std::ranges::max_element(tensors, {}, [](const Tensor& each) { return each.shape().rank(); })->shape();
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype() != DType::Int32) expect("a tensor in a formula", tensor, tensor.shape());
    const Shape& own = tensor.shape();
    for (int axis = 0; axis < shape.rank() && own.rank() == shape.rank(); ++axis) {
      if (shape[axis] == 1) shape = shape.with(axis, own[axis]);
    }
  }
  return shape;
}

/// Kernels spread a few kinds of operand themselves. Any other is brought to the nearest of those.
Tensor spreadable(const Tensor& input, const Shape& shape) {
  const Shape& own = input.shape();
  if (simple_broadcast(own, shape)) return input;
  const bool same_rank = own.rank() == shape.rank();
  if (own.elements() == 1 && (same_rank || own.rank() == 1)) return reshape(input, {});
  const auto fits = [](int64_t size, int64_t whole) { return size == 1 || size == whole; };
  if (!std::ranges::equal(own, shape, fits)) fail("the shapes {} and {} do not match", shape.str(), own.str());
  if (own.elements() == own.channels()) return reshape(input, {own.channels()});
  if (own.positions() == 1) return expand(input, own.with(0, shape.batch()).with(1, shape.channels()));
  return expand(input, shape.with(1, own.channels()));
}

CompiledFormulas compile_on_floats(const std::vector<Expr>& formulas) {
  CompiledFormulas compiled = compile_formulas(formulas, true);
  for (Tensor& input : compiled.inputs) input = input.dtype() == DType::Int32 ? cast(input, DType::Float32) : input;
  return compiled;
}

struct Formulas {
  Formulas(const std::vector<Expr>& formulas, const std::optional<Shape>& domain) {
    auto compiled = compile_on_floats(formulas);
    program = std::move(compiled.program);
    shape = domain ? *domain : common_shape(compiled.inputs);
    for (const Tensor& input : compiled.inputs) inputs.push_back(spreadable(input, shape));
  }

  Tensors map() const {
    return emit(op::Map{program, shape}, inputs, std::vector<GraphValue>(program.results.size(), {shape}));
  }

  Tensors sum(bool per_channel) const {
    if (per_channel && shape.rank() < 2)
      fail("a sum per channel needs a batch and channels, got the shape {}", shape.str());
    const GraphValue result{per_channel ? Shape{shape.channels()} : Shape()};
    return emit(op::Sum{program, shape, per_channel}, inputs, std::vector(program.results.size(), result));
  }

  Program program;
  Shape shape;
  Tensors inputs;
};

/// One pass for each run of reduced axes in memory.
Tensor reduce(const Expr& formula, const Axes& axes, bool is_max) {
  Tensor x = cast(as_tensor(formula), DType::Float32);
  std::vector<bool> reduced(to_size(x.shape().rank()));
  for (const int axis : axes) reduced[to_size(axis_of(x.shape(), axis))] = true;
  Span span;
  Shape result = x.shape();
  const auto finish_run = [&] {
    span.outer = result.elements() / span.inner;
    if (span.length > 1) x = emit_one(op::Reduce{span, is_max}, {x}, result);
    span.length = 1;
  };
  for (const int axis : axes_in_memory(result)) {
    if (result[axis] == 1) continue;
    if (!reduced[to_size(axis)]) {
      finish_run();
      continue;
    }
    span = {1, span.length * result[axis], step_along(result, axis)};
    result = result.with(axis, 1);
  }
  finish_run();
  return x;
}

double elements_of(const Expr& formula) {
  return static_cast<double>(common_shape(compile_formulas({&formula, 1}).inputs).elements());
}

}  // namespace

Axes cell_axes(const Tensor& x) {
  Axes axes;
  for (int axis = 2; axis < x.shape().rank(); ++axis) axes.push_back(axis);
  return axes;
}

std::optional<Tensor> named_tensor(const Expr& formula) {
  const auto [program, inputs] = compile_formulas({&formula, 1});
  return program.code.size() == 1 && !inputs.empty() ? std::optional(inputs.front()) : std::nullopt;
}

Tensor as_tensor(const Expr& formula) {
  const std::optional<Tensor> named = named_tensor(formula);
  return named ? *named : map(formula);
}

Tensor detach(const Tensor& x) { return x.marked(Tape::kDetached); }

Tensor map(const Expr& formula) { return map_all({formula}).front(); }
Tensors map_all(const std::vector<Expr>& formulas) { return Formulas(formulas, {}).map(); }
Tensors map_over(const Shape& shape, const std::vector<Expr>& formulas) { return Formulas(formulas, shape).map(); }

void assign(const std::vector<Assignment>& assignments) {
  if (assignments.empty()) return;
  Tensors targets;
  std::vector<Expr> formulas;
  for (const auto& [target, value] : assignments) {
    if (target.is_symbolic()) fail("cannot assign to a recorded tensor; only tensors made outside the step change");
    targets.push_back(target);
    formulas.push_back(value);
  }
  auto [program, inputs] = compile_on_floats(formulas);
  Tensors all = inputs;
  all.push_back(targets.front());
  const Shape shape = common_shape(all);
  for (const Tensor& target : targets) expect("the target of an assignment", target, shape);
  for (Tensor& input : inputs) input = spreadable(input, shape);
  Tape::note_write(inputs, targets);
  emit_into(op::Map{std::move(program), shape}, inputs, targets);
}

Tensor sum(const Expr& formula) { return Formulas({formula}, {}).sum(false).front(); }
Tensors channel_sums(const std::vector<Expr>& formulas) { return Formulas(formulas, {}).sum(true); }

Tensors sum_over(const Shape& shape, const std::vector<Expr>& formulas, bool per_channel) {
  return Formulas(formulas, shape).sum(per_channel);
}

Tensor sum(const Expr& formula, const Axes& axes) { return reduce(formula, axes, false); }
Tensor max(const Expr& formula, const Axes& axes) { return reduce(formula, axes, true); }
Tensor min(const Expr& formula, const Axes& axes) { return -max(-formula, axes); }
Tensor mean(const Expr& formula) { return map(sum(formula) / elements_of(formula)); }

Tensor mean(const Expr& formula, const Axes& axes) {
  const Tensor sums = sum(formula, axes);
  return map(sums / (elements_of(formula) / elements_of(sums)));
}

// A second pass, since the mean of the squares cancels when the mean is large. The variance is smallest around the
// mean, so it has no gradient through it.
Moments moments(const Tensor& x, const Axes& axes) {
  const Tensor center = mean(x, axes);
  const Expr offset = x - detach(center);
  return {center, mean(offset * offset, axes)};
}

}  // namespace tarn::ops

tarn::Expr::operator Tensor() const { return ops::map(*this); }
