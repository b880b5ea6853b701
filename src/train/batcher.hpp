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
  /// For all but one class per sample.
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
  /// Throws unless the data suits the built network. With a loss that takes no classes, a single output stands for two.
  Batcher(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss);

  /// May run on another thread than the network.
  void gather(std::span<const int32_t> indices, Samples& samples) const;

  const Dataset& dataset() const { return dataset_; }
  int64_t outputs() const { return outputs_; }
  bool has_cells() const { return output_.rank() > 2; }
  /// Whether each target number is the class of one of the output's cells.
  bool has_cell_classes() const { return takes_classes_ && has_cells(); }
  /// 0 unless each sample has one class.
  int64_t classes() const { return classes_; }
  const Normalizer& normalizer() const { return normalizer_; }

 private:
  void check_targets() const;
  void check_cell_classes(int64_t index, std::span<const float> target) const;

  const Dataset& dataset_;
  const Loss& loss_;
  bool takes_classes_;
  /// For one sample.
  Shape output_;
  int64_t outputs_;
  int64_t classes_;
  Normalizer normalizer_;
};

}  // namespace tarn
