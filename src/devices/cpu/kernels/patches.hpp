#pragma once

#include "devices/cpu/kernels/convolution.hpp"
#include "devices/cpu/kernels/padded_buffer.hpp"

namespace tarn::cpu {

/// Result positions that all read the same taps.
struct PatchGroup {
  /// For each position, where its patch starts in the padded buffer, and where it goes in the result.
  OffsetTable origins;
  OffsetTable targets;
  /// For each tap, where it lies from the origin, and its number in the kernel.
  OffsetTable taps;
  OffsetTable tap_numbers;
};

/// A convolution in either direction as an implicit im2col of a padded buffer, which is filled a piece at a time: some
/// rows of a large sample, or a few small samples. Forward there is one group. Backward, a stride lets each input
/// position meet only some of the taps, so there is a group for each remainder, and no zero is multiplied.
class Patches {
 public:
  /// A group's positions in one piece.
  struct Piece {
    size_t group;
    const float* padded;
    simd::Offsets origins;
    /// The targets count from here.
    int64_t result_start;
    simd::Offsets targets;
  };

  /// The padded buffer takes `channels` of the source's channels.
  Patches(const op::Convolution& conv, Direction direction, int64_t channels, simd::Isa isa);

  const std::vector<PatchGroup>& groups() const { return groups_; }
  int64_t scratch_floats() const { return scratch_floats_; }
  /// For calls of at least so many result positions.
  GrainSize grain_size(int64_t positions) const;

  void for_each_piece(const Region& region, const float* source, float* scratch, const auto& visit) const {
    const Range readable = region.count == 1 ? footprint_.of(region.rows) : Range{0, region.count * source_rows()};
    for (Range left = region.part.of(region.items(positions_)); !left.empty();) {
      const int64_t sample = left.first / positions_;
      const int64_t start = left.first - sample * positions_;
      const int64_t end = std::min(left.end - sample * positions_, table_samples_ * positions_);
      const Range positions = Part{0, ceil_div(end - start, piece_positions_)}.of({start, end});
      const float* padded = source + sample * padded_.sample_floats();
      if (!padded_.is_plain()) {
        const Range rows = padded_rows(positions);
        const int64_t skipped = sample * source_rows();
        padded_.pad(padded, rows, {readable.first - skipped, readable.end - skipped}, scratch);
        padded = scratch - rows.first * padded_.stride(1);
      }
      for (size_t index = 0; index < groups_.size(); ++index) {
        const PatchGroup& group = groups_[index];
        const Range own = entries(group, positions);
        if (own.empty()) continue;
        visit(Piece{index, padded, part_of(group.origins, own), sample * positions_ * result_pitch_,
                    part_of(group.targets, own)});
      }
      left.first += positions.size();
    }
  }

 private:
  int64_t source_rows() const { return footprint_.source().count(); }
  /// Where those result positions are in a group's tables.
  Range entries(const PatchGroup& group, Range positions) const;
  Range padded_rows(Range positions) const;

  Footprint footprint_;
  PaddedBuffer padded_;
  std::vector<PatchGroup> groups_;
  /// The positions of one sample's result.
  int64_t positions_;
  int64_t result_pitch_;
  /// The samples that the tables cover.
  int64_t table_samples_;
  int64_t piece_positions_;
  int64_t scratch_floats_ = 0;
};

}  // namespace tarn::cpu
