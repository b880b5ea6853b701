#pragma once

#include <array>

#include "data/normalization.hpp"
#include "train/feature_cache.hpp"

namespace tarn {

/// What a step reads, in host memory.
struct Batch {
  /// The samples, and with mixup those they are blended with. Beside the task's targets, each side has its normalised
  /// "input" as `[N, values]`, and the "changes" that the device is to make, if there are any. Behind a
  /// feature cache, it has those as "features", and the samples' "numbers".
  std::array<NamedArrays, 2> sides;
  /// The share of the first side.
  float mix = 1;
};

/// Gathers samples of a data set for a job. With `Sizing::Crop`, a sample is a crop.
class Batcher {
 public:
  /// Throws unless the data suits the job.
  Batcher(const Job& job, const Dataset& dataset, const Augmentation& augmentation = {}, const FeatureRoom& room = {});

  /// The samples in an epoch.
  int64_t size() const { return first_crops_.empty() ? dataset_.size() : first_crops_.back(); }
  NamedArrays blank(int64_t rows) const;
  /// `key` and a sample's number fix its augmentation. May run on another thread than the network.
  void gather(std::span<const int32_t> numbers, uint64_t key, NamedArrays& batch) const;

  /// Null unless the output of frozen layers is kept.
  FeatureCache* features() const { return features_.get(); }
  const Job& job() const { return job_; }
  const Dataset& dataset() const { return dataset_; }
  const Normalizer& normalizer() const { return normalizer_; }
  const Augmentation& on_device() const { return on_device_; }

 private:
  void write_item(int64_t number, uint64_t key, const BatchItem& item) const;
  void encode(int64_t index, const Example& example, const BatchItem& item) const;

  const Job& job_;
  const Dataset& dataset_;
  Normalizer normalizer_;
  /// The parts of the augmentation. What the device does cannot move a target.
  Augmentation on_host_;
  Augmentation on_device_;
  /// The number of each image's first crop, and then that of all crops.
  std::vector<int64_t> first_crops_;
  /// The task's arrays for one sample.
  NamedArrays targets_;
  std::unique_ptr<FeatureCache> features_;
};

}  // namespace tarn
