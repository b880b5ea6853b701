#include "devices/cpu/simd/isa.hpp"

#include <hwy/cache_control.h>
#include <hwy/detect_targets.h>

#if HWY_ARCH_X86
#include <cpuid.h>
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

/// Lets an Isa round if that is asked for, or with "auto" if it is faster.
Isa with_precision(Isa isa, std::string_view precision) {
  unsigned eax = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);  // clang 14 has no name for AVX-VNNI
  isa.vnni = isa.lanes == 16 ? static_cast<bool>(__builtin_cpu_supports("avx512vnni")) : (eax & bit_AVXVNNI) != 0;
  // Without VNNI it takes two multipliers and a third unit to add. AMD has them from Zen 3 on, and Intel, for AVX2,
  // from Skylake on. Each of these extensions came with that generation.
  unsigned ebx = 0;
  unsigned ecx = 0;
  __get_cpuid_count(7, 0, &unused, &ebx, &ecx, &unused);
  const bool has_units = __builtin_cpu_is("amd") ? (ecx & bit_VAES) != 0 : (ebx & bit_CLFLUSHOPT) != 0;
  isa.rounds = precision == "int16" || (precision == "auto" && (isa.vnni || (isa.lanes == 8 && has_units)));
  return isa;
}
#else
int64_t supported_targets() { return 0; }
Isa with_precision(Isa isa, std::string_view /*precision*/) { return isa; }
#endif

}  // namespace

Isa choose_isa(std::string_view cap, std::string_view precision) {
  static const int64_t available = supported_targets() & HWY_TARGETS;
  if ((available & HWY_AVX3) != 0 && (cap == "auto" || cap == "avx512"))
    return with_precision({HWY_AVX3, 16, 32, "avx512"}, precision);
  if ((available & HWY_AVX2) != 0 && cap != "baseline") return with_precision({HWY_AVX2, 8, 16, "avx2"}, precision);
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
