// Winograd's transforms, with channels across the lanes. Each is a small transform down the columns of a tile and then
// along its rows. The points come in pairs of opposite sign, so even and odd parts are computed once for both.

#include "devices/cpu/simd/winograd.hpp"

#include <array>

#include "devices/cpu/simd/lookahead.hpp"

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

/// What a kernel's value at a pair of points is divided by, or with -1 at zero: its distances from all other points.
template <int Side>
constexpr float kernel_factor(int pair) {
  const double square = pair < 0 ? 0 : winograd_point(Side, pair) * winograd_point(Side, pair);
  double product = pair < 0 ? 1 : 2 * square;
  for (int other = 0; other < Side / 2 - 1; ++other)
    product *= other == pair ? 1 : square - winograd_point(Side, other) * winograd_point(Side, other);
  return static_cast<float>(1 / product);
}

/// 4 values are outputs or their gradients, `Side` are inputs, and the others a kernel.
template <int Side, int Size>
constexpr float factor_for(int pair) {
  return Size == Side || Size == kTileOutputs ? 1 : kernel_factor<Side>(pair);
}

HWY_INLINE Vector scaled(Vector x, float factor) { return factor == 1 ? x : x * splat(factor); }

/// Every other value of `x`, as the coefficients of a polynomial.
template <int Count>
HWY_INLINE Vector polynomial(const Vector* x, float at) {
  if constexpr (Count > 2) return scale_add(polynomial<Count - 2>(x + 2, at), at, x[0]);
  return x[0];
}

/// Takes inputs to points, each with the polynomial that is zero at all other points; or takes gradients or a kernel,
/// as the coefficients of a polynomial, to its values at the points.
template <int Side, int Size, int Pair = 0>
HWY_INLINE void to_points(const Vector (&x)[Size], Vector (&y)[Side]) {
  constexpr float kPoint = winograd_point(Side, Pair);
  constexpr float kFactor = factor_for<Side, Size>(Pair);
  Vector even;
  Vector odd;
  if constexpr (Size == Side) {
    even = weigh<Side, Pair>(x + 2);
    odd = weigh<Side, Pair>(x + 1);
  } else {
    even = scaled(polynomial<Size>(x, kPoint * kPoint), kFactor);
    odd = polynomial<Size - 1>(x + 1, kPoint * kPoint);
  }
  y[1 + 2 * Pair] = scale_add(odd, kPoint * kFactor, even);
  y[2 + 2 * Pair] = kPoint * kFactor == 1 ? even - odd : hn::NegMulAdd(odd, splat(kPoint * kFactor), even);
  if constexpr (Pair + 2 < Side / 2) {
    to_points<Side, Size, Pair + 1>(x, y);
  } else if constexpr (Size == Side) {
    y[0] = weigh<Side, -1>(x);
    y[Side - 1] = weigh<Side, -1>(x + 1);
  } else {
    constexpr float kAtZero = factor_for<Side, Size>(-1);
    y[0] = scaled(x[0], kAtZero);
    y[Side - 1] = x[Size - 1];
  }
}

/// The transpose of the second of those.
template <int Side, int Size, int Pair = 0>
HWY_INLINE void from_points(const Vector (&x)[Side], Vector (&y)[Size]) {
  constexpr float kAtZero = factor_for<Side, Size>(-1);
  constexpr float kFactor = factor_for<Side, Size>(Pair);
  const Vector parts[2] = {x[1 + 2 * Pair] + x[2 + 2 * Pair], x[1 + 2 * Pair] - x[2 + 2 * Pair]};
  float factor = kFactor;
  TARN_UNROLL for (int i = 0; i < Size; ++i, factor *= winograd_point(Side, Pair)) {
    if (Pair == 0 && i > 0 && i + 1 < Size) {
      y[i] = scaled(parts[i % 2], factor);
    } else {
      y[i] = scale_add(parts[i % 2], factor, Pair > 0 ? y[i] : i == 0 ? scaled(x[0], kAtZero) : x[Side - 1]);
    }
  }
  if constexpr (Pair + 2 < Side / 2) from_points<Side, Size, Pair + 1>(x, y);
}

