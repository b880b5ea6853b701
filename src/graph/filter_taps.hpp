#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace tarn {

/// The neighbouring entries of an axis that make one entry of another.
template <class Real>
struct Taps {
  int64_t first = 0;
  std::vector<Real> weights{};
};

inline double catmull_rom(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// For one entry of an axis that is scaled from `given` entries to `scaled`. The filter is Pillow's bilinear or bicubic
/// one, which widens as the axis shrinks, so that every entry counts.
template <class Real>
Taps<Real> filter_taps(int64_t given, int64_t scaled, int64_t entry, bool bicubic) {
  const double step = static_cast<double>(given) / static_cast<double>(scaled);
  const double widening = std::max(step, 1.0);
  const double reach = widening * (bicubic ? 2 : 1);
  const double centre = (static_cast<double>(entry) + 0.5) * step;
  Taps<Real> taps{std::max<int64_t>(std::llround(centre - reach), 0)};
  double total = 0;
  for (int64_t at = taps.first; at < std::min<int64_t>(std::llround(centre + reach), given); ++at) {
    const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / widening;
    total += taps.weights.emplace_back(bicubic ? catmull_rom(distance) : std::max(1 - distance, 0.0));
  }
  for (Real& weight : taps.weights) weight /= static_cast<Real>(total);
  return taps;
}

}  // namespace tarn
