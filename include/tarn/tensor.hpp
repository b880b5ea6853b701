#pragma once

#include <iosfwd>
#include <memory>
#include <span>
#include <vector>

#include "tarn/array.hpp"
#include "tarn/device.hpp"
#include "tarn/shape.hpp"

namespace tarn {

struct Address;
struct Storage;
struct Window;

/// A handle to values on a device; copies share them.
///
/// Shapes, and the values given to `write` or returned by `read`, are channels first. In memory axis 1 comes last.
/// While a step is being recorded, operations return symbolic tensors, which have a shape but throw if read.
class Tensor {
 public:
  /// No tensor; tests false.
  Tensor() = default;
  /// A copy of `values` on `device`.
  Tensor(const Device& device, const Array& values);
  Tensor(const Shape& shape, DType dtype, std::shared_ptr<Storage> storage);

  /// A tensor whose values are not set.
  static Tensor empty(const Device& device, const Shape& shape, DType dtype = DType::Float32);
  /// A tensor with `value` in every element.
  static Tensor full(const Device& device, const Shape& shape, double value, DType dtype = DType::Float32);
  /// A tensor over the caller's channels-last memory, which must outlive it. Needs the cpu device.
  static Tensor wrap(const Device& device, void* channels_last, const Shape& shape, DType dtype = DType::Float32);

  explicit operator bool() const { return storage_ != nullptr; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  const Device& device() const;
  /// The memory that the values take on the device.
  size_t bytes() const;
  bool is_symbolic() const;

  /// Copies the values to the host, in the tensor's own element type or in `dtype`.
  Array read() const { return read(dtype_); }
  Array read(DType dtype) const;
  template <class T = float>
  std::vector<T> to_vector() const {
    return read(dtype_of<T>()).template to_vector<T>();
  }
  /// The value of a tensor with one element.
  double item() const;

  /// Replaces the values with those of an array of the same shape and any element type.
  void write(const Array& values) const;
  /// Replaces the values. Allocates nothing if the type is the tensor's and the rank is at most 2.
  template <class T>
  void write(std::span<const T> values) const {
    write(dtype_of<T>(), std::as_bytes(values));
  }
  template <class T>
  void write(const std::vector<T>& values) const {
    write(std::span<const T>(values));
  }
  /// Replaces the values with those of a tensor of the same device, type and shape, without waiting for the device.
  void copy_from(const Tensor& source) const;

  /// A view of `count` samples from `first` on.
  Tensor rows(int64_t first, int64_t count) const;

  /// For a pooling mask, the window that made it; otherwise null.
  const Window* window() const { return window_.get(); }
  /// This tensor, marked as a mask of `window`.
  Tensor as_mask_of(std::shared_ptr<const Window> window) const;

  /// What tells this handle from others on a tape; 0 for none.
  uint64_t mark() const { return mark_; }
  Tensor marked(uint64_t mark) const;

  /// Whether both handles name the same values.
  bool is(const Tensor& other) const;
  /// Where the values lie, for backends. Throws if the tensor is symbolic.
  Address address() const;
  const Storage& storage() const;

 private:
  void write(DType dtype, std::span<const std::byte> bytes) const;

  Shape shape_;
  DType dtype_ = DType::Float32;
  std::shared_ptr<Storage> storage_;
  size_t offset_ = 0;
  uint64_t mark_ = 0;
  std::shared_ptr<const Window> window_;
};

using Tensors = std::vector<Tensor>;

/// A scalar prints as its value, and any other tensor as nested lists, in which long axes lose their middle.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tarn
