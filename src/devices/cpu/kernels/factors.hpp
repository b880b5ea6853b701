#pragma once

#include "devices/cpu/kernels/offsets.hpp"
#include "devices/cpu/simd/rounding.hpp"
#include "tarn/step.hpp"

/// What lies between a kernel's float32 operands and `simd::multiply`: blocks that suit the caches, copied or rounded
/// where that pays.
namespace tarn::cpu {

/// For a factor that is rounded once and then serves many products.
constexpr int64_t kPrepared = INT32_MAX;

/// Int16 if the Isa allows it, and a product of these sizes gains more than it costs to round its factors.
simd::Element element_for(simd::Isa isa, int64_t rows, int64_t depth, int64_t columns);

/// Says in a kernel's description if it rounds.
void note_element(simd::Element element, KernelInfo& info);

/// Whether a right factor of that size is unlikely to be in the second-level cache when it is needed.
constexpr bool is_streamed(int64_t floats) { return floats > (64 << 10); }

/// Dense panels of one element type and width.
struct PanelFormat {
  /// The depth at which a panel fills half of the first-level cache.
  int64_t most_depth() const;
  /// What a panel takes while it is made: as floats, and then rounded in place.
  int64_t panel_floats(int64_t depth) const { return (depth + 1) * width; }
  int64_t floats(int64_t depth, int64_t columns) const {
    return whole_lines(ceil_div(columns, width) * panel_floats(depth));
  }

  /// Of rows that have `columns` adjacent values.
  simd::Panels pack(const float* source, simd::Offsets rows, int64_t columns, float* target) const;
  /// Of the transpose.
  simd::Panels pack_transposed(const simd::Matrix& matrix, float* target) const;

  simd::Isa isa;
  simd::Element element;
  int64_t width;
  simd::Side side = simd::Side::Right;

 private:
  simd::Panels finish(int64_t depth, int64_t columns, float* values) const;
};

/// A left factor whose neighbours in memory run along the depth, as the channels of a patch do.
class RowFactor {
 public:
  /// A stretch of the depth, with scales of its own.
  struct Block {
    Range depth;
    /// The words of the blocks before it.
    int64_t first_word;
    std::vector<simd::Run> runs;
    bool is_last = false;

    /// The block's share of a product over the whole depth: the first overwrites, and the last has the epilogue.
    simd::Product share_of(simd::Product whole) const;
  };

  /// The rows that are rounded at once.
  static constexpr int64_t kRows = 192;

  /// `depth` says where a row's values lie. `most_depth` is a block's, and a multiple of 32.
  RowFactor(simd::Isa isa, simd::Element element, OffsetTable depth, int64_t most_depth);

  const std::vector<Block>& blocks() const { return blocks_; }
  int64_t words() const;
  int64_t scratch_floats() const { return rounds() ? whole_lines(kRows * pitch_ + isa_.lanes) : 0; }
  /// `product` has the rows of the float32 left factor, and the block's panels.
  void multiply(simd::Product product, const Block& block, float* scratch) const;

 private:
  bool rounds() const { return element_ == simd::Element::Int16; }

  simd::Isa isa_;
  simd::Element element_;
  OffsetTable depth_;
  std::vector<Block> blocks_;
  /// Of the rounded rows.
  int64_t pitch_ = 0;
  OffsetTable rounded_rows_;
  OffsetTable rounded_words_;
};

/// A left factor whose neighbours in memory are different rows, as in a weight gradient, where the depth is positions.
/// A long stride along the depth would crowd a few sets of each cache, so it is packed if enough columns use it.
class ColumnFactor {
 public:
  /// Its rows come in runs of at least `run`, and its depth is at most that of `right`.
  ColumnFactor(const PanelFormat& right, int64_t run, int64_t columns);

  int64_t scratch_floats() const { return scratch_floats_; }
  /// `product` has the float32 left factor, and panels in the right one's format.
  void multiply(const simd::Product& product, float* scratch) const;

 private:
  static constexpr int64_t kRows = 96;
  static constexpr int64_t kWidth = 16;

  PanelFormat format_;
  OffsetTable packed_depth_;
  int64_t scratch_floats_ = 0;
};

}  // namespace tarn::cpu
