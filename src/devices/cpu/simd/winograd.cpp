// Winograd's transforms, with channels across the lanes. Each is a small transform down the columns of a tile and then
// along its rows. The points come in pairs of opposite sign, so even and odd parts are computed once for both.

#include "devices/cpu/simd/winograd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

constexpr float kA = kWinogradPoints[0];
constexpr float kB = kWinogradPoints[1];

HWY_INLINE Vector scale_add(Vector x, float factor, Vector y) { return hn::MulAdd(x, splat(factor), y); }

/// Six inputs to six points. Each row holds the coefficients of the polynomial that is zero at all other points.
HWY_INLINE void input_axis(const Vector (&x)[6], Vector (&y)[6]) {
  y[0] = scale_add(x[0], kA * kA * kB * kB, scale_add(x[2], -(kA * kA + kB * kB), x[4]));
  y[5] = scale_add(x[1], kA * kA * kB * kB, scale_add(x[3], -(kA * kA + kB * kB), x[5]));
  TARN_UNROLL for (int pair = 0; pair < 2; ++pair) {
    const float point = pair == 0 ? kA : kB;
    const float other = pair == 0 ? kB : kA;
    const Vector even = scale_add(x[2], -other * other, x[4]);
    const Vector odd = scale_add(x[1], -other * other, x[3]);
    y[1 + 2 * pair] = scale_add(odd, point, even);
    y[2 + 2 * pair] = hn::NegMulAdd(odd, splat(point), even);
  }
}

/// The polynomial with the coefficients `x`, at the six points.
template <int Side>
HWY_INLINE void grad_axis(const Vector (&x)[Side], Vector (&y)[6]) {
  y[0] = x[0];
  y[5] = x[Side - 1];
  TARN_UNROLL for (int pair = 0; pair < 2; ++pair) {
    const float point = pair == 0 ? kA : kB;
    const Vector even = Side == 4 ? scale_add(x[Side - 2], point * point, x[0]) : x[0];
    const Vector odd = Side == 4 ? scale_add(x[Side - 1], point * point, x[1]) : x[1];
    y[1 + 2 * pair] = scale_add(odd, point, even);
    y[2 + 2 * pair] = hn::NegMulAdd(odd, splat(point), even);
  }
}

/// The transpose of `grad_axis`.
template <int Side>
HWY_INLINE void output_axis(const Vector (&x)[6], Vector (&y)[Side]) {
  const Vector even_a = x[1] + x[2];
  const Vector even_b = x[3] + x[4];
  const Vector odd_a = x[1] - x[2];
  const Vector odd_b = x[3] - x[4];
  y[0] = x[0] + even_a + even_b;
  y[1] = scale_add(odd_a, kA, Side == 2 ? scale_add(odd_b, kB, x[5]) : odd_b * splat(kB));
  if constexpr (Side == 4) {
    y[2] = scale_add(even_a, kA * kA, even_b * splat(kB * kB));
    y[3] = scale_add(odd_a, kA * kA * kA, scale_add(odd_b, kB * kB * kB, x[5]));
  }
}

template <int Side>
HWY_INLINE void to_points(const Vector (&x)[Side], Vector (&y)[6]) {
  if constexpr (Side == 6) {
    input_axis(x, y);
  } else {
    grad_axis(x, y);
  }
}

template <int Side>
void to_spectra(const ImageTiles& tiles, const Spectra& spectra) {
  const int64_t pitch = spectra.pitch;
  const int64_t point_stride = spectra.point_stride;
  const int64_t row_stride = tiles.row_stride;
  float* target = spectra.values;
  for (const int64_t origin : tiles.origins) {
    for (int64_t c = 0; c < pitch; c += kLanes, target += kLanes) {
      Vector half[Side][6];
      const float* from = tiles.image + origin + c;
      for (int j = 0; j < Side; ++j, from += pitch) {
        Vector column[Side];
        TARN_UNROLL for (int i = 0; i < Side; ++i) column[i] = load(from + i * row_stride);
        to_points(column, half[j]);
      }
      float* to = target;
      for (int i = 0; i < 6; ++i) {
        Vector row[Side];
        Vector points[6];
        TARN_UNROLL for (int j = 0; j < Side; ++j) row[j] = half[j][i];
        to_points(row, points);
        TARN_UNROLL for (int j = 0; j < 6; ++j, to += point_stride) store(points[j], to);
      }
    }
  }
}

template <int Side>
void from_spectra(const Spectra& spectra, const OutputImage& image) {
  const int64_t channels = image.channels;
  const int64_t point_stride = spectra.point_stride;
  const int64_t row_stride = image.row_stride;
  const Epilogue epilogue = image.epilogue;
  const float* source = spectra.values;
  for (const OutputTile tile : image.tiles) {
    for (int64_t c = 0; c < channels; c += kLanes, source += kLanes) {
      Vector half[6][Side];
      const float* from = source;
      for (auto& transformed : half) {
        Vector row[6];
        TARN_UNROLL for (int j = 0; j < 6; ++j, from += point_stride) row[j] = load(from);
        output_axis(row, transformed);
      }
      const Vector bias = epilogue.bias != nullptr ? load_first(epilogue.bias + c, channels - c) : zero();
      float* to = image.values + tile.origin + c;
      for (int j = 0; j < tile.columns; ++j, to += channels) {
        Vector column[6];
        Vector outputs[Side];
        TARN_UNROLL for (int i = 0; i < 6; ++i) column[i] = half[i][j];
        output_axis(column, outputs);
        TARN_UNROLL for (int i = 0; i < Side; ++i) {
          const Vector output = outputs[i] + bias;
          if (i < tile.rows) store_first(epilogue.relu ? rectified(output) : output, to + i * row_stride, channels - c);
        }
      }
    }
  }
}

void transform_tiles(int64_t side, const ImageTiles& tiles, const Spectra& spectra) {
  (side == 6 ? to_spectra<6> : side == 4 ? to_spectra<4> : to_spectra<2>)(tiles, spectra);
}

void transform_outputs(int64_t side, const Spectra& spectra, const OutputImage& image) {
  (side == 4 ? from_spectra<4> : from_spectra<2>)(spectra, image);
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void transform_inputs(Isa isa, const ImageTiles& tiles, const Spectra& spectra) {
  TARN_FOR_ISA(isa, transform_tiles)(kTileSide, tiles, spectra);
}

void transform_grads(Isa isa, int64_t side, const ImageTiles& tiles, const Spectra& spectra) {
  TARN_FOR_ISA(isa, transform_tiles)(side, tiles, spectra);
}

void transform_outputs(Isa isa, int64_t side, const Spectra& spectra, const OutputImage& image) {
  TARN_FOR_ISA(isa, transform_outputs)(side, spectra, image);
}

}  // namespace tarn::cpu::simd
#endif
