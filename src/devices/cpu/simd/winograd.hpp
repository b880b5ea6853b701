#pragma once

#include "devices/cpu/simd/matrices.hpp"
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

/// Tiles in the transformed domain: `values[point * point_stride + tile * pitch + channel]`. Channels come in whole
/// vectors.
struct Spectra {
  float* values;
  int64_t point_stride;
  int64_t pitch;
};

/// Only rows `top` to `bottom` and columns `left` to `right` of a tile lie in the image. The rest count as zero.
struct ImageTile {
  /// Of its corner.
  int64_t position;
  int16_t top;
  int16_t bottom;
  int16_t left;
  int16_t right;
};

/// Some channels of some tiles.
struct TiledImage {
  std::span<const ImageTile> tiles;
  int64_t width;
  /// The floats from one position to the next.
  int64_t pitch;
  int64_t channels;
};

void transform_inputs(Isa isa, int64_t side, const float* values, const TiledImage& image, const Spectra& spectra);
/// Transforms tiles of the output's gradient.
void transform_grads(Isa isa, int64_t side, const float* values, const TiledImage& image, const Spectra& spectra);
/// Transforms products back into tiles of outputs.
void transform_outputs(Isa isa, int64_t side, const Spectra& spectra, const TiledImage& image, Epilogue epilogue,
                       float* values);

/// Takes kernels to their points. `taps` has a row for each tap and whole vectors of columns, and so has the result for
/// each point.
void transform_kernels(Isa isa, int64_t side, const Matrix& taps, const Target& points);
/// The transpose, which takes the gradients of points to those of taps. Any number of columns will do.
void transform_kernel_grads(Isa isa, int64_t side, const Matrix& points, const Target& taps);

}  // namespace tarn::cpu::simd
