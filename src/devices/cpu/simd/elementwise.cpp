// The steps of element-wise formulas, each as one loop over a block that lies in the first-level cache.

#include "devices/cpu/simd/elementwise.hpp"

#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

// After foreach_target.h, so that it is read for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

HWY_INLINE Vector keep_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }

// Highway's functions hold only on part of the number line, so the ends are set here.
HWY_INLINE Vector exponential(Vector x) {
  return keep_nan(x, hn::Exp(kFloats, hn::Min(hn::Max(x, splat(-200)), splat(100))));
}

HWY_INLINE Vector logarithm(Vector x) {
  using Limits = std::numeric_limits<float>;
  const Vector edge = hn::IfThenElse(x == zero(), splat(-Limits::infinity()), hn::Sqrt(x));  // NaN below zero
  return hn::IfThenElse(hn::And(x > zero(), x < splat(Limits::infinity())), hn::Log(kFloats, x), edge);
}

template <bool Sine>
HWY_INLINE Vector wave(Vector x) {
  if (hn::AllTrue(kFloats, hn::Abs(x) < splat(1000))) return Sine ? hn::Sin(kFloats, x) : hn::Cos(kFloats, x);
  std::array<float, kLanes> lanes{};
  store(x, lanes.data());
  for (float& lane : lanes) lane = Sine ? std::sin(lane) : std::cos(lane);
  return load(lanes.data());
}

/// `std::pow`, with all its special cases.
HWY_INLINE Vector raised(Vector base, Vector exponent) {
  using Limits = std::numeric_limits<float>;
  const auto is_one = hn::Or(exponent == zero(), hn::Abs(base) == splat(1));
  const Vector size = hn::IfThenElse(is_one, splat(1), exponential(logarithm(hn::Abs(base)) * exponent));
  const Vector half = exponent * splat(0.5F);
  const Vector whole = hn::IfThenElse(hn::Floor(half) == half, size, hn::CopySign(size, base));
  const auto has_no_root = hn::And(base<zero(), base> splat(-Limits::infinity()));
  const Vector fractional = hn::IfThenElse(has_no_root, splat(Limits::quiet_NaN()), size);
  return hn::IfThenElse(hn::Floor(exponent) == exponent, whole, fractional);
}

/// `exp(-x)` for x of at least zero, in half the steps of the general one. It is zero below 1e-38.
HWY_INLINE Vector decay(Vector x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // leaves a power's exponent in the lowest bits
  const Vector biased = hn::NegMulAdd(x, splat(1.44269504F), splat(kRounder));
  const Vector power = biased - splat(kRounder);
  const Vector rest = hn::MulAdd(power, splat(-2.12194440e-4F), hn::MulAdd(power, splat(0.693359375F), x));
  Vector series = splat(1.0F / 720);
  TARN_UNROLL for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) series =
      hn::NegMulAdd(series, rest, splat(term));
  const Vector scale = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), biased)));
  return hn::IfThenZeroElse(x > splat(87), series * scale);
}

HWY_INLINE Vector logistic(Vector x) {
  const Vector small = decay(hn::Abs(x));
  return hn::IfThenElse(x < zero(), small, splat(1)) / (splat(1) + small);
}

HWY_INLINE Vector polynomial_at(Vector x, std::initializer_list<float> coefficients) {
  Vector sum = splat(*coefficients.begin());
  TARN_UNROLL for (size_t i = 1; i < coefficients.size(); ++i) sum = hn::MulAdd(sum, x, splat(coefficients.begin()[i]));
  return sum;
}

/// Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7.
HWY_INLINE Vector error_function(Vector x) {
  const Vector t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  const Vector factor = polynomial_at(t, {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F});
  return hn::CopySign(splat(1) - factor * t * decay(x * x), x);
}

