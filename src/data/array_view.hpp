#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/npy.hpp"
#include "tarn/array.hpp"

namespace tarn {

struct BorrowedArray;

/// Turns a pixel from 0 to 255 into a value from 0 to 1. Every format uses this very factor, so their samples agree.
constexpr float kPixelScale = 1.0F / 255;

NumberType number_type(DType dtype);

/// Rows of numbers in memory that something else owns, such as a mapped file. It may hold more elements than a Shape.
class ArrayView {
 public:
  ArrayView() = default;
  /// `values` must hold all elements of `sizes`, of which the first counts the rows.
  ArrayView(std::shared_ptr<const void> owner, std::span<const std::byte> values, NumberType type,
            const std::vector<int64_t>& sizes, bool fortran_order = false);
  explicit ArrayView(Array array);
  explicit ArrayView(const BorrowedArray& array);

  int64_t rows() const { return rows_; }
  const Shape& row_shape() const { return shape_; }
  const NumberType& type() const { return type_; }
  /// For example "[60000, 28, 28]".
  std::string str() const;

  /// Writes a row's numbers times `scale`.
  void read(int64_t row, std::span<float> values, float scale = 1) const;
  /// A row's first number.
  double first_of(int64_t row) const;
  /// In an array of text, which has no numbers to read, a row's first text in UTF-8.
  std::string text_of(int64_t row) const;

  /// Whether the rows are samples of `shape`, which has several channels, if those are taken to be first or last.
  bool fits_channels_first(const Shape& shape) const;
  bool fits_channels_last(const Shape& shape) const;
  /// This view with each row read as one sample of `shape`, channels first. Throws if it cannot be one.
  /// `channels_last` decides if the rows fit both ways.
  ArrayView as_samples(const Shape& shape, bool channels_last = false) const;
  /// Puts the axis of channels in front of rows that lack one.
  ArrayView with_one_channel() const;
  /// This whole view as a single row.
  ArrayView as_one_row() const;

 private:
  /// A step along an axis, in bytes.
  struct Axis {
    int64_t size;
    int64_t stride;
  };

  const std::byte* start_of(int64_t row) const;
  bool is_dense() const;

  std::shared_ptr<const void> owner_;
  const std::byte* values_ = nullptr;
  NumberType type_;
  int64_t rows_ = 0;
  int64_t row_stride_ = 0;
  /// The order in which a row is read; `shape_` may group the same elements otherwise.
  std::vector<Axis> axes_;
  Shape shape_;
};

}  // namespace tarn