/// Finishes a transform whose columns are done.
template <int Side, int Size>
HWY_INLINE void store_points(const Vector (&half)[Size][Side], float* to, int64_t point_stride) {
  for (int i = 0; i < Side; ++i) {
    Vector row[Size];
    Vector points[Side];
    TARN_UNROLL for (int j = 0; j < Size; ++j) row[j] = half[j][i];
    to_points<Side, Size>(row, points);
    TARN_UNROLL for (int j = 0; j < Side; ++j, to += point_stride) store(points[j], to);
  }
}

/// Starts a transform back, along the rows.
template <int Side, int Size>
HWY_INLINE void load_points(const float* from, int64_t point_stride, Vector (&half)[Side][Size]) {
  for (auto& transformed : half) {
    Vector row[Side];
    TARN_UNROLL for (int j = 0; j < Side; ++j, from += point_stride) row[j] = load(from);
    from_points<Side, Size>(row, transformed);
  }
}

template <int Side, int Size>
HWY_INLINE void finish_column(const Vector (&half)[Side][Size], int j, Vector (&values)[Size]) {
  Vector column[Side];
  TARN_UNROLL for (int i = 0; i < Side; ++i) column[i] = half[i][j];
  from_points<Side, Size>(column, values);
}

/// The cache lines to fetch ahead for each transformed vector.
constexpr size_t kFetchedLines = 6;

template <int Side, int Size>
void to_spectra(const float* values, const TiledImage image, const Spectra spectra) {
  Lookahead& wishes = lookahead;
  const size_t fetched = kFetchedLines;
  const int64_t row_stride = image.width * image.pitch;
  float* target = spectra.values;
  for (const ImageTile tile : image.tiles) {
    const bool has_all_rows = tile.top == 0 && tile.bottom == Size;
    for (int64_t c = 0; c < image.channels; c += kLanes) {
      const int64_t lanes = image.channels - c;
      Vector half[Size][Side];
      for (int j = 0; j < Size; ++j) {
        const int64_t top = (tile.position + j) * image.pitch + c;
        Vector column[Size];
        if (j < tile.left || j >= tile.right) {
          TARN_UNROLL for (Vector& point : half[j]) point = zero();
          continue;
        }
        if (has_all_rows && lanes >= kLanes) {
          TARN_UNROLL for (int i = 0; i < Size; ++i) column[i] = load(values + top + i * row_stride);
        } else {
          TARN_UNROLL for (int i = 0; i < Size; ++i) column[i] =
              i >= tile.top && i < tile.bottom ? load_first(values + (top + i * row_stride), lanes) : zero();
        }
        to_points<Side, Size>(column, half[j]);
      }
      store_points<Side, Size>(half, target + c, spectra.point_stride);
      wishes.fetch(fetched);
    }
    target += spectra.pitch;
  }
}

template <int Side>
void from_spectra(const Spectra spectra, const TiledImage image, const Epilogue epilogue, float* values) {
  const int64_t row_stride = image.width * image.pitch;
  const float* source = spectra.values;
  for (const ImageTile tile : image.tiles) {
    for (int64_t c = 0; c < image.channels; c += kLanes) {
      const int64_t lanes = image.channels - c;
      Vector half[Side][kTileOutputs];
      load_points(source + c, spectra.point_stride, half);
      const Vector bias = epilogue.bias != nullptr ? load_first(epilogue.bias + c, lanes) : zero();
      const bool plain = tile.bottom == kTileOutputs && lanes >= kLanes;
      float* to = values + tile.position * image.pitch + c;
      for (int j = 0; j < tile.right; ++j, to += image.pitch) {
        Vector outputs[kTileOutputs];
        finish_column(half, j, outputs);
        TARN_UNROLL for (Vector& output : outputs) output = output + bias;
        if (epilogue.ceiling) {
          TARN_UNROLL for (Vector& output : outputs) output = rectified(output, splat(*epilogue.ceiling));
        }
        TARN_UNROLL for (int i = 0; i < kTileOutputs; ++i) {
          if (plain) {
            store(outputs[i], to + i * row_stride);
          } else if (i < tile.bottom) {
            store_first(outputs[i], to + i * row_stride, lanes);
          }
        }
      }
    }
    source += spectra.pitch;
  }
}

