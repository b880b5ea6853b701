#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "graph/composite_ops.hpp"
#include "support/devices.hpp"
#include "tarn/autograd.hpp"
#include "tarn/step.hpp"

namespace tarn::test {

TEST_CASE("attention's memory grows with the positions, and not with their square") {
  constexpr int64_t kPositions = 8192;
  const Device cpu = open_device(DeviceOptions{.threads = 2});
  const Tensor x = Tensor::empty(cpu, {1, 96, kPositions});
  const Step step(cpu, [&] { return grad(x, [&] { return ops::sum(ops::self_attention(x, 2)); }); });
  CHECK(step.arena_bytes() < kPositions * kPositions * sizeof(float) / 8);
}

TEST_CASE("GELU and its slope are within a few roundings everywhere, and exact far from zero") {
  std::vector<float> values{-1e30F, -1e4F, 1e4F, 1e30F};
  for (int i = -8000; i <= 8000; ++i) values.push_back(static_cast<float>(i) / 1000);
  const Tensor x(device(), Array({std::ssize(values)}, values));
  const std::vector<float> y = ops::map(ops::gelu(x)).to_vector();
  const std::vector<float> slopes = grad(x, [&] { return ops::sum(ops::map(ops::gelu(x))); }).to_vector();
  CHECK(std::vector(y.begin(), y.begin() + 4) == std::vector{0.0F, 0.0F, 1e4F, 1e30F});
  double error = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double at = values[i];
    const double below = std::erfc(-at / std::numbers::sqrt2) / 2;
    const double density = std::exp(-at * at / 2) / std::sqrt(2 * std::numbers::pi);
    error = std::max({error, std::abs(y[i] - at * below) / std::max(std::abs(at), 1.0),
                      std::abs(slopes[i] - (below + at * density))});
  }
  CHECK(error < 5e-7);
}

}  // namespace tarn::test
