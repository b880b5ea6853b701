#pragma once

#include <cmath>
#include <numbers>
#include <span>

#include "graph/random.hpp"

namespace tarn {

/// By the method of Box and Muller, since the standard library's distributions differ between implementations.
inline void add_gaussian_noise(std::span<float> values, double deviation, uint64_t key) {
  for (size_t at = 0; deviation > 0 && at < values.size(); at += 2) {
    const uint64_t bits = random::derive(key, at);
    const float radius =
        static_cast<float>(deviation) * std::sqrt(-2 * std::log(static_cast<float>((bits >> 40) + 1) * 0x1p-24F));
    const float angle = static_cast<float>(bits & 0xffffff) * 0x1p-23F * std::numbers::pi_v<float>;
    const float sine = std::sin(angle);
    values[at] += radius * std::cos(angle);
    if (at + 1 < values.size()) values[at + 1] += radius * sine;
  }
}

}  // namespace tarn
