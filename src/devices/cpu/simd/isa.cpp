#include "devices/cpu/simd/isa.hpp"

#include <hwy/cache_control.h>
#include <hwy/detect_targets.h>

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

namespace tarn::cpu::simd {
namespace {

#if HWY_ARCH_X86
/// Those of Highway's targets, with the extensions that it takes for granted in each.
int64_t supported_targets() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  return (avx2 ? HWY_AVX2 : 0) | (avx512 ? HWY_AVX3 : 0);
}

/// Intel's processors have the instruction too, but at half the rate of float32.
bool has_fast_pairs() { return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"); }
#else
int64_t supported_targets() { return 0; }
bool has_fast_pairs() { return false; }
#endif

}  // namespace

Isa choose_isa(std::string_view cap, bool may_round) {
  static const int64_t available = supported_targets() & HWY_TARGETS;
  if ((available & HWY_AVX3) != 0 && (cap == "auto" || cap == "avx512"))
    return {HWY_AVX3, 16, 32, "avx512", may_round && has_fast_pairs()};
  if ((available & HWY_AVX2) != 0 && cap != "baseline") return {HWY_AVX2, 8, 16, "avx2"};
  if (HWY_ARCH_ARM_A64) return {HWY_STATIC_TARGET, 4, 32, "neon"};
  if (HWY_STATIC_TARGET <= HWY_AVX3) return {HWY_STATIC_TARGET, 16, 32, "baseline"};
  return {HWY_STATIC_TARGET, HWY_STATIC_TARGET == HWY_AVX2 ? 8 : 4, 16, "baseline"};
}

void pause() { hwy::Pause(); }

// Arm handles denormals at full speed.
DenormalMode::DenormalMode([[maybe_unused]] bool flush) {
#if HWY_ARCH_X86
  saved_ = _mm_getcsr();
  if (flush) _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON);
#endif
}

DenormalMode::~DenormalMode() {
#if HWY_ARCH_X86
  _mm_setcsr(saved_);
#endif
}

}  // namespace tarn::cpu::simd