/// `1/2 + x P(x^2) / Q(x^2)` up to `bound` on either side, and 0 or 1 beyond.
HWY_INLINE Vector rational_step(Vector x, float bound, std::initializer_list<float> p, std::initializer_list<float> q) {
  const Vector square = x * x;
  const Vector inside = hn::MulAdd(x, polynomial_at(square, p) / polynomial_at(square, q), splat(0.5F));
  return hn::IfThenElse(square > splat(bound * bound), hn::IfThenElseZero(x > zero(), splat(1)), inside);
}

// Minimax fits, which need no exponential. In float32 the normal distribution's is good to 1.5e-7, and the slope's to
// 3e-7.
HWY_INLINE Vector gelu(Vector x) {
  return x *
         rational_step(x, 5.5F,
                       {2.27490684e-08F, 6.35213064e-06F, 0.000168829065F, 0.00467728078F, 0.0338529907F, 0.398942232F},
                       {1.19749632e-06F, 7.36485381e-05F, 0.00188446394F, 0.0286460649F, 0.251522779F, 1});
}

HWY_INLINE Vector gelu_slope(Vector x) {
  return rational_step(x, 6,
                       {1.90882858e-07F, 3.58504622e-05F, 2.41896778e-05F, 0.0142091503F, -0.0307431687F, 0.797884524F},
                       {8.88740669e-06F, 0.00019352154F, 0.0035287689F, 0.0410647914F, 0.294806033F, 1});
}

template <auto Step, bool Leaky>
HWY_INLINE Vector evaluate(Vector a, Vector b, Vector c, Vector k, Vector l) {
  if constexpr (std::is_same_v<decltype(Step), Compound>) {
    using enum Compound;
    if constexpr (Step == Copy) return a;
    if constexpr (Step == Scale) return a * k;
    if constexpr (Step == ScaleAdd) return hn::MulAdd(a, k, c);
    if constexpr (Step == MultiplyAdd) return hn::MulAdd(a, b, c);
    if constexpr (Step == MultiplySubtract) return hn::NegMulAdd(a, b, c);
    if constexpr (Step == SubtractMultiply) return (a - b) * c;
    if constexpr (Step == RectifiedMultiplyAdd) return rectified(hn::MulAdd(a, b, c));
    if constexpr (Step == ClampedMultiplyAdd) return rectified(hn::MulAdd(a, b, c), k);
    if constexpr (Step == ClampGrad) return hn::IfThenElseZero(hn::And(b > k, b < l), a);
    if constexpr (Step == ExpBelow) return decay((b - a) * k);
    if constexpr (Step == Gelu) return gelu(a);
    if constexpr (Step == GeluGrad) return a * gelu_slope(b);
    if constexpr (Step == Silu) return a * logistic(a);
    if constexpr (Step == SiluGrad) {
      const Vector gate = logistic(b);
      return a * gate * hn::MulAdd(b, splat(1) - gate, splat(1));
    }
  } else {
    using enum Opcode;
    if constexpr (Step == Add) return a + b;
    if constexpr (Step == Subtract) return a - b;
    if constexpr (Step == Multiply) return a * b;
    if constexpr (Step == Divide) return a / b;
    if constexpr (Step == Power) return raised(a, b);
    if constexpr (Step == Less) return hn::IfThenElseZero(a < b, splat(1));
    if constexpr (Step == Equal) return hn::IfThenElseZero(a == b, splat(1));
    if constexpr (Step == Select) return hn::IfThenElse(a == zero(), c, b);
    if constexpr (Step == Abs) return hn::Abs(a);
    if constexpr (Step == Sqrt) return hn::Sqrt(a);
    if constexpr (Step == Exp) return exponential(a);
    if constexpr (Step == Log) return logarithm(a);
    if constexpr (Step == Tanh) return keep_nan(a, hn::Tanh(kFloats, a));
    if constexpr (Step == Erf) return error_function(a);
    if constexpr (Step == Sin || Step == Cos) return wave<Step == Sin>(a);
    if constexpr (Step == Floor) return hn::Floor(a);
    if constexpr (Step == Sigmoid) return logistic(a);
    if constexpr (Step == Softplus) return rectified(a) + hn::Log1p(kFloats, decay(hn::Abs(a)));
    if constexpr (Step == Clamp) return hn::IfThenElse(a < b, b, hn::IfThenElse(a > c, c, a));
    if constexpr (Step == Rectify) return Leaky ? hn::IfThenElse(a < zero(), a * k, a) : rectified(a);
    if constexpr (Step == RectifyGrad)
      return Leaky ? hn::IfThenElse(b > zero(), a, a * k) : hn::IfThenElseZero(b > zero(), a);
  }
}

