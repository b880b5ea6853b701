// CUDA C++ for the host's compiler, as far as the kernels use it. One block runs at a time, so shared memory is static.

#include "host_kernel.hpp"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

typedef unsigned long size_t;

static Index3 threadIdx, blockIdx;
static void (*__syncthreads)();
static float scratch[kMostSharedBytes / 4] __align__(16);

template <class A, class B> static auto min(A a, B b) -> decltype(a + b) { return a < b ? a : b; }
template <class A, class B> static auto max(A a, B b) -> decltype(a + b) { return a > b ? a : b; }
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
#define copysign __builtin_copysignf
#define cos __builtin_cosf
#define erf __builtin_erff
#define exp __builtin_expf
#define fabs __builtin_fabsf
#define floor __builtin_floorf
#define fmax __builtin_fmaxf
#define fmin __builtin_fminf
#define log __builtin_logf
#define log1p __builtin_log1pf
#define pow __builtin_powf
#define rint __builtin_rintf
#define sin __builtin_sinf
#define sqrt __builtin_sqrtf
#define tanh __builtin_tanhf

template <int... I> struct Indices {};

template <auto Kernel, class... Parameters, int... I>
static HostKernel export_kernel(const char* name, void (*)(Parameters...), Indices<I...>) {
  return {name,
          [](void** arguments, long* packed) { (__builtin_memcpy(packed + I, arguments[I], sizeof(Parameters)), ...); },
          [](const long* packed) { Kernel(*(Parameters*)(packed + I)...); },
          &__syncthreads, &threadIdx, &blockIdx, scratch};
}

template <int Count, int... I> struct UpTo : UpTo<Count - 1, Count - 1, I...> {};
template <int... I> struct UpTo<0, I...> : Indices<I...> {};
template <class... Parameters> UpTo<sizeof...(Parameters)> indices_of(void (*)(Parameters...)) { return {}; }

#define EXPORT_KERNEL(name) HostKernel host_kernel = export_kernel<name>(#name, name, indices_of(name));
