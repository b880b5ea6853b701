// A weighted sum of a few rows, picked by a list. Up to ten vectors of the sum stay in registers while the list goes
// by, so each term costs one load and one multiply-add per vector.

#include "devices/cpu/simd/sparse.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/sparse.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

constexpr int kMaxVectors = 10;

template <int Vectors>
HWY_INLINE void add_vectors(const SparseSum& sum, size_t first, size_t count) {
  if constexpr (Vectors > 1) {
    if (count < Vectors) return add_vectors<Vectors - 1>(sum, first, count);
  }
  const float* from[Vectors];
  Vector totals[Vectors];
  TARN_UNROLL for (size_t v = 0; v < Vectors; ++v) {
    from[v] = sum.source + sum.source_vectors[first + v];
    totals[v] = zero();
  }
  for (const Term& term : sum.terms) {
    const Vector factor = splat(term.factor);
    const int64_t offset = term.offset;
    TARN_UNROLL for (size_t v = 0; v < Vectors; ++v) totals[v] = hn::MulAdd(load(from[v] + offset), factor, totals[v]);
  }
  float* const target = sum.target;
  const int32_t* const places = &sum.target_vectors[first];
  TARN_UNROLL for (size_t v = 0; v < Vectors; ++v) store(load(target + places[v]) + totals[v], target + places[v]);
}

void add_sparse_sum(const SparseSum& sum) {
  const size_t vectors = sum.source_vectors.size();
  for (size_t first = 0; first < vectors;) {
    const size_t left = vectors - first;
    const size_t count = left <= kMaxVectors ? left : std::min<size_t>(kMaxVectors, (left + 1) / 2);
    add_vectors<kMaxVectors>(sum, first, count);
    first += count;
  }
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

AddSparseSum sparse_sum_routine(Isa isa) { return TARN_FOR_ISA(isa, add_sparse_sum); }

}  // namespace tarn::cpu::simd
#endif
