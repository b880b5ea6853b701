#pragma once

#include "devices/cpu/simd/products.hpp"

/// The transforms of Winograd's convolution. A tile of 4 by 4 outputs reads `side` by `side` inputs, where the side is
/// 6 for a 3x3 kernel and 8 for a 5x5 kernel, and has as many points.
namespace tarn::cpu::simd {

constexpr int kTileOutputs = 4;

/// Each axis is evaluated at 0, then at plus and minus each of `side / 2 - 1` numbers, then at infinity.
/// These numbers round better than 1, 2 and 3.
constexpr float winograd_point(int64_t side, int64_t pair) {
  if (side == 6) return pair == 0 ? 0.625F : 1.5F;
  return pair == 0 ? 0.5F : pair == 1 ? 1.0F : 2.0F;
}

/// Tiles in the transformed domain: `values[point * point_stride + tile * pitch + channel]`. The pitch is a whole
/// number of vectors.
struct Spectra {
  float* values;
  int64_t point_stride;
  int64_t pitch;
};

/// Tiles of an image whose cells have the pitch of the spectra.
struct ImageTiles {
  const float* image;
  Offsets origins;
  int64_t row_stride;
};

void transform_inputs(Isa isa, int64_t side, const ImageTiles& tiles, const Spectra& spectra);
/// Transforms tiles of the output's gradient.
void transform_grads(Isa isa, int64_t side, const ImageTiles& tiles, const Spectra& spectra);

/// Where a tile's outputs go, and how many of them lie within the image.
struct OutputTile {
  int32_t origin;
  int16_t rows;
  int16_t columns;
};

struct OutputImage {
  float* values;
  std::span<const OutputTile> tiles;
  int64_t row_stride;
  int64_t channels;
  Epilogue epilogue;
};

/// Transforms products back into tiles of outputs.
void transform_outputs(Isa isa, int64_t side, const Spectra& spectra, const OutputImage& image);

}  // namespace tarn::cpu::simd
