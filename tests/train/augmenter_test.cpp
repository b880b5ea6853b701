#include "train/batcher.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/random.hpp"
#include "support/helpers.hpp"
#include "train/sampler.hpp"

namespace tarn::test {
namespace {

using Outcomes = std::set<std::vector<float>>;

/// Everything that augmenting the values 1, 2, 3, ... gives.
Outcomes outcomes(const Augmentation& options, const Shape& shape) {
  constexpr int64_t kDraws = 400;
  std::vector<float> sample(static_cast<size_t>(shape.elements()));
  std::iota(sample.begin(), sample.end(), 1.0F);
  std::vector<float> values;
  std::vector<ops::SampleChange> changes;
  for (uint64_t key = 0; key < kDraws; ++key) {
    values.insert(values.end(), sample.begin(), sample.end());
    changes.push_back(draw_change(options, shape, key));
  }
  const Array numbers({kDraws, ops::SampleChange::kNumbers}, DType::Int32, std::as_bytes(std::span(changes)));
  const Tensor result =
      ops::augment(Tensor(device(), Array({kDraws, shape.elements()}, values)), Tensor(device(), numbers),
                   Tensor::full(device(), {shape[0]}, 0), shape.batched(kDraws));
  Outcomes seen;
  for (int64_t row = 0; row < kDraws; ++row) seen.insert(result.rows(row, 1).to_vector());
  return seen;
}

}  // namespace

TEST_CASE("augmentation gives exactly the stated variants, alike on all channels") {
  CHECK(outcomes({}, {1, 3}) == Outcomes{{1, 2, 3}});
  CHECK(outcomes({.flip = true}, {2, 1, 2}) == Outcomes{{1, 2, 3, 4}, {2, 1, 4, 3}});
  CHECK(outcomes({.shift = 1}, {2, 3}) == Outcomes{{1, 2, 3, 4, 5, 6}, {0, 1, 2, 0, 4, 5}, {2, 3, 0, 5, 6, 0}});
  CHECK(outcomes({.shift = 5}, {2, 2, 1}) == Outcomes{{1, 2, 3, 4}, {0, 1, 0, 3}, {2, 0, 4, 0}});
  CHECK(outcomes({.cutout = 1}, {1, 2, 2}) ==
        Outcomes{{1, 2, 3, 4}, {0, 2, 3, 4}, {1, 0, 3, 4}, {1, 2, 0, 4}, {1, 2, 3, 0}});
  CHECK_THROWS_WITH_AS(outcomes({.flip = true}, {3}), doctest::Contains("spatial axes"), Error);
}

TEST_CASE("mixing shares have the mean and variance of their Beta distribution") {
  constexpr uint64_t kDraws = 20000;
  for (const double alpha : {0.001, 0.2, 1.0, 4.0}) {
    double mean = 0;
    double variance = 0;
    for (uint64_t key = 0; key < kDraws; ++key) {
      const double share = draw_mix(alpha, random::derive(1, key));
      mean += share / kDraws;
      variance += (share - 0.5) * (share - 0.5) / kDraws;
    }
    CHECK(std::abs(mean - 0.5) < 0.015);
    CHECK(std::abs(variance * (8 * alpha + 4) - 1) < 0.04);
  }
}

TEST_CASE("an epoch's order is a permutation that the seed and the epoch fix") {
  std::vector<int32_t> order = shuffled_order(100, 1, 1);
  CHECK(order == shuffled_order(100, 1, 1));
  CHECK(order != shuffled_order(100, 2, 1));
  CHECK(order != shuffled_order(100, 1, 2));
  std::ranges::sort(order);
  for (size_t i = 0; i < 100; ++i) CHECK(order.at(i) == i);
}

}  // namespace tarn::test
