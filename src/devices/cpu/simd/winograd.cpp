// Winograd's transforms, with channels across the lanes. Each is a small transform down the columns of a tile and then
// along its rows. The points come in pairs of opposite sign, so even and odd parts are computed once for both.

#include "devices/cpu/simd/winograd.hpp"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

HWY_INLINE Vector scale_add(Vector x, float factor, Vector y) {
  return factor == 1 ? x + y : hn::MulAdd(x, splat(factor), y);
}

/// The coefficients, in powers of x squared, of the polynomial that is zero at every pair of points but `skipped`.
template <int Side>
constexpr std::array<float, 4> zero_at_pairs(int skipped) {
  std::array<float, 4> coefficients{1};
  for (int pair = 0; pair < Side / 2 - 1; ++pair) {
    if (pair == skipped) continue;
    const float square = winograd_point(Side, pair) * winograd_point(Side, pair);
    for (size_t i = 4; i-- > 0;) coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - square * coefficients[i];
  }
  return coefficients;
}

/// Every other value of `x`, weighted by those coefficients.
template <int Side, int Skipped>
HWY_INLINE Vector weigh(const Vector* x) {
  constexpr std::array kCoefficients = zero_at_pairs<Side>(Skipped);
  constexpr size_t kDegree = Side / 2 - (Skipped < 0 ? 1 : 2);
  Vector sum = x[2 * kDegree];
  TARN_UNROLL for (size_t i = 0; i < kDegree; ++i) sum = scale_add(x[2 * i], kCoefficients[i], sum);
  return sum;
}

/// Takes inputs to points, each with the polynomial that is zero at all other points; or takes four gradients, as the
/// coefficients of a polynomial, to its values at the points.
template <int Side, int Cells, int Pair = 0>
HWY_INLINE void to_points(const Vector (&x)[Cells], Vector (&y)[Side]) {
  constexpr float kPoint = winograd_point(Side, Pair);
  Vector even;
  Vector odd;
  if constexpr (Cells == Side) {
    even = weigh<Side, Pair>(x + 2);
    odd = weigh<Side, Pair>(x + 1);
  } else {
    even = scale_add(x[2], kPoint * kPoint, x[0]);
    odd = scale_add(x[3], kPoint * kPoint, x[1]);
  }
  y[1 + 2 * Pair] = scale_add(odd, kPoint, even);
  y[2 + 2 * Pair] = kPoint == 1 ? even - odd : hn::NegMulAdd(odd, splat(kPoint), even);
  if constexpr (Pair + 2 < Side / 2) {
    to_points<Side, Cells, Pair + 1>(x, y);
  } else if constexpr (Cells == Side) {
    y[0] = weigh<Side, -1>(x);
    y[Side - 1] = weigh<Side, -1>(x + 1);
  } else {
    y[0] = x[0];
    y[Side - 1] = x[Cells - 1];
  }
}

/// The transpose of the gradients' transform.
template <int Side>
HWY_INLINE void to_outputs(const Vector (&x)[Side], Vector (&y)[kTileOutputs]) {
  y[0] = x[0];
  y[3] = x[Side - 1];
  TARN_UNROLL for (int pair = 0; pair < Side / 2 - 1; ++pair) {
    const float point = winograd_point(Side, pair);
    const Vector even = x[1 + 2 * pair] + x[2 + 2 * pair];
    const Vector odd = x[1 + 2 * pair] - x[2 + 2 * pair];
    y[0] = y[0] + even;
    y[1] = pair == 0 ? odd * splat(point) : scale_add(odd, point, y[1]);
    y[2] = pair == 0 ? even * splat(point * point) : scale_add(even, point * point, y[2]);
    y[3] = scale_add(odd, point * point * point, y[3]);
  }
}

template <int Side, int Cells>
void to_spectra(const ImageTiles& tiles, const Spectra& spectra) {
  const int64_t pitch = spectra.pitch;
  const int64_t point_stride = spectra.point_stride;
  const int64_t row_stride = tiles.row_stride;
  float* target = spectra.values;
  for (const int64_t origin : tiles.origins) {
    for (int64_t c = 0; c < pitch; c += kLanes, target += kLanes) {
      Vector half[Cells][Side];
      const float* from = tiles.image + origin + c;
      for (int j = 0; j < Cells; ++j, from += pitch) {
        Vector column[Cells];
        TARN_UNROLL for (int i = 0; i < Cells; ++i) column[i] = load(from + i * row_stride);
        to_points<Side, Cells>(column, half[j]);
      }
      float* to = target;
      for (int i = 0; i < Side; ++i) {
        Vector row[Cells];
        Vector points[Side];
        TARN_UNROLL for (int j = 0; j < Cells; ++j) row[j] = half[j][i];
        to_points<Side, Cells>(row, points);
        TARN_UNROLL for (int j = 0; j < Side; ++j, to += point_stride) store(points[j], to);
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
      Vector half[Side][kTileOutputs];
      const float* from = source;
      for (auto& transformed : half) {
        Vector row[Side];
        TARN_UNROLL for (int j = 0; j < Side; ++j, from += point_stride) row[j] = load(from);
        to_outputs<Side>(row, transformed);
      }
      const Vector bias = epilogue.bias != nullptr ? load_first(epilogue.bias + c, channels - c) : zero();
      const bool plain = tile.rows == kTileOutputs && channels - c >= kLanes;
      float* to = image.values + tile.origin + c;
      for (int j = 0; j < tile.columns; ++j, to += channels) {
        Vector column[Side];
        Vector outputs[kTileOutputs];
        TARN_UNROLL for (int i = 0; i < Side; ++i) column[i] = half[i][j];
        to_outputs<Side>(column, outputs);
        TARN_UNROLL for (Vector& output : outputs) output = output + bias;
        if (epilogue.relu) {
          TARN_UNROLL for (Vector& output : outputs) output = rectified(output);
        }
        TARN_UNROLL for (int i = 0; i < kTileOutputs; ++i) {
          if (plain) {
            store(outputs[i], to + i * row_stride);
          } else if (i < tile.rows) {
            store_first(outputs[i], to + i * row_stride, channels - c);
          }
        }
      }
    }
  }
}

void transform_inputs(int64_t side, const ImageTiles& tiles, const Spectra& spectra) {
  (side == 6 ? to_spectra<6, 6> : to_spectra<8, 8>)(tiles, spectra);
}

void transform_grads(int64_t side, const ImageTiles& tiles, const Spectra& spectra) {
  (side == 6 ? to_spectra<6, kTileOutputs> : to_spectra<8, kTileOutputs>)(tiles, spectra);
}

void transform_outputs(int64_t side, const Spectra& spectra, const OutputImage& image) {
  (side == 6 ? from_spectra<6> : from_spectra<8>)(spectra, image);
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void transform_inputs(Isa isa, int64_t side, const ImageTiles& tiles, const Spectra& spectra) {
  TARN_FOR_ISA(isa, transform_inputs)(side, tiles, spectra);
}

void transform_grads(Isa isa, int64_t side, const ImageTiles& tiles, const Spectra& spectra) {
  TARN_FOR_ISA(isa, transform_grads)(side, tiles, spectra);
}

void transform_outputs(Isa isa, int64_t side, const Spectra& spectra, const OutputImage& image) {
  TARN_FOR_ISA(isa, transform_outputs)(side, spectra, image);
}

}  // namespace tarn::cpu::simd
#endif
