#pragma once

#include <array>

#include "devices/cpu/simd/products.hpp"

/// The transforms of Winograd's convolution on tiles of 6 by 6 cells. A tile gives `7 - kernel` outputs per axis.
namespace tarn::cpu::simd {

constexpr int64_t kTileSide = 6;
constexpr int64_t kTilePoints = kTileSide * kTileSide;
/// Each axis is evaluated at 0, plus and minus these two, and infinity. They round better than the usual 1 and 2.
constexpr std::array<float, 2> kWinogradPoints{0.625F, 1.5F};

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

/// Transforms tiles of 6 by 6 inputs.
void transform_inputs(Isa isa, const ImageTiles& tiles, const Spectra& spectra);
/// Transforms tiles of `side` by `side` output gradients, where `side` is 2 or 4.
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

/// Transforms products back into tiles of `side` by `side` outputs.
void transform_outputs(Isa isa, int64_t side, const Spectra& spectra, const OutputImage& image);

}  // namespace tarn::cpu::simd
