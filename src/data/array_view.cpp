#include "data/array_view.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "tarn/data.hpp"
#include "tensor/elements.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using Kind = NumberType::Kind;

/// Calls `function` with a zero of the C++ type that `type` stands for.
template <class Function>
auto with_number_type(const NumberType& type, Function&& function) {
  const auto by_size = [&](auto one, auto two, auto four, auto eight) {
    if (type.size <= 2) return type.size == 1 ? function(one) : function(two);
    return type.size == 4 ? function(four) : function(eight);
  };
  switch (type.kind) {
    case Kind::BFloat: return function(Eigen::bfloat16{0.0F});
    case Kind::Float: return by_size(float{}, Eigen::half{0.0F}, float{}, double{});
    case Kind::Signed: return by_size(int8_t{}, int16_t{}, int32_t{}, int64_t{});
    default: return by_size(uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{});
  }
}

/// Files do not promise alignment.
template <class T>
T load(const std::byte* at, bool big_endian) {
  std::array<std::byte, sizeof(T)> bytes{};
  std::memcpy(bytes.data(), at, sizeof(T));
  if (big_endian) std::ranges::reverse(bytes);
  return std::bit_cast<T>(bytes);
}

std::vector<int64_t> sizes_above_one(const Shape& shape) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  std::erase(sizes, 1);
  return sizes;
}

}  // namespace

NumberType number_type(DType dtype) {
  if (dtype == DType::BFloat16) return {Kind::BFloat, 2};
  if (dtype == DType::UInt8) return kByteType;
  return {is_floating(dtype) ? Kind::Float : Kind::Signed, size_of(dtype)};
}

ArrayView::ArrayView(std::shared_ptr<const void> owner, std::span<const std::byte> values, NumberType type,
                     const std::vector<int64_t>& sizes, bool fortran_order)
    : owner_(std::move(owner)), values_(values.data()), type_(type) {
  if (sizes.empty()) fail("holds one number, not an array");
  shape_ = Shape(std::span(sizes).subspan(1));
  axes_.resize(sizes.size());
  auto stride = static_cast<int64_t>(type.size);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t axis = fortran_order ? i : sizes.size() - 1 - i;
    axes_[axis] = {sizes[axis], stride};
    stride *= sizes[axis];
  }
  rows_ = sizes.front();
  row_stride_ = axes_.front().stride;
  axes_.erase(axes_.begin());
}

ArrayView::ArrayView(Array array) {
  const auto owned = std::make_shared<const Array>(std::move(array));
  *this = ArrayView(owned, owned->bytes(), number_type(owned->dtype()), {owned->shape().begin(), owned->shape().end()});
}

ArrayView::ArrayView(const BorrowedArray& array)
    : ArrayView(array.values, {static_cast<const std::byte*>(array.values.get()), 0}, parse_npy_type(array.type),
                array.sizes) {
  if (type_.is_text() || array.strides.size() != array.sizes.size())
    fail("expected numbers, with a stride for each axis");
  row_stride_ = array.strides.front();
  for (size_t axis = 0; axis < axes_.size(); ++axis) axes_[axis].stride = array.strides[axis + 1];
}

std::string ArrayView::str() const {
  return fmt::format("[{}{}{}", rows_, shape_.rank() > 0 ? ", " : "", shape_.str().substr(1));
}

const std::byte* ArrayView::start_of(int64_t row) const {
  if (row < 0 || row >= rows_) fail("there is no sample {} among {}", row, rows_);
  return values_ + row * row_stride_;
}

bool ArrayView::is_dense() const {
  auto stride = static_cast<int64_t>(type_.size);
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    if (axis->size > 1 && axis->stride != stride) return false;
    stride *= axis->size;
  }
  return true;
}

void ArrayView::read(int64_t row, std::span<float> values, float scale) const {
  if (std::ssize(values) != shape_.elements()) fail("cannot read {} values as a sample of {}", values.size(), str());
  const std::byte* start = start_of(row);
  with_number_type(type_, [&]<class T>(T) {
    if (is_dense() && !type_.big_endian) {
      float* __restrict target = values.data();
      for (size_t i = 0; i < values.size(); ++i) {
        T value;
        std::memcpy(static_cast<void*>(&value), start + i * sizeof(T), sizeof(T));
        target[i] = static_cast<float>(value) * scale;
      }
      return;
    }
    std::array<int64_t, Shape::kMaxRank> position{};
    int64_t offset = 0;
    for (float& value : values) {
      value = static_cast<float>(load<T>(start + offset, type_.big_endian)) * scale;
      for (size_t axis = axes_.size(); axis-- > 0;) {
        offset += axes_[axis].stride;
        if (++position[axis] < axes_[axis].size) break;
        offset -= std::exchange(position[axis], 0) * axes_[axis].stride;
      }
    }
  });
}

double ArrayView::first_of(int64_t row) const {
  const std::byte* start = start_of(row);
  return with_number_type(type_, [&]<class T>(T) { return static_cast<double>(load<T>(start, type_.big_endian)); });
}

std::string ArrayView::text_of(int64_t row) const {
  const std::byte* start = start_of(row);
  std::string text;
  if (type_.kind == Kind::Utf8) text.assign(reinterpret_cast<const char*>(start), type_.size);
  for (size_t at = 0; type_.kind == Kind::Utf32 && at < type_.size; at += 4) {
    const auto character = load<int32_t>(start + at, type_.big_endian);
    if (!utf8proc_codepoint_valid(character)) return {};
    std::array<utf8proc_uint8_t, 4> bytes{};
    text.append(bytes.data(), bytes.data() + utf8proc_encode_char(character, bytes.data()));
  }
  return text.substr(0, text.find_last_not_of('\0') + 1);
}

bool ArrayView::fits_channels_first(const Shape& shape) const {
  const std::vector<int64_t> given = sizes_above_one(shape_);
  const std::vector<int64_t> wanted = sizes_above_one(shape);
  return given == wanted || ((given.size() <= 1 || wanted.size() <= 1) && shape_.elements() == shape.elements());
}

bool ArrayView::fits_channels_last(const Shape& shape) const {
  std::vector<int64_t> wanted = sizes_above_one(shape);
  if (shape.batch() == 1 || wanted.size() < 2 || shape_.elements() != shape.elements()) return false;
  std::rotate(wanted.begin(), wanted.begin() + 1, wanted.end());
  return axes_.size() == 1 || (sizes_above_one(shape_) == wanted && axes_.back().size == shape.batch());
}

ArrayView ArrayView::as_samples(const Shape& shape, bool channels_last) const {
  ArrayView result = *this;
  result.shape_ = shape;
  const bool last_fits = fits_channels_last(shape);
  if (fits_channels_first(shape) && !(channels_last && last_fits)) return result;
  if (!last_fits) {
    fail("holds {}, which are not samples of {}, with channels first or last. Change model.input.", str(), shape.str());
  }
  if (axes_.size() == 1) {
    const int64_t stride = axes_.front().stride;
    result.axes_ = {{shape.elements() / shape.batch(), stride * shape.batch()}, {shape.batch(), stride}};
  }
  std::rotate(result.axes_.begin(), result.axes_.end() - 1, result.axes_.end());
  return result;
}

ArrayView ArrayView::with_one_channel() const {
  ArrayView result = *this;
  result.shape_ = shape_.batched(1);
  return result;
}

ArrayView ArrayView::as_one_row() const {
  ArrayView result = *this;
  result.shape_ = shape_.batched(rows_);
  result.axes_.insert(result.axes_.begin(), {rows_, row_stride_});
  result.rows_ = 1;
  return result;
}

}  // namespace tarn