template <auto Step, bool Leaky = false>
void over_block(const float* a, const float* b, const float* c, Constants constants, float* result, int64_t count) {
  if constexpr (!Leaky && std::is_same_v<decltype(Step), Opcode>) {
    if constexpr (Step == Opcode::Rectify || Step == Opcode::RectifyGrad) {
      if (constants.k != 0) return over_block<Step, true>(a, b, c, constants, result, count);
    }
  }
  const Vector k = splat(constants.k);
  const Vector l = splat(constants.l);
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes)
    store(evaluate<Step, Leaky>(load(a + i), load(b + i), load(c + i), k, l), result + i);
  if (const int64_t left = count - i; left > 0) {
    const Vector last =
        evaluate<Step, Leaky>(load_first(a + i, left), load_first(b + i, left), load_first(c + i, left), k, l);
    store_first(last, result + i, left);
  }
}

/// `random::uniform`, a vector at a time.
void fill_uniform(random::Stream stream, uint32_t first, uint32_t step, float* result, int64_t count) {
  constexpr hn::RebindToUnsigned<Floats> kWords;
  const auto word = [&](uint32_t value) HWY_ATTR { return hn::Set(kWords, value); };
  const auto mix = [&](auto x) HWY_ATTR {
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), word(random::kMixFactors[0]));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<13>(x)), word(random::kMixFactors[1]));
    return hn::Xor(x, hn::ShiftRight<16>(x));
  };
  auto elements = hn::Mul(hn::Iota(kWords, 0), word(step)) + word(first + stream.inner);
  for (int64_t i = 0; i < count; i += kLanes, elements += word(step * uint32_t{kLanes})) {
    const auto bits = hn::ShiftRight<8>(mix(hn::Xor(mix(elements), word(stream.outer))));
    const Vector whole = hn::ConvertTo(kFloats, hn::BitCast(hn::RebindToSigned<Floats>(), bits));
    store_first(whole * splat(0x1p-24F), result + i, count - i);
  }
}

/// The routine for `step`, which lies from `First` to `Last` in its enumeration.
template <auto First, auto Last>
BlockRoutine routine_among(decltype(First) step) {
  if constexpr (First != Last) {
    if (step != First) return routine_among<static_cast<decltype(First)>(static_cast<int>(First) + 1), Last>(step);
  }
  return over_block<First>;
}

BlockRoutine opcode_routine(Opcode opcode) { return routine_among<Opcode::Add, Opcode::RectifyGrad>(opcode); }

BlockRoutine compound_routine(Compound compound) { return routine_among<Compound::Copy, Compound::SiluGrad>(compound); }

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void fill_uniform(Isa isa, random::Stream stream, uint32_t first, uint32_t step, float* result, int64_t count) {
  TARN_FOR_ISA(isa, fill_uniform)(stream, first, step, result, count);
}

BlockRoutine block_routine(Isa isa, Opcode opcode) { return TARN_FOR_ISA(isa, opcode_routine)(opcode); }
BlockRoutine block_routine(Isa isa, Compound compound) { return TARN_FOR_ISA(isa, compound_routine)(compound); }

}  // namespace tarn::cpu::simd
#endif
