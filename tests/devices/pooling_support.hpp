#pragma once

#include <doctest/doctest.h>

#include <random>
#include <vector>

#include "support/devices.hpp"
#include "tarn/error.hpp"
#include "tarn/pooling_layers.hpp"

namespace tarn::test::pooling {

using Floats = std::vector<float>;
using Indices = std::vector<int64_t>;

inline Tensor tensor(const Shape& shape, const Floats& values) { return {device(), Array(shape, values)}; }

/// One sample with one channel and one axis.
inline Tensor row(const Floats& values) { return tensor({1, 1, std::ssize(values)}, values); }

/// Whole numbers from 0 to 99, which every element type holds exactly.
inline Array whole_numbers(const Shape& shape, uint32_t seed) {
  std::mt19937 random(seed);
  Floats values(static_cast<size_t>(shape.elements()));
  for (float& value : values) value = static_cast<float>(random() % 100);
  return {shape, values};
}

/// Builds the layer for `x` and runs it.
inline Tensor run(Layer& layer, const Tensor& x, Mode mode = Mode::Training) {
  layer.build(x.shape(), device());
  return layer.forward(x, mode);
}

inline Tensor ones_like(const Tensor& other) { return Tensor::full(device(), other.shape(), 1); }

inline void check_close(const Floats& actual, const Floats& expected, double tolerance = 1e-5) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) CHECK(actual[i] == doctest::Approx(expected[i]).epsilon(tolerance));
}

/// Checks that `action` throws an Error whose message has each of `parts`.
template <class Action>
void check_refused(const std::vector<std::string>& parts, Action action) {
  std::string message = "nothing was thrown";
  try {
    action();
  } catch (const Error& error) {
    message = error.what();
  }
  for (const std::string& part : parts)
    CHECK_MESSAGE(message.find(part) != std::string::npos, message, " lacks ", part);
}

}  // namespace tarn::test::pooling
