#pragma once

#include "train/augmenter.hpp"

namespace tarn {

/// The indices of `count` samples in an order that depends only on the seed and the epoch.
std::vector<int64_t> shuffled_order(int64_t count, uint64_t seed, int64_t epoch);

/// Gathers normalised samples and their targets into a step's tensors.
class Batcher {
 public:
  /// Throws unless the data suits a model with this input and this many outputs. One output stands for two classes,
  /// unless `one_output_per_class`.
  Batcher(const Dataset& dataset, const Normalization& normalization, const Shape& model_input, int64_t outputs,
          bool one_output_per_class);

  /// Fills `input`, `[N, values]`, and `target`: int32 classes `[N]`, or float `[N, outputs]` with a 1 at the class.
  void fill(std::span<const int64_t> indices, const Tensor& input, const Tensor& target);

  /// From now on, changes each sample in a way that depends only on the seed, the epoch and its index.
  void augment(const Augmentation& options, uint64_t seed, int64_t epoch);

  int64_t classes() const { return classes_; }

 private:
  const Dataset& dataset_;
  int64_t outputs_;
  int64_t classes_;
  std::optional<Augmenter> augmenter_;
  uint64_t augment_key_ = 0;
  /// For each value of a sample.
  std::vector<float> mean_;
  std::vector<float> scale_;
  std::vector<float> values_;
  std::vector<int32_t> labels_;
  std::vector<float> one_hot_;
};

}  // namespace tarn
