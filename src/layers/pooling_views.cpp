// Views in the three layouts, and the conversion between masks and indices.

#include <algorithm>
#include <optional>

#include "graph/operation.hpp"
#include "layers/pooling_views.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// `[A, B, ...]` as `[B, A, ...]`.
Array swap_leading_axes(const Array& source) {
  const Shape& shape = source.shape();
  Array result(stored_shape(shape, MemoryLayout::BatchLast), source.dtype());
  const size_t plane = to_size(shape.positions()) * size_of(source.dtype());
  for (int64_t i = 0; i < shape.batch() * shape.channels(); ++i) {
    const int64_t swapped = i % shape.channels() * shape.batch() + i / shape.channels();
    std::ranges::copy(source.bytes().subspan(to_size(i) * plane, plane),
                      result.bytes().subspan(to_size(swapped) * plane).begin());
  }
  return result;
}

/// Numbers the positions of a window's input by a convention.
class Numbering {
 public:
  Numbering(const Window& window, IndexConvention convention) : window_(window), convention_(convention) {}

  /// The index of the position under a tap of the window of a channels-first output element.
  int64_t index_of(int64_t element, int64_t tap) const {
    const int64_t position = window_.input_position(element % window_.output_positions(), tap);
    if (convention_ != IndexConvention::OnnxColumnMajor) return plane_start(element) + position;
    const auto& [depth, height, width] = window_.axes;
    const int64_t row = position / width.input;
    return plane_start(element) + (position % width.input * height.input + row % height.input) * depth.input +
           row / height.input;
  }

  /// The inverse; nothing if the index is not in that element's window.
  std::optional<int64_t> tap_of(int64_t element, int64_t index) const {
    if (index < plane_start(element) || index - plane_start(element) >= window_.input_positions()) return std::nullopt;
    const int64_t position = index - plane_start(element);
    int64_t tap = 0;
    int64_t inputs_before = 1;
    int64_t outputs_after = window_.output_positions();
    for (const WindowAxis& axis : window_.axes) {
      const int64_t inputs_after = window_.input_positions() / inputs_before / axis.input;
      const int64_t pitch = convention_ == IndexConvention::OnnxColumnMajor ? inputs_before : inputs_after;
      outputs_after /= axis.output;
      const Reach reach = axis.reach(element / outputs_after % axis.output);
      const int64_t distance = position / pitch % axis.input - reach.first;
      if (distance < 0 || distance % axis.dilation != 0 || distance / axis.dilation >= reach.count) return std::nullopt;
      tap = tap * axis.kernel + reach.first_tap + distance / axis.dilation;
      inputs_before *= axis.input;
    }
    return tap;
  }

 private:
  int64_t plane_start(int64_t element) const {
    return convention_ == IndexConvention::PyTorch ? 0
                                                   : element / window_.output_positions() * window_.input_positions();
  }

  const Window& window_;
  IndexConvention convention_;
};

/// `shape` with another batch and channels. It never passes through a larger shape, which might be past the limit.
Shape with_leading_axes(const Shape& shape, int64_t batch, int64_t channels) {
  if (shape.rank() < 3) fail("expected a batch, channels and 1 to 3 spatial axes, got the shape {}", shape.str());
  return shape.with(1, 1).with(0, batch).with(1, channels);
}

}  // namespace

Shape stored_shape(const Shape& shape, MemoryLayout layout) {
  if (layout == MemoryLayout::ChannelsLast) return shape;
  return layout == MemoryLayout::BatchLast ? with_leading_axes(shape, shape.channels(), shape.batch())
                                           : with_leading_axes(shape, shape.batch() * shape.channels(), 1);
}

const Window& window_of_mask(const TensorView& mask) {
  if (mask.tensor().window() == nullptr) fail("expected the mask of a pooling");
  return *mask.tensor().window();
}

TensorView::TensorView(const Tensor& tensor) : tensor_(tensor), shape_(tensor.shape()) {}

TensorView::TensorView(const Device& device, void* data, const Shape& shape, MemoryLayout layout, DType dtype)
    : tensor_(Tensor::wrap(device, data, stored_shape(shape, layout), dtype)), shape_(shape), layout_(layout) {}

TensorView::TensorView(const Device& device, const void* data, const Shape& shape, MemoryLayout layout, DType dtype)
    : TensorView(device, const_cast<void*>(data), shape, layout, dtype) {
  writable_ = false;
}

TensorView TensorView::like_this(const Tensor& tensor) const {
  TensorView view(tensor);
  view.shape_ = with_leading_axes(tensor.shape(), shape_.batch(), shape_.channels());
  view.layout_ = layout_;
  if (stored_shape(view.shape_, layout_) != tensor.shape()) {
    fail("a tensor of shape {} does not go with one of shape {}", tensor.shape().str(), tensor_.shape().str());
  }
  return view;
}

Array TensorView::read() const {
  const Array stored = tensor_.read();
  return layout_ == MemoryLayout::BatchLast ? swap_leading_axes(stored) : Array(shape_, dtype(), stored.bytes());
}

Array mask_indices(const TensorView& mask, IndexConvention convention) {
  const Numbering numbering(window_of_mask(mask), convention);
  std::vector<int64_t> indices = mask.read().to_vector<int64_t>();
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    int64_t& entry = indices[to_size(i)];
    entry = entry == op::no_winner(mask.dtype()) ? -1 : numbering.index_of(i, entry);
  }
  return {mask.shape(), indices};
}

TensorView mask_from_indices(const TensorView& pooled, const Array& indices, const Window& window,
                             IndexConvention convention) {
  const Shape shape = window.output_shape(pooled.shape().batch(), pooled.shape().channels());
  if (pooled.shape() != shape || indices.shape() != shape) {
    fail("the pooled values and the indices must have the shape {}, got {} and {}", shape.str(), pooled.shape().str(),
         indices.shape().str());
  }
  if (is_floating(indices.dtype())) fail("the indices must be integers, got {}", name_of(indices.dtype()));
  const Numbering numbering(window, convention);
  const DType dtype = op::mask_type(window);
  std::vector<int64_t> taps = indices.to_vector<int64_t>();
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    int64_t& entry = taps[to_size(i)];
    const std::optional<int64_t> tap = entry == -1 ? op::no_winner(dtype) : numbering.tap_of(i, entry);
    if (!tap) fail("the index {} at element {} is no position of that element's window", entry, i);
    entry = *tap;
  }
  const Array stored = pooled.layout() == MemoryLayout::BatchLast ? swap_leading_axes({shape, taps})
                                                                  : Array(pooled.tensor().shape(), taps);
  const Tensor mask(pooled.tensor().device(), stored.as(dtype));
  return pooled.like_this(mask.as_mask_of(std::make_shared<Window>(window)));
}

}  // namespace tarn
