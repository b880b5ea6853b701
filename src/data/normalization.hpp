#pragma once

#include "tarn/data.hpp"

namespace tarn {

/// The mean and deviation of `samples` of the samples, spread over the whole data set.
Normalization measure_normalization(const Dataset& dataset, int64_t samples);

/// One mean and deviation for all channels.
Normalization pooled(const Normalization& each);

/// The index of sample `taken` of `samples` that are spread over `size`.
int64_t spread_index(int64_t taken, int64_t samples, int64_t size);

/// Applies a Normalization to samples of one shape.
class Normalizer {
 public:
  /// Throws unless each list has one value, or one for each channel.
  Normalizer(const Normalization& normalization, const Shape& sample);

  /// Works in place. The sample is channels first.
  void apply(std::span<float> sample) const;
  /// What a raw zero becomes in each channel.
  std::vector<float> zeros() const;

 private:
  std::vector<float> mean_;
  std::vector<float> scale_;
};

}  // namespace tarn
