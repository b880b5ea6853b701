#pragma once

#include <array>

#include "tarn/trainer.hpp"

namespace tarn {

/// Makes random changes to raw samples of one shape.
class Augmenter {
 public:
  /// Throws if the samples have no spatial axis to work on.
  Augmenter(const Augmentation& options, const Shape& sample);

  /// The changes depend only on `key`.
  void apply(std::span<float> values, uint64_t key);

 private:
  Augmentation options_;
  /// Depth, height and width.
  std::array<int64_t, 3> sizes_{1, 1, 1};
  std::vector<float> original_;
};

}  // namespace tarn
