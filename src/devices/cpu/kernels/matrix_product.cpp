#include "devices/cpu/kernels/matrix_product.hpp"

#include <algorithm>

namespace tarn::cpu {

MatrixProduct::MatrixProduct(simd::Isa isa, ProductSizes sizes, ProductStrides strides, ops::Transposed transposed,
                             int64_t usual_rows)
    : format_{isa, element_for(isa, usual_rows, sizes.depth, sizes.columns), simd::panel_width(isa, sizes.columns)},
      transposed_(transposed),
      b_stride_(strides.b),
      by_rows_(isa, format_.element, multiples(sizes.depth, 1), format_.most_depth()),
      by_columns_(format_, sizes.rows, sizes.columns),
      a_rows_(multiples(sizes.rows, transposed.a ? 1 : strides.a)),
      a_columns_(multiples(sizes.depth, transposed.a ? strides.a : 1)),
      b_rows_(multiples(transposed.b ? 0 : sizes.depth, strides.b)),
      c_rows_(multiples(sizes.rows, strides.c)) {
  constexpr int64_t kBlockFloats = 48 << 10;
  const int64_t depth = std::min(format_.most_depth(), sizes.depth);
  block_columns_ = format_.width * std::max<int64_t>(kBlockFloats / (depth * format_.width), 1);
  panel_floats_ = format_.floats(depth, std::min(block_columns_, sizes.columns));
}

int64_t MatrixProduct::scratch_floats() const {
  return panel_floats_ + (transposed_.a ? by_columns_.scratch_floats() : by_rows_.scratch_floats());
}

void MatrixProduct::run(const Work& work, float* scratch) const {
  for (const RowFactor::Block& block : by_rows_.blocks()) {
    for (int64_t j = 0; j < work.columns; j += block_columns_) {
      const int64_t columns = std::min(block_columns_, work.columns - j);
      const simd::Panels b =
          transposed_.b
              ? format_.pack_transposed(
                    {work.b + j * b_stride_ + block.depth.first, columns, block.depth.size(), b_stride_}, scratch)
              : format_.pack(work.b + j, part_of(b_rows_, block.depth), columns, scratch);
      const simd::Product product = block.share_of({.a = work.a,
                                                    .a_rows = part_of(a_rows_, {0, work.rows}),
                                                    .a_columns = part_of(a_columns_, block.depth),
                                                    .b = b,
                                                    .c = work.c + j,
                                                    .c_rows = c_rows_,
                                                    .columns = columns,
                                                    .epilogue = {work.bias != nullptr ? work.bias + j : nullptr},
                                                    .accumulate = work.accumulate});
      transposed_.a ? by_columns_.multiply(product, scratch + panel_floats_)
                    : by_rows_.multiply(product, block, scratch + panel_floats_);
    }
  }
}

}  // namespace tarn::cpu
