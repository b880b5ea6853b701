// The free pooling functions. They check the shapes that the caller sees, then work on the stored ones.

#include <algorithm>

#include "graph/shape_rules.hpp"
#include "layers/pooling_views.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

using op::PoolKind;

/// One operation on views that share the layout, batch and channels of the first.
class Invocation {
 public:
  Invocation(TensorView first, const Window& window) : first_(std::move(first)), window_(window) {}

  Shape input_shape() const { return window_.input_shape(first_.shape().batch(), first_.shape().channels()); }
  Shape output_shape() const { return window_.output_shape(first_.shape().batch(), first_.shape().channels()); }

  void add(std::string_view role, const TensorView& view, const Shape& shape, DType dtype = DType::Float32) {
    expect(role, view, shape, dtype);
    inputs_.push_back(view.tensor());
  }

  /// The result has the type of the first input.
  PooledView run(Operation operation, const Shape& shape, const TensorView& out, bool with_mask = false) const {
    std::vector<GraphValue> results{{stored_shape(shape, first_.layout()), first_.dtype()}};
    if (with_mask) results.push_back({results.front().shape, op::mask_type(window_)});
    Tensors outputs;
    if (out) {
      expect("the output", out, shape, first_.dtype());
      if (!out.is_writable()) fail("the output is a view of constant memory");
      if (std::ranges::any_of(inputs_, [&](const Tensor& input) { return input.is(out.tensor()); })) {
        fail("the output shares memory with an input");
      }
      outputs.push_back(out.tensor());
      if (with_mask) outputs.push_back(Tensor::empty(out.tensor().device(), results[1].shape, results[1].dtype));
      emit_into(std::move(operation), inputs_, outputs);
    } else {
      outputs = emit(operation, inputs_, results);
    }
    return {first_.like_this(outputs[0]),
            with_mask ? first_.like_this(outputs[1].as_mask_of(std::make_shared<Window>(window_))) : TensorView()};
  }

 private:
  void expect(std::string_view role, const TensorView& view, const Shape& shape, DType dtype) const {
    if (!view) fail("{} is missing", role);
    if (view.shape() != shape || view.dtype() != dtype) {
      fail("{} must be {} {}, got {} {}", role, name_of(dtype), shape.str(), name_of(view.dtype()), view.shape().str());
    }
    if (view.layout() != first_.layout()) fail("{} has another layout than the first argument", role);
  }

  TensorView first_;
  Window window_;
  Tensors inputs_;
};

PooledView forward(const op::Pooling& pooling, const TensorView& x, const TensorView& out, bool with_mask = false) {
  const bool stays_narrow = pooling.kind != PoolKind::StochasticMean && size_of(x.dtype()) <= 2;
  Invocation call(x, pooling.window);
  call.add("the input", x, x.shape(), stays_narrow ? x.dtype() : DType::Float32);
  return call.run(op::Pool{pooling}, call.output_shape(), out, with_mask);
}

/// For the operations that go from pooled values and their mask to the shape of the input.
TensorView spread(Operation operation, std::string_view role, const TensorView& values, const TensorView& mask,
                  const TensorView& out) {
  Invocation call(values, window_of_mask(mask));
  call.add(role, values, mask.shape());
  call.add("the mask", mask, call.output_shape(), op::mask_type(window_of_mask(mask)));
  return call.run(std::move(operation), call.input_shape(), out).values;
}

}  // namespace

Shape pooled_shape(const Shape& input, const WindowOptions& window) {
  return pooling_window(window, input).output_shape(input.batch(), input.channels());
}

TensorView max_pool(const TensorView& x, const WindowOptions& window, const TensorView& out) {
  return forward({PoolKind::Max, pooling_window(window, x.shape())}, x, out).values;
}

PooledView max_pool_with_mask(const TensorView& x, const WindowOptions& window, const TensorView& out) {
  return forward({PoolKind::Max, pooling_window(window, x.shape())}, x, out, true);
}

TensorView max_pool_grad(const TensorView& grad, const TensorView& mask, const TensorView& out) {
  return spread(op::PoolGrad{{PoolKind::Max, window_of_mask(mask)}}, "the gradient", grad, mask, out);
}

TensorView avg_pool(const TensorView& x, const WindowOptions& window, ops::Divisor divisor, const TensorView& out) {
  return forward(ops::average_pooling(pooling_window(window, x.shape()), divisor), x, out).values;
}

TensorView avg_pool_grad(const TensorView& grad, const Shape& input, const WindowOptions& window, ops::Divisor divisor,
                         const TensorView& out) {
  const op::Pooling pooling = ops::average_pooling(pooling_window(window, input), divisor);
  Invocation call(grad, pooling.window);
  call.add("the gradient", grad, pooled_shape(input, window));
  return call.run(op::PoolGrad{pooling}, input, out).values;
}

TensorView lp_pool(const TensorView& x, const WindowOptions& window, double norm, const TensorView& out) {
  return forward(ops::lp_pooling(pooling_window(window, x.shape()), norm), x, out).values;
}

TensorView lp_pool_grad(const TensorView& grad, const TensorView& x, const TensorView& y, const WindowOptions& window,
                        double norm, const TensorView& out) {
  const op::Pooling pooling = ops::lp_pooling(pooling_window(window, x.shape()), norm);
  Invocation call(grad, pooling.window);
  call.add("the gradient", grad, pooled_shape(x.shape(), window));
  call.add("the input", x, x.shape());
  call.add("the pooled tensor", y, grad.shape());
  return call.run(op::PoolGrad{pooling}, x.shape(), out).values;
}

PooledView stochastic_pool(const TensorView& x, const WindowOptions& window, const TensorView& uniform,
                           const TensorView& out) {
  const op::Pooling pooling{PoolKind::Stochastic, pooling_window(window, x.shape())};
  Invocation call(x, pooling.window);
  call.add("the input", x, x.shape());
  call.add("the random numbers", uniform, call.output_shape());
  return call.run(op::Pool{pooling}, call.output_shape(), out, true);
}

TensorView stochastic_pool_mean(const TensorView& x, const WindowOptions& window, const TensorView& out) {
  return forward({PoolKind::StochasticMean, pooling_window(window, x.shape())}, x, out).values;
}

TensorView max_unpool(const TensorView& x, const TensorView& mask, const TensorView& out) {
  return spread(op::Unpool{window_of_mask(mask)}, "the input", x, mask, out);
}

TensorView max_unpool_grad(const TensorView& grad, const TensorView& mask, const TensorView& out) {
  const Window& window = window_of_mask(mask);
  Invocation call(grad, window);
  call.add("the gradient", grad, window.input_shape(mask.shape().batch(), mask.shape().channels()));
  call.add("the mask", mask, call.output_shape(), op::mask_type(window));
  return call.run(op::UnpoolGrad{window}, mask.shape(), out).values;
}

}  // namespace tarn
