#include "devices/cpu/simd/isa.hpp"

#include <hwy/cache_control.h>
#include <hwy/targets.h>

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

namespace tarn::cpu::simd {
namespace {

/// Intel's processors have the instruction too, but at half the rate of float32.
bool has_fast_pairs() {
#if HWY_ARCH_X86
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace

Isa choose_isa(std::string_view cap, bool may_round) {
  static const int64_t available = hwy::SupportedTargets() & HWY_TARGETS;
  if ((available & HWY_AVX3) != 0 && (cap == "auto" || cap == "avx512"))
    return {HWY_AVX3, 16, "avx512", may_round && has_fast_pairs()};
  if ((available & HWY_AVX2) != 0 && cap != "baseline") return {HWY_AVX2, 8, "avx2"};
  return {HWY_STATIC_TARGET, HWY_STATIC_TARGET <= HWY_AVX3 ? 16 : HWY_STATIC_TARGET == HWY_AVX2 ? 8 : 4, "baseline"};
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
