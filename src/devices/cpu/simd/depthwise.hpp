#pragma once

#include "devices/cpu/simd/products.hpp"

namespace tarn::cpu::simd {

/// The patches of an image whose cells can be read in whole vectors: tap `t` of patch `i` is at
/// `image + origins[i] + taps[t]`. Weights are `[tap][pitch]`.
struct ChannelPatches {
  const float* image;
  Offsets origins;
  Offsets taps;
  int64_t channels;
  int64_t pitch;
};

/// `result[rows[i] + c] = sum over t of patch[i][t][c] * weights[t][c]`
void depthwise(Isa isa, const ChannelPatches& patches, const float* weights, Epilogue epilogue, float* result,
               Offsets rows);

/// `sums[t][c] += sum over i of patch[i][t][c] * grad[i][c]`
void depthwise_weight_grad(Isa isa, const ChannelPatches& patches, const float* grad, float* sums);

}  // namespace tarn::cpu::simd
