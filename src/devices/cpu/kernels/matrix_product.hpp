#pragma once

#include "devices/cpu/kernels/factors.hpp"
#include "tarn/ops.hpp"

namespace tarn::cpu {

struct ProductSizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// The floats between the rows of each matrix, as it is stored.
struct ProductStrides {
  int64_t a;
  int64_t b;
  int64_t c;
};

/// `c = a b + bias`, for matrices that may be transposed, and parts of larger ones. The right factor is packed into
/// panels, a block at a time, which then stays in cache for all rows.
class MatrixProduct {
 public:
  /// Some rows and columns, at whose corner each matrix starts.
  struct Work {
    const float* a;
    const float* b;
    float* c;
    int64_t rows;
    int64_t columns;
    const float* bias = nullptr;
    bool accumulate = false;
  };

  /// The sizes are the largest, and `usual_rows` those of most calls.
  MatrixProduct(simd::Isa isa, ProductSizes sizes, ProductStrides strides, ops::Transposed transposed,
                int64_t usual_rows);

  simd::Element element() const { return format_.element; }
  int64_t scratch_floats() const;
  void run(const Work& work, float* scratch) const;

 private:
  PanelFormat format_;
  ops::Transposed transposed_;
  int64_t b_stride_;
  int64_t block_columns_;
  int64_t panel_floats_;
  RowFactor by_rows_;
  ColumnFactor by_columns_;
  OffsetTable a_rows_;
  OffsetTable a_columns_;
  OffsetTable b_rows_;
  OffsetTable c_rows_;
};

}  // namespace tarn::cpu
