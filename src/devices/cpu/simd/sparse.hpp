#pragma once

#include "devices/cpu/simd/products.hpp"

namespace tarn::cpu::simd {

struct Term {
  int32_t offset;
  float factor;
};

/// For each `v`: `target[target_vectors[v]...] += sum over the terms of factor * source[offset +
/// source_vectors[v]...]`, a whole vector wide.
struct SparseSum {
  std::span<const Term> terms;
  const float* source;
  Offsets source_vectors;
  float* target;
  Offsets target_vectors;
};

using AddSparseSum = void (*)(const SparseSum& sum);

/// The routine itself, since it is called for every few terms.
AddSparseSum sparse_sum_routine(Isa isa);

}  // namespace tarn::cpu::simd
