#pragma once

#include <array>
#include <cstdint>

/// The counter-based generator behind `op::Uniform`. It uses only 32-bit arithmetic, so every device can match it.
namespace tarn::random {

/// MurmurHash3's finalising constants.
constexpr std::array<uint32_t, 2> kMixFactors{0x85ebca6bU, 0xc2b2ae35U};

/// A bijection in which every input bit affects every output bit.
constexpr uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * kMixFactors[0];
  x = (x ^ (x >> 13)) * kMixFactors[1];
  return x ^ (x >> 16);
}

/// The two words that select one sample's numbers.
struct Stream {
  uint32_t outer;
  uint32_t inner;
};

constexpr Stream stream(uint64_t key, int64_t counter, int64_t sample) {
  const uint32_t call = mix(static_cast<uint32_t>(counter) ^ static_cast<uint32_t>(key));
  const uint32_t inner = mix(call + mix(static_cast<uint32_t>(sample) ^ static_cast<uint32_t>(key >> 32)));
  return {mix(call ^ 0x9e3779b9U), inner};
}

/// The number for an element of a sample, counted channels first.
constexpr float uniform(Stream stream, uint32_t element) {
  return static_cast<float>(static_cast<int32_t>(mix(mix(element + stream.inner) ^ stream.outer) >> 8)) * 0x1p-24F;
}

/// A key that is unrelated to `key` and to those derived with other values of `part`.
constexpr uint64_t derive(uint64_t key, uint64_t part) {
  uint64_t x = key + (part + 1) * 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 33)) * 0xff51afd7ed558ccdU;
  x = (x ^ (x >> 33)) * 0xc4ceb9fe1a85ec53U;
  return x ^ (x >> 33);
}

}  // namespace tarn::random
