#pragma once

#include <array>

#include "data/normalization.hpp"
#include "tarn/ops.hpp"
#include "tarn/trainer.hpp"

namespace tarn {

/// Normalised samples and their targets, in host memory.
struct Samples {
  std::vector<float> values;
  std::vector<int32_t> labels;
  /// For the losses that take no classes.
  std::vector<float> targets;
  std::vector<ops::SampleChange> changes;
};

/// What a step reads.
struct Batch {
  /// The samples, and with mixup those they are blended with.
  std::array<Samples, 2> sides;
  /// The share of the first side.
  float mix = 1;
};

/// Gathers samples of a data set for a network and a loss.
class Batcher {
 public:
  /// Throws unless the data suits the built network, which must give one vector per sample. With a loss that takes no
  /// classes, a single output stands for two.
  Batcher(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss);

  /// May run on another thread than the network.
  void gather(std::span<const int32_t> indices, Samples& samples) const;

  const Dataset& dataset() const { return dataset_; }
  int64_t outputs() const { return outputs_; }
  /// 0 for regression.
  int64_t classes() const { return classes_; }
  const Normalizer& normalizer() const { return normalizer_; }

 private:
  void check_targets(const Loss& loss) const;

  const Dataset& dataset_;
  bool takes_classes_;
  int64_t outputs_;
  int64_t classes_;
  Normalizer normalizer_;
};

}  // namespace tarn
