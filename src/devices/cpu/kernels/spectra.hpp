#pragma once

#include "devices/cpu/kernels/offsets.hpp"
#include "devices/cpu/kernels/tiling.hpp"
#include "devices/cpu/simd/rounding.hpp"

/// Blocks of tiles at Winograd's points, as the factors of its products.
namespace tarn::cpu {

/// An odd number of cache lines spreads the points over all sets.
constexpr int64_t point_stride_for(int64_t floats) { return round_up<int64_t>(floats, 32) + 16; }

/// The layout of a block of transformed tiles: `[point][tile][layer][channel]`.
struct SpectraLayout {
  SpectraLayout(const Tiling& tiling, int64_t tiles, int64_t layers, int64_t channels, simd::Isa isa);

  simd::Spectra at(float* values, int64_t layer = 0) const {
    return {values + layer * layer_floats, point_stride, pitch};
  }

  int64_t layer_floats;
  int64_t pitch;
  int64_t point_stride;
  int64_t floats;
  OffsetTable rows;
};

/// Transforms blocks of tiles of a convolution's source into the left factors of all points.
class SourceSpectra {
 public:
  /// For the largest block. Only one of a single layer may have fewer channels.
  SourceSpectra(const Tiling& tiling, int64_t tiles, int64_t layers, int64_t channels, simd::Element element,
                simd::Isa isa);

  const SpectraLayout& layout() const { return factors_; }
  /// Where the first so many words of a row lie.
  simd::Offsets depth(int64_t words) const { return part_of(depth_, {0, words}); }
  int64_t scratch_floats() const { return rounds_ ? floats_.floats : 0; }

  /// Of some channels of a source that has `pitch` of them, for the layers from `first_layer` on.
  void transform(const float* source, int64_t pitch, Range channels, Tiling::Tiles tiles, int64_t first_layer,
                 float* target, float* scratch) const;

 private:
  simd::Isa isa_;
  Tiling tiling_;
  bool rounds_;
  SpectraLayout floats_;
  SpectraLayout factors_;
  OffsetTable depth_;
  /// Of one tile's floats.
  OffsetTable points_;
  std::vector<simd::Run> layers_;
};

}  // namespace tarn::cpu
