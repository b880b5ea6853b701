#include "tarn/shape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "tensor/fail.hpp"

namespace tarn {

Shape::Shape(std::span<const int64_t> sizes) {
  if (sizes.size() > kMaxRank) fail("a shape of {} axes is past the limit of {}", sizes.size(), kMaxRank);
  rank_ = static_cast<int>(sizes.size());
  std::ranges::copy(sizes, sizes_.begin());
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 0) fail("the shape {} has a negative size", str());
    if (size > kMaxElements / count) fail("the shape {} is past the limit of {} elements", str(), kMaxElements);
    count *= std::max<int64_t>(size, 1);
  }
}

int64_t Shape::positions() const {
  int64_t count = 1;
  for (int axis = 2; axis < rank_; ++axis) count *= (*this)[axis];
  return count;
}

Shape Shape::with(int axis, int64_t size) const {
  if (axis < 0 || axis >= rank_) fail("the shape {} has no axis {}", str(), axis);
  auto sizes = sizes_;
  sizes[static_cast<size_t>(axis)] = size;
  return Shape(std::span(sizes).first(static_cast<size_t>(rank_)));
}

Shape Shape::batched(int64_t count) const {
  std::vector<int64_t> sizes(begin(), end());
  sizes.insert(sizes.begin(), count);
  return Shape(sizes);
}

Shape Shape::sample() const { return rank_ == 0 ? Shape() : Shape(std::span(begin() + 1, end())); }

std::string Shape::str() const { return fmt::format("[{}]", fmt::join(begin(), end(), ", ")); }

}  // namespace tarn
