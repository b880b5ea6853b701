#include "train/augmenter.hpp"

#include <doctest/doctest.h>

#include <numeric>
#include <set>

#include "tarn/error.hpp"
#include "train/batcher.hpp"

namespace tarn::test {
namespace {

using Outcomes = std::set<std::vector<float>>;

/// Everything that augmenting the values 1, 2, 3, ... gives.
Outcomes outcomes(const Augmentation& options, const Shape& shape) {
  Augmenter augmenter(options, shape);
  Outcomes seen;
  for (uint64_t key = 0; key < 400; ++key) {
    std::vector<float> values(static_cast<size_t>(shape.elements()));
    std::iota(values.begin(), values.end(), 1.0F);
    augmenter.apply(values, key);
    seen.insert(values);
  }
  return seen;
}

}  // namespace

TEST_CASE("augmentation gives exactly the stated variants, alike on all channels") {
  CHECK(outcomes({}, {3}) == Outcomes{{1, 2, 3}});
  CHECK(outcomes({.flip = true}, {2, 1, 2}) == Outcomes{{1, 2, 3, 4}, {2, 1, 4, 3}});
  CHECK(outcomes({.shift = 1}, {2, 3}) == Outcomes{{1, 2, 3, 4, 5, 6}, {0, 1, 2, 0, 4, 5}, {2, 3, 0, 5, 6, 0}});
  CHECK(outcomes({.shift = 5}, {2, 2, 1}) == Outcomes{{1, 2, 3, 4}, {0, 1, 0, 3}, {2, 0, 4, 0}});
  CHECK(outcomes({.cutout = 1}, {1, 2, 2}) ==
        Outcomes{{1, 2, 3, 4}, {0, 2, 3, 4}, {1, 0, 3, 4}, {1, 2, 0, 4}, {1, 2, 3, 0}});
  CHECK_THROWS_WITH_AS(outcomes({.flip = true}, {3}), doctest::Contains("spatial axes"), Error);
}

TEST_CASE("an epoch's order is a permutation that the seed and the epoch fix") {
  std::vector<int64_t> order = shuffled_order(100, 1, 1);
  CHECK(order == shuffled_order(100, 1, 1));
  CHECK(order != shuffled_order(100, 2, 1));
  CHECK(order != shuffled_order(100, 1, 2));
  std::ranges::sort(order);
  for (size_t i = 0; i < 100; ++i) CHECK(order.at(i) == i);
}

}  // namespace tarn::test
