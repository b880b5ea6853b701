#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tarn/shape.hpp"

namespace tarn {

/// An element type. Training is Float32 throughout.
enum class DType : uint8_t { Float32, Float64, Float16, BFloat16, Int64, Int32, Int8, UInt8 };

/// The bytes in one element.
size_t size_of(DType dtype);
/// For example "float32".
std::string_view name_of(DType dtype);
/// Whether `dtype` is one of the four floating-point types.
bool is_floating(DType dtype);

/// The element type that stands for `T`.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::Float64;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DType::Int64;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::Int32;
  } else if constexpr (std::is_same_v<T, int8_t>) {
    return DType::Int8;
  } else {
    static_assert(std::is_same_v<T, uint8_t>, "not an element type");
    return DType::UInt8;
  }
}

/// Values in host memory, in row-major order: what files hold, and what goes into and out of a Tensor.
class Array {
 public:
  Array() : Array(Shape{0}, DType::Float32) {}
  /// An array of zeros.
  Array(const Shape& shape, DType dtype);
  /// A copy of `bytes`, which must hold exactly the elements of `shape`.
  Array(const Shape& shape, DType dtype, std::span<const std::byte> bytes);
  template <class T>
  Array(const Shape& shape, const std::vector<T>& values)
      : Array(shape, dtype_of<T>(), std::as_bytes(std::span(values))) {}

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  /// The elements in place. Throws unless `T` is the element type.
  template <class T>
  std::span<const T> values() const& {
    expect(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <class T>
  std::span<T> values() & {
    expect(dtype_of<T>());
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <class T>
  void values() const&& = delete;

  /// A copy of one entry of the first axis, without that axis.
  Array row(int64_t index) const;
  /// The reverse. Throws unless the shape and the type fit.
  void set_row(int64_t index, const Array& row);
  /// A copy in another element type. Integers round to nearest even and saturate.
  Array as(DType dtype) const;

  /// A copy of the elements, converted to `T`.
  template <class T = float>
  std::vector<T> to_vector() const {
    const Array converted = as(dtype_of<T>());
    return {converted.values<T>().begin(), converted.values<T>().end()};
  }

  bool operator==(const Array&) const = default;

 private:
  void expect(DType dtype) const;

  Shape shape_;
  DType dtype_;
  std::vector<std::byte> bytes_;
};

}  // namespace tarn
