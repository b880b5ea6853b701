#pragma once

#include <type_traits>

#include "tarn/ops.hpp"

/// Pooling without a network, on tensors or on the caller's own memory.
///
/// The views of one call share a layout. A function writes its result into `out` if that is given, and otherwise into
/// new memory of the same layout. Forward max, average and Lp pooling also take 16-bit floats and 8-bit integers.
namespace tarn {

/// The order of the axes in memory, slowest first.
enum class MemoryLayout : uint8_t {
  /// `[N, C, H, W]`
  ChannelsFirst,
  /// `[N, H, W, C]`
  ChannelsLast,
  /// `[C, H, W, N]`
  BatchLast,
};

/// Dense values in one of the layouts. Whatever the layout, the shape is `{batch, channels, ...}`.
class TensorView {
 public:
  /// No view; tests false.
  TensorView() = default;
  /// A tensor of any device, which is channels last.
  TensorView(const Tensor& tensor);  // NOLINT(google-explicit-constructor)
  /// The caller's memory, which must outlive the view. Needs the cpu device.
  TensorView(const Device& device, void* data, const Shape& shape, MemoryLayout layout, DType dtype);
  /// The same, but never written.
  TensorView(const Device& device, const void* data, const Shape& shape, MemoryLayout layout, DType dtype);
  template <class T>
  TensorView(const Device& device, T* data, const Shape& shape, MemoryLayout layout)
      : TensorView(device, data, shape, layout, dtype_of<std::remove_const_t<T>>()) {}

  explicit operator bool() const { return static_cast<bool>(tensor_); }
  const Shape& shape() const { return shape_; }
  MemoryLayout layout() const { return layout_; }
  DType dtype() const { return tensor_.dtype(); }
  bool is_writable() const { return writable_; }

  /// The same memory as a tensor. Pooling treats batch and channels alike, so channels first is `N * C` samples of
  /// one channel, and batch last is `C` samples of `N` channels.
  const Tensor& tensor() const { return tensor_; }
  /// A view with this layout, batch and channels of a tensor that was pooled or unpooled from `tensor()`.
  TensorView like_this(const Tensor& tensor) const;
  /// A copy of the values, channels first.
  Array read() const;

 private:
  Tensor tensor_;
  Shape shape_;
  MemoryLayout layout_ = MemoryLayout::ChannelsLast;
  bool writable_ = true;
};

/// Pooled values, and the mask that gradients and unpooling take.
struct PooledView {
  TensorView values;
  TensorView mask;
};

/// The shape that pooling gives an input of this shape.
Shape pooled_shape(const Shape& input, const WindowOptions& window);

TensorView max_pool(const TensorView& x, const WindowOptions& window, const TensorView& out = {});
PooledView max_pool_with_mask(const TensorView& x, const WindowOptions& window, const TensorView& out = {});
/// Serves stochastic pooling too.
TensorView max_pool_grad(const TensorView& grad, const TensorView& mask, const TensorView& out = {});

TensorView avg_pool(const TensorView& x, const WindowOptions& window, ops::Divisor divisor = {},
                    const TensorView& out = {});
TensorView avg_pool_grad(const TensorView& grad, const Shape& input, const WindowOptions& window,
                         ops::Divisor divisor = {}, const TensorView& out = {});

TensorView lp_pool(const TensorView& x, const WindowOptions& window, double norm, const TensorView& out = {});
/// `y` is what `lp_pool` gave for `x`.
TensorView lp_pool_grad(const TensorView& grad, const TensorView& x, const TensorView& y, const WindowOptions& window,
                        double norm, const TensorView& out = {});

/// `uniform` holds a number in [0, 1) for each output.
PooledView stochastic_pool(const TensorView& x, const WindowOptions& window, const TensorView& uniform,
                           const TensorView& out = {});
TensorView stochastic_pool_mean(const TensorView& x, const WindowOptions& window, const TensorView& out = {});

TensorView max_unpool(const TensorView& x, const TensorView& mask, const TensorView& out = {});
TensorView max_unpool_grad(const TensorView& grad, const TensorView& mask, const TensorView& out = {});

/// How an index names a position of the uncropped input.
enum class IndexConvention : uint8_t {
  /// Row-major within the position's own plane.
  PyTorch,
  /// Row-major within the whole channels-first tensor: `storage_order = 0`.
  Onnx,
  /// The same, but column-major within each plane: `storage_order = 1`.
  OnnxColumnMajor,
};

/// The winners of a mask as int64 indices, or -1 for a window that has none.
Array mask_indices(const TensorView& mask, IndexConvention convention = IndexConvention::PyTorch);

/// The mask of `window` with the given winners, in the layout and on the device of the `pooled` values that go with it.
/// Throws if an index is neither -1 nor a position of its own window.
TensorView mask_from_indices(const TensorView& pooled, const Array& indices, const Window& window,
                             IndexConvention convention = IndexConvention::PyTorch);

}  // namespace tarn
