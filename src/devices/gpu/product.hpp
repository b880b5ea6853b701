#pragma once

#include <array>
#include <optional>

#include "devices/gpu/recipe.hpp"

namespace tarn::gpu {

/// One digit of an index that counts through several axes at once.
struct Digit {
  int64_t size = 1;
  /// The distance in A from one value of the digit to the next.
  int64_t a = 0;
  /// That distance in C for a digit of the rows, and in B for a digit of the steps.
  int64_t other = 0;
  /// For a spatial digit, the step in positions along its axis of A.
  int64_t position = 0;
};

/// From slowest to fastest: sample, depth, height, width, channel.
using Digits = std::array<Digit, 5>;

/// One spatial axis of A: the position that the first row reads at the first step, and how many positions there are.
struct Bound {
  int64_t origin = 0;
  int64_t extent = 1;
};

/// `C[row][column] = bias[column] + the sum over steps of A[row][step] * B[step][column]`, for each group, where A is
/// never laid out as a matrix. A matrix product and each pass of a convolution are choices of digits.
///
/// For a CPU, A must hold every position that is read, and `b_column` must be 1.
struct Product {
  Place a;
  Place b;
  Place c;
  std::optional<Place> bias{};
  Digits rows{};
  Digits steps{};
  std::array<Bound, 3> bounds{};
  /// Where the first row is in A at the first step. Negative if that is on padding.
  int64_t a_start = 0;
  int64_t columns = 1;
  int64_t b_column = 1;
  int64_t c_column = 1;
  int64_t groups = 1;
  int64_t a_group = 0;
  int64_t b_group = 0;
  int64_t c_group = 0;
  /// Whether the product fills C without gaps, so that parts of the steps can be summed apart and then added.
  bool fills_c = true;
};

void add_product(Recipe& recipe, const Product& product);

}  // namespace tarn::gpu
