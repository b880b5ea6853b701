#pragma once

#include <algorithm>
#include <array>
#include <unsupported/Eigen/CXX11/Tensor>

#include "tarn/pooling.hpp"

namespace tarn {

template <>
constexpr DType dtype_of<Eigen::half>() {
  return DType::Float16;
}

template <>
constexpr DType dtype_of<Eigen::bfloat16>() {
  return DType::BFloat16;
}

/// A view of an `Eigen::Tensor`, `TensorMap` or `TensorFixedSize`, which must outlive it. Nothing is copied.
///
/// `layout` is the order in memory, slowest axis first. So channels last is a row-major tensor indexed
/// `(n, h, w, c)`, or a column-major one indexed `(c, w, h, n)`.
template <class EigenTensor>
TensorView view_of(const Device& device, EigenTensor& tensor, MemoryLayout layout) {
  constexpr auto kRank = static_cast<size_t>(EigenTensor::NumIndices);
  static_assert(kRank >= 3 && kRank <= 5, "pooling takes a batch, channels and 1 to 3 spatial axes");
  const Eigen::DSizes<Eigen::Index, EigenTensor::NumIndices> dimensions(tensor.dimensions());
  std::array<int64_t, kRank> sizes{};
  for (size_t axis = 0; axis < kRank; ++axis) sizes[axis] = dimensions[axis];
  if (static_cast<int>(EigenTensor::Layout) == Eigen::ColMajor) std::ranges::reverse(sizes);
  if (layout == MemoryLayout::ChannelsLast) std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
  if (layout == MemoryLayout::BatchLast) std::rotate(sizes.begin(), sizes.end() - 1, sizes.end());
  return {device, tensor.data(), Shape(sizes), layout};
}

}  // namespace tarn
