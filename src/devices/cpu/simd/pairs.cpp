// Highway 1.0 has no target for AVX-512's bfloat16 instructions, so these loops name them.

#include "devices/cpu/simd/pairs.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>

#define TARN_WITH_PAIRS __attribute__((target("avx512f,avx512bw,avx512bf16")))

namespace tarn::cpu::simd {
namespace {

constexpr int64_t kLanes = 16;

TARN_WITH_PAIRS __mmask16 first_lanes(int64_t count) {
  return static_cast<__mmask16>((1 << std::clamp<int64_t>(count, 0, kLanes)) - 1);
}

/// The lanes of `first` that its mask names, then those of `second`.
TARN_WITH_PAIRS __m512i rounded(const float* first, __mmask16 first_mask, const float* second, __mmask16 second_mask) {
  return reinterpret_cast<__m512i>(
      _mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(second_mask, second), _mm512_maskz_loadu_ps(first_mask, first)));
}

}  // namespace

TARN_WITH_PAIRS void pair_runs(const float* source, Offsets rows, Offsets runs, int64_t length, int64_t stride,
                               float* target) {
  const int64_t last = (length - 1) / (2 * kLanes) * (2 * kLanes);
  const __mmask16 all = first_lanes(kLanes);
  const __mmask16 low = first_lanes(length - last);
  const __mmask16 high = first_lanes(length - last - kLanes);
  for (const int64_t row : rows) {
    float* to = target;
    for (const int64_t run : runs) {
      const float* const from = source + row + run;
      for (int64_t j = 0; j < last; j += 2 * kLanes)
        _mm512_storeu_si512(to + j / 2, rounded(from + j, all, from + j + kLanes, all));
      _mm512_storeu_si512(to + last / 2, rounded(from + last, low, from + last + kLanes, high));
      to += pairs_in(length);
    }
    target += stride;
  }
}

TARN_WITH_PAIRS void pair_rows(const float* source, Offsets rows, int64_t columns, int64_t stride, float* target) {
  // Lane i takes the halves i and 16 + i.
  const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m512i interleaved =
      _mm512_or_si512(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x10001)), _mm512_set1_epi32(kLanes << 16));
  const int64_t last = (columns - 1) / kLanes * kLanes;
  for (size_t i = 0; i < rows.size(); i += 2, target += stride) {
    const bool is_alone = i + 1 == rows.size();
    const float* const first = source + rows[i];
    const float* const second = source + rows[is_alone ? i : i + 1];
    for (int64_t j = 0; j <= last; j += kLanes) {
      const __mmask16 mask = first_lanes(j < last ? kLanes : columns - last);
      const __m512i both = rounded(first + j, mask, second + j, is_alone ? 0 : mask);
      _mm512_storeu_si512(target + j, _mm512_permutexvar_epi16(interleaved, both));
    }
  }
}

}  // namespace tarn::cpu::simd
#else
namespace tarn::cpu::simd {

// No other processor's Isa has `pairs`.
void pair_runs(const float*, Offsets, Offsets, int64_t, int64_t, float*) {}
void pair_rows(const float*, Offsets, int64_t, int64_t, float*) {}

}  // namespace tarn::cpu::simd
#endif