template <int Side, int Kernel = Side + 1 - kTileOutputs>
void kernels_to_points(const Matrix taps, const Target points) {
  for (int64_t c = 0; c < taps.columns; c += kLanes) {
    Vector half[Kernel][Side];
    TARN_UNROLL for (int j = 0; j < Kernel; ++j) {
      Vector column[Kernel];
      TARN_UNROLL for (int i = 0; i < Kernel; ++i) column[i] = load(taps.values + (i * Kernel + j) * taps.stride + c);
      to_points<Side, Kernel>(column, half[j]);
    }
    store_points<Side, Kernel>(half, points.values + c, points.stride);
  }
}

template <int Side, int Kernel = Side + 1 - kTileOutputs>
void points_to_kernels(const Matrix points, const Target taps) {
  for (int64_t c = 0; c < points.columns; c += kLanes) {
    Vector half[Side][Kernel];
    load_points(points.values + c, points.stride, half);
    for (int j = 0; j < Kernel; ++j) {
      Vector column[Kernel];
      finish_column(half, j, column);
      TARN_UNROLL for (int i = 0; i < Kernel; ++i)
          write_first(column[i], taps.values + (i * Kernel + j) * taps.stride + c, points.columns - c, taps.accumulate);
    }
  }
}

void transform_inputs(int64_t side, const float* values, const TiledImage& image, const Spectra& spectra) {
  (side == 6 ? to_spectra<6, 6> : to_spectra<8, 8>)(values, image, spectra);
}

void transform_grads(int64_t side, const float* values, const TiledImage& image, const Spectra& spectra) {
  (side == 6 ? to_spectra<6, kTileOutputs> : to_spectra<8, kTileOutputs>)(values, image, spectra);
}

void transform_outputs(int64_t side, const Spectra& spectra, const TiledImage& image, Epilogue epilogue,
                       float* values) {
  (side == 6 ? from_spectra<6> : from_spectra<8>)(spectra, image, epilogue, values);
}

void transform_kernels(int64_t side, const Matrix& taps, const Target& points) {
  (side == 6 ? kernels_to_points<6> : kernels_to_points<8>)(taps, points);
}

void transform_kernel_grads(int64_t side, const Matrix& points, const Target& taps) {
  (side == 6 ? points_to_kernels<6> : points_to_kernels<8>)(points, taps);
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void transform_inputs(Isa isa, int64_t side, const float* values, const TiledImage& image, const Spectra& spectra) {
  TARN_FOR_ISA(isa, transform_inputs)(side, values, image, spectra);
}

void transform_grads(Isa isa, int64_t side, const float* values, const TiledImage& image, const Spectra& spectra) {
  TARN_FOR_ISA(isa, transform_grads)(side, values, image, spectra);
}

void transform_outputs(Isa isa, int64_t side, const Spectra& spectra, const TiledImage& image, Epilogue epilogue,
                       float* values) {
  TARN_FOR_ISA(isa, transform_outputs)(side, spectra, image, epilogue, values);
}

void transform_kernels(Isa isa, int64_t side, const Matrix& taps, const Target& points) {
  TARN_FOR_ISA(isa, transform_kernels)(side, taps, points);
}

void transform_kernel_grads(Isa isa, int64_t side, const Matrix& points, const Target& taps) {
  TARN_FOR_ISA(isa, transform_kernel_grads)(side, points, taps);
}

}  // namespace tarn::cpu::simd
#endif
