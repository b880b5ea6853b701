#include "devices/cpu/kernels/spectra.hpp"

namespace tarn::cpu {

SpectraLayout::SpectraLayout(const Tiling& tiling, int64_t tiles, int64_t layers, int64_t channels, simd::Isa isa)
    : layer_floats(round_up(channels, isa.lanes)),
      pitch(layers * layer_floats),
      point_stride(point_stride_for(tiles * pitch)),
      floats(tiling.points() * point_stride),
      rows(multiples(tiles, pitch)) {}

SourceSpectra::SourceSpectra(const Tiling& tiling, int64_t tiles, int64_t layers, int64_t channels,
                             simd::Element element, simd::Isa isa)
    : isa_(isa),
      tiling_(tiling),
      rounds_(element == simd::Element::Int16),
      floats_(tiling, rounds_ ? 1 : tiles, layers, channels, isa),
      // Rounding may write past a row, so the last one needs another behind it.
      factors_(rounds_ ? SpectraLayout(tiling, tiles + 1, 1, simd::words_for(element, layers * channels), isa)
                       : floats_),
      depth_(rounds_ ? multiples(factors_.pitch, 1)
                     : nest(multiples(layers, floats_.layer_floats), multiples(channels, 1))),
      points_(multiples(tiling.points(), floats_.point_stride)) {
  for (const int32_t start : multiples(layers, floats_.layer_floats))
    layers_.push_back({start, static_cast<int32_t>(channels)});
}

void SourceSpectra::transform(const float* source, int64_t pitch, Range channels, Tiling::Tiles tiles,
                              int64_t first_layer, float* target, float* scratch) const {
  Tiling::Room room;
  const auto transform_some = [&](Tiling::Tiles some, float* to) {
    for (int64_t layer = 0; layer < std::ssize(layers_); ++layer) {
      simd::transform_inputs(isa_, tiling_.side(), source + channels.first,
                             tiling_.sources(some, first_layer + layer, pitch, channels.size(), room),
                             floats_.at(to, layer));
    }
  };
  if (!rounds_) return transform_some(tiles, target);
  const simd::Run single{0, static_cast<int32_t>(channels.size())};
  const std::span<const simd::Run> runs = layers_.size() > 1 ? layers_ : std::span(&single, 1);
  // A tile at a time, whose floats stay in the first-level cache.
  for (size_t tile = 0; tile < tiles.size(); ++tile, target += factors_.pitch) {
    transform_some(tiles.subspan(tile, 1), scratch);
    simd::round_rows(isa_, scratch, points_, runs, {target, factors_.point_stride});
  }
}

}  // namespace tarn::cpu
