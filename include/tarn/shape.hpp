#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>

namespace tarn {

/// The sizes of a tensor's axes, channels first: `{batch, channels, height, width}`.
class Shape {
 public:
  static constexpr int kMaxRank = 8;
  static constexpr int64_t kMaxElements = INT32_MAX;

  /// The shape of a scalar.
  Shape() = default;
  /// Throws if a size is negative, or the rank or the element count is past its limit.
  explicit Shape(std::span<const int64_t> sizes);
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

  int rank() const { return rank_; }
  /// A negative axis counts from the last.
  int64_t operator[](int axis) const { return sizes_[static_cast<size_t>(axis < 0 ? axis + rank_ : axis) % kMaxRank]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }

  int64_t elements() const { return batch() * channels() * positions(); }
  /// The size of axis 0, or 1 if there is none.
  int64_t batch() const { return rank_ > 0 ? sizes_[0] : 1; }
  /// The size of axis 1, or 1 if there is none.
  int64_t channels() const { return rank_ > 1 ? sizes_[1] : 1; }
  /// The product of the spatial axes, those after the channels.
  int64_t positions() const;

  /// This shape with one size replaced.
  Shape with(int axis, int64_t size) const;
  /// The shape of `count` samples of this shape.
  Shape batched(int64_t count) const;
  /// The shape of one sample: all axes but the first.
  Shape sample() const;

  /// For example "[64, 1, 28, 28]".
  std::string str() const;
  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace tarn
