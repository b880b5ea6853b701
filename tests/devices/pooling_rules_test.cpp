// The corners of the definition, against values worked out from it.

#include <cmath>
#include <limits>

#include "devices/pooling_support.hpp"

namespace tarn::test::pooling {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

TEST_SUITE_BEGIN("pooling");

TEST_CASE("ceil mode drops a window that would start past the input") {
  MaxPool pool({.kernel_size = 2, .stride = 2, .padding = 1, .ceil_mode = true});
  CHECK(run(pool, row({1, 2, 3, 4, 5})).to_vector() == Floats{1, 3, 5});
}

TEST_CASE("an average never counts the overhang of ceil mode") {
  AvgPool unpadded({.kernel_size = 2, .stride = 2, .ceil_mode = true});
  check_close(run(unpadded, row({1, 2, 3, 4, 5})).to_vector(), {1.5, 3.5, 5});
  check_close(unpadded.backward(row({2, 2, 2})).to_vector(), {1, 1, 1, 1, 2});

  AvgPool padded({.kernel_size = 3, .stride = 2, .padding = 1, .ceil_mode = true});
  check_close(run(padded, row({1, 1, 1, 1, 1, 1})).to_vector(), {2.0F / 3, 1, 1, 0.5});
  check_close(padded.backward(row({3, 3, 3, 2})).to_vector(), {1, 2, 1, 2, 1, 2});
}

TEST_CASE("the three divisors") {
  const auto average = [](bool count_include_pad, std::optional<int64_t> divisor) {
    AvgPool pool({.kernel_size = 2, .padding = 1, .count_include_pad = count_include_pad, .divisor_override = divisor});
    return run(pool, row({4, 8, 12})).to_vector();
  };
  check_close(average(true, {}), {2, 10});
  check_close(average(false, {}), {4, 10});
  check_close(average(false, 4), {1, 5});
}

TEST_CASE("minus infinity is an ordinary value, which padding never beats") {
  MaxPool pool({.kernel_size = 3, .stride = 2, .padding = 1});
  const Tensor x = row({-kInfinity, -kInfinity, -kInfinity, -kInfinity});
  CHECK(run(pool, x).to_vector() == Floats{-kInfinity, -kInfinity});
  CHECK(pool.indices().to_vector<int64_t>() == Indices{0, 1});
  CHECK(pool.backward(row({1, 2})).to_vector() == Floats{1, 2, 0, 0});
  CHECK(pool.forward(x, Mode::Inference).to_vector() == Floats{-kInfinity, -kInfinity});
}

TEST_CASE("the first NaN is the maximum") {
  MaxPool pool({.kernel_size = 2});
  const Tensor x = row({0, kNaN, kNaN, kInfinity, kNaN, kNaN});
  for (const Mode mode : {Mode::Inference, Mode::Training}) {
    for (const float value : run(pool, x, mode).to_vector()) CHECK(std::isnan(value));
  }
  CHECK(pool.indices().to_vector<int64_t>() == Indices{1, 2, 4});
}

TEST_CASE("a window that misses the input, or an empty output, is refused") {
  check_refused({"max_pool", "holds no position"}, [] {
    MaxPool({.kernel_size = 2, .padding = 1, .dilation = 2}).build({1, 1, 1}, device());
  });
  check_refused({"max_pool", "the output is empty"}, [] {
    MaxPool({.kernel_size = 3, .stride = 2, .dilation = 2}).build({1, 1, 4}, device());
  });
}

TEST_CASE("the first of equal maxima takes all the gradient") {
  MaxPool pool({.kernel_size = 2});
  const Tensor y = run(pool, tensor({1, 1, 2, 2}, {1, 2, 2, 2}));
  CHECK(pool.backward(ones_like(y)).to_vector() == Floats{0, 1, 0, 0});
}

TEST_CASE("overlapping windows add their gradients") {
  MaxPool pool({.kernel_size = 2, .stride = 1});
  run(pool, row({1, 3, 2}));
  CHECK(pool.backward(row({1, 1})).to_vector() == Floats{0, 2, 0});
}

TEST_CASE("overwriting the output does not change the gradient") {
  const auto gradient = [](Layer&& pool) {
    const Tensor y = run(pool, row({3, 4, 5, 0}));
    y.write<float>(Floats{-7, 9});
    return pool.backward(row({10, 20})).to_vector();
  };
  CHECK(gradient(MaxPool({.kernel_size = 2})) == Floats{0, 10, 20, 0});
  check_close(gradient(AvgPool({.kernel_size = 2})), {5, 5, 10, 10});
  check_close(gradient(LpPool({.kernel_size = 2})), {6, 8, 20, 0});
  const Floats drawn = gradient(StochasticPool({.kernel_size = 2}));
  CHECK((drawn == Floats{10, 0, 20, 0} || drawn == Floats{0, 10, 20, 0}));
}

TEST_CASE("more than 2^31 elements are refused with the limit") {
  check_refused({"2147483647"}, [] { MaxPool({.kernel_size = 2}).build({2, 1, 32768, 32769}, device()); });
  check_refused({"max_pool", "2147483647"}, [] { MaxPool({.output_size = 32768}).build({1, 4, 2, 2}, device()); });
}

TEST_CASE("Lp pooling takes absolute values, and has no gradient where it is zero") {
  LpPool pool({.kernel_size = 2, .norm_type = 3});
  check_close(run(pool, row({0, 0, -2, 0})).to_vector(), {0, 2});
  check_close(pool.backward(row({1, 1})).to_vector(), {0, 0, -1, 0});
}

TEST_CASE("the later window wins a shared position in unpooling, and alone gets its gradient") {
  MaxPool pool({.kernel_size = 2, .stride = 1});
  run(pool, row({1, 3, 2}));
  MaxUnpool unpool;
  const Tensors inputs{row({5, 7}), pool.mask()};
  unpool.build_all(inputs, device());
  CHECK(unpool.forward_all(inputs).front().to_vector() == Floats{0, 7, 0});
  CHECK(unpool.backward(row({1, 2, 3})).to_vector() == Floats{0, 2});
}

TEST_CASE("integer averages round to nearest even") {
  const Tensor x(device(), Array({1, 1, 8}, std::vector<int8_t>{0, 1, 1, 2, -2, -3, 127, 127}));
  CHECK(avg_pool(x, {.kernel_size = 2}).read().to_vector() == Floats{0, 2, -2, 127});
  const Tensor sixths(device(), Array({1, 1, 12}, std::vector<uint8_t>{9, 0, 0, 0, 0, 0, 15, 0, 0, 0, 0, 0}));
  CHECK(avg_pool(sixths, {.kernel_size = 6}).read().to_vector() == Floats{2, 2});
}

TEST_CASE("stochastic pooling: the weighted mean in inference, and nothing from a window with no positive value") {
  StochasticPool pool({.kernel_size = 3});
  check_close(run(pool, row({1, 3, -5, -1, 0, -2}), Mode::Inference).to_vector(), {2.5, 0});
  CHECK(run(pool, row({0, 3, -5, -1, 0, -2})).to_vector() == Floats{3, 0});
  CHECK(pool.indices().to_vector<int64_t>() == Indices{1, -1});
  CHECK(pool.indices(IndexConvention::OnnxColumnMajor).to_vector<int64_t>() == Indices{1, -1});
  CHECK(pool.backward(row({4, 5})).to_vector() == Floats{0, 4, 0, 0, 0, 0});
}

TEST_CASE("stochastic pooling draws in proportion to the values, anew at each call") {
  constexpr int64_t kWindows = 20000;
  const Floats window{1, -3, 2, 0, 3, 4};
  Floats values;
  for (int64_t i = 0; i < kWindows; ++i) values.insert(values.end(), window.begin(), window.end());
  const Tensor x = tensor({100, kWindows / 100, 2, 3}, values);
  StochasticPool pool({.kernel_size = {2, 3}});
  const Floats y = run(pool, x).to_vector();
  const Indices first = pool.indices().to_vector<int64_t>();
  pool.forward(x);
  const Indices second = pool.indices().to_vector<int64_t>();

  // The pairs of draws test the probabilities and the independence of the two calls at once.
  std::array<std::array<double, 6>, 6> counts{};
  Floats drawn;
  for (size_t i = 0; i < first.size(); ++i) {
    ++counts.at(static_cast<size_t>(first[i])).at(static_cast<size_t>(second[i]));
    drawn.push_back(window[static_cast<size_t>(first[i])]);
  }
  CHECK(y == drawn);
  double chi_square = 0;
  for (size_t a = 0; a < window.size(); ++a) {
    for (size_t b = 0; b < window.size(); ++b) {
      const double expected = kWindows * std::max(window[a], 0.0F) * std::max(window[b], 0.0F) / 100.0;
      if (expected == 0) CHECK(counts[a][b] == 0);
      if (expected > 0) chi_square += std::pow(counts[a][b] - expected, 2) / expected;
    }
  }
  CHECK(chi_square < 37.7);  // 15 degrees of freedom, p = 0.001
}

TEST_SUITE_END();

}  // namespace tarn::test::pooling
