// Eight lanes take a word each in turn, so their multiplications overlap. Every step can be undone, so a change in one
// word always changes the result.
#include "formats/content_hash.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace tarn {
namespace {

uint64_t mix_word(uint64_t hash, uint64_t word) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15U;
  return std::rotl((hash ^ word) * kOdd, 29) * kOdd + 1;
}

}  // namespace

uint64_t content_hash(std::span<const std::byte> bytes, uint64_t seed) {
  std::array<uint64_t, 8> lanes{};
  const auto absorb = [&](const std::byte* block) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      uint64_t word = 0;
      std::memcpy(&word, block + lane * sizeof word, sizeof word);
      lanes[lane] = mix_word(lanes[lane], word);
    }
  };
  uint64_t hash = mix_word(seed, bytes.size());
  for (; bytes.size() >= sizeof lanes; bytes = bytes.subspan(sizeof lanes)) absorb(bytes.data());
  std::array<std::byte, sizeof lanes> rest{};
  if (!bytes.empty()) std::memcpy(rest.data(), bytes.data(), bytes.size());
  absorb(rest.data());
  for (const uint64_t lane : lanes) hash = mix_word(hash, lane);
  return hash;
}

}  // namespace tarn
