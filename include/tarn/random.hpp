#pragma once

#include "tarn/tensor.hpp"

namespace tarn {

/// Random tensors. Each call gives new numbers, in each run of a Step too, and they are the same on every device.
/// Copies draw from one sequence.
class Random {
 public:
  explicit Random(const Device& device, uint64_t seed = 0);
  /// One that counts its calls in an int64 scalar of the caller's.
  Random(Tensor counter, uint64_t seed);

  /// From 0 up to 1.
  Tensor uniform(const Shape& shape) const;
  /// With a mean of 0 and a deviation of 1.
  Tensor normal(const Shape& shape) const;
  /// int32, from `low` up to but without `high`.
  Tensor integers(const Shape& shape, int64_t low, int64_t high) const;

 private:
  Tensor counter_;
  uint64_t key_;
};

}  // namespace tarn
