#include "support/helpers.hpp"

namespace tarn::test {

TEST_CASE("a memory bank gives the distance to its nearest entry, and holds all that it has room for") {
  const Tensor seen = random_tensor({3, 16, 2, 3}, 1);
  const Tensor other = random_tensor({2, 16, 2, 3}, 2);
  MemoryBank bank({.size = 1030});
  bank.build(seen.shape(), device());
  bank.train();
  CHECK(bank(seen).to_vector().front() == 1);
  bank.eval();
  CHECK(std::ranges::max(bank(seen).to_vector()) < 1e-3);

  const auto rows = [](const Tensor& x) {
    return reshape(permute(x / sqrt(sum(x * x, {1})), {0, 2, 3, 1}), {x.shape().elements() / 16, 16});
  };
  const Tensor wanted = 1 - max(matmul(rows(other), rows(seen), {.b = true}), {1});
  CHECK(relative_error(bank(other).read(), reshape(wanted, {2, 1, 2, 3}).read()) < 1e-3);
}

TEST_CASE("a full memory bank averages what it knows, and still takes in what is new") {
  const Tensor usual = random_tensor({1, 16, 2, 2}, 1);
  const Tensor unusual = random_tensor(usual.shape(), 2);
  MemoryBank bank({.size = 13});
  bank.build(usual.shape(), device());
  const auto distance = [&](const Tensor& x, Mode mode) {
    bank.set_mode(mode);
    return mean(bank(x)).item();
  };
  for (uint64_t seed = 3; seed < 60; ++seed) distance(usual + random_tensor(usual.shape(), seed) * 0.3, Mode::Training);
  // One noisy copy is 0.04 away.
  CHECK(distance(usual, Mode::Inference) < 0.015);
  CHECK(distance(unusual, Mode::Training) > 0.4);
  CHECK(distance(unusual, Mode::Inference) < 1e-3);
  CHECK(distance(usual, Mode::Inference) < 0.02);
  CHECK_FAILS("size = 13 is less than the 16 positions", distance(random_tensor({1, 16, 4, 4}), Mode::Training));
}

}  // namespace tarn::test
