#include <cmath>

#include "tarn/image.hpp"
#include "tarn/tensor.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

Image image_grid(const Tensor& batch, int64_t columns) {
  constexpr int64_t kGap = 2;
  const Shape& shape = batch.shape();
  if (shape.rank() != 4 || (shape[1] != 1 && shape[1] != 3) || shape.elements() == 0)
    fail("a picture needs a batch of [N, 1 or 3, height, width], got {}", shape.str());
  if (columns < 1) columns = std::llround(std::ceil(std::sqrt(shape[0])));
  columns = std::min(columns, shape[0]);
  const int64_t down = shape[2] + kGap;
  const int64_t across = shape[3] + kGap;
  Image grid = Image::blank({1, ceil_div(shape[0], columns) * down - kGap, columns * across - kGap}, shape[1]);
  for (int64_t at = 0; const float value : batch.to_vector()) {
    const int64_t sample = at / shape.sample().elements();
    const int64_t row = sample / columns * down + at / shape[3] % shape[2];
    const int64_t column = sample % columns * across + at % shape[3];
    grid.set((row * grid.width + column) * shape[1] + at / shape.positions() % shape[1], value * grid.white());
    ++at;
  }
  return grid;
}

}  // namespace tarn
