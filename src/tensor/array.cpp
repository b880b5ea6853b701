#include "tarn/array.hpp"

#include <algorithm>

#include "tensor/elements.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

size_t size_of(DType dtype) {
  return with_element_type(dtype, [](auto zero) { return sizeof(zero); });
}

std::string_view name_of(DType dtype) {
  constexpr std::array kNames{"float32", "float64", "float16", "bfloat16", "int64", "int32", "int8", "uint8"};
  return kNames[static_cast<size_t>(dtype)];
}

bool is_floating(DType dtype) {
  return with_element_type(dtype, [](auto zero) { return !std::is_integral_v<decltype(zero)>; });
}

Array::Array(const Shape& shape, DType dtype)
    : shape_(shape), dtype_(dtype), bytes_(to_size(shape.elements()) * size_of(dtype)) {}

Array::Array(const Shape& shape, DType dtype, std::span<const std::byte> bytes) : shape_(shape), dtype_(dtype) {
  if (bytes.size() != to_size(shape.elements()) * size_of(dtype)) {
    fail("the shape {} needs {} values, got {}", shape.str(), shape.elements(), bytes.size() / size_of(dtype));
  }
  bytes_.assign(bytes.begin(), bytes.end());
}

Array Array::row(int64_t index) const {
  if (index < 0 || index >= shape_.batch()) fail("an array of {} has no row {}", shape_.str(), index);
  const size_t size = bytes_.size() / static_cast<size_t>(shape_.batch());
  return {shape_.sample(), dtype_, bytes().subspan(static_cast<size_t>(index) * size, size)};
}

void Array::set_row(int64_t index, const Array& row) {
  if (index < 0 || index >= shape_.batch() || row.shape_ != shape_.sample() || row.dtype_ != dtype_)
    fail("expected {} {} as row {} of {}, got {} {}", name_of(dtype_), shape_.sample().str(), index, shape_.batch(),
         name_of(row.dtype_), row.shape_.str());
  std::ranges::copy(row.bytes_, bytes_.begin() + index * std::ssize(row.bytes_));
}

Array Array::as(DType dtype) const {
  if (dtype == dtype_) return *this;
  Array result(shape_, dtype);
  with_element_type(dtype_, [&]<class From>(From) {
    with_element_type(dtype, [&]<class To>(To) {
      const auto* source = reinterpret_cast<const From*>(bytes_.data());
      std::transform(source, source + shape_.elements(), reinterpret_cast<To*>(result.bytes_.data()),
                     [](From value) { return round_to<To>(static_cast<double>(value)); });
    });
  });
  return result;
}

void Array::expect(DType dtype) const {
  if (dtype != dtype_) fail("expected an array of {}, got {}", name_of(dtype), name_of(dtype_));
}

}  // namespace tarn
