#pragma once

#include <mutex>

#include "data/normalization.hpp"
#include "predict/tiler.hpp"

namespace tarn {

/// Takes inputs through a job's model, and back as predictions. Threads take turns on the device.
class Inference {
 public:
  /// `sample` is the shape that the normalisation is for, which a model may take flattened.
  Inference(const Job& job, const Shape& sample, Filter filter = Filter::Bilinear);

  /// Each of the model's outputs by name, for each of some raw samples.
  std::vector<NamedArrays> outputs(std::span<const float> samples);
  /// What one of its layers gives for each.
  std::vector<Array> outputs_of(Layer& layer, std::span<const float> samples);
  uint64_t hash_of_weights();
  /// From the `outputs` of one sample. `covered` is the part of a letterbox that its image takes.
  Example decode(const NamedArrays& outputs, const SpatialSize& covered, PixelType type = PixelType::Float) const;
  /// For an image of any size, unless the task resizes.
  Example predict(const AnyValue& image);
  /// For a sample as it is tested, which is `wanted`.
  Example predict(const Dataset& data, int64_t index, const Example& wanted);

 private:
  /// For each output of the pass, a row for each sample.
  std::vector<std::vector<Array>> rows_from(Pass& pass, std::span<const float> samples);

  const Job& job_;
  Normalizer normalizer_;
  Filter filter_;
  std::mutex mutex_;
  Pass pass_;
  std::map<const Layer*, Pass> taps_;
  std::optional<uint64_t> hash_;
  std::optional<Tiler> tiler_;
};

}  // namespace tarn
