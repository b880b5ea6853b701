#include "tasks/scoring.hpp"

#include <Eigen/Core>

#include "tensor/numbers.hpp"

namespace tarn {

SimilaritySum structural_similarity(std::span<const float> a, std::span<const float> b, const SpatialSize& sides) {
  constexpr double kForMeans = 0.01 * 0.01;
  constexpr double kForSpreads = 0.03 * 0.03;
  const auto [planes, height, width] = sides;
  const int64_t down = std::min<int64_t>(7, height);
  const int64_t across = std::min<int64_t>(7, width);
  const auto pixels = static_cast<double>(down * across);
  const double unbiased = pixels / std::max(pixels - 1, 1.0);
  SimilaritySum total;
  // For each column, the sums of a, b, their squares and their product over a window's rows.
  Eigen::Array<double, 5, Eigen::Dynamic> columns(5, width);
  for (int64_t row = 0; row < std::ssize(a) / width; ++row) {
    const auto add_row = [&, length = width](int64_t which, double sign) {
      for (int64_t x = 0; x < length; ++x) {
        const double p = a[to_size(which * length + x)];
        const double q = b[to_size(which * length + x)];
        columns.col(x) += sign * Eigen::Array<double, 5, 1>{p, q, p * p, q * q, p * q};
      }
    };
    if (row % height == 0) columns.setZero();
    add_row(row, 1);
    if (row % height >= down) add_row(row - down, -1);
    for (int64_t x = 0; row % height >= down - 1 && x + across <= width; ++x) {
      const Eigen::Array<double, 5, 1> mean = columns.middleCols(x, across).rowwise().sum() / pixels;
      const double product = mean[0] * mean[1];
      const double squares = mean[0] * mean[0] + mean[1] * mean[1];
      total.sum += (2 * product + kForMeans) * (2 * unbiased * (mean[4] - product) + kForSpreads) /
                   ((squares + kForMeans) * (unbiased * (mean[2] + mean[3] - squares) + kForSpreads));
      ++total.windows;
    }
  }
  return total;
}

}  // namespace tarn
