#pragma once

#include <array>
#include <atomic>

#include "data/normalization.hpp"
#include "graph/operation.hpp"
#include "predict/job.hpp"
#include "predict/pass.hpp"

namespace tarn {

// The random choices of the augmentation that the device carries out. Each depends only on its key.

/// Whether `options` flip, shift or erase.
bool moves_pixels(const Augmentation& options);

ops::SampleChange draw_change(const Augmentation& options, const Shape& sample, uint64_t key);

/// The share of a sample in its mix with another, from the distribution Beta(alpha, alpha).
float draw_mix(double alpha, uint64_t key);

struct FeatureRoom {
  double bytes_per_sample = 0;
  /// The samples that go through the frozen layers at once.
  int64_t rows = 0;
};

/// Runs a network's first, frozen layers once for each sample, and keeps their output.
class FeatureCache {
 public:
  /// Null unless there are such layers, and their output fits the room.
  static std::unique_ptr<FeatureCache> of(const Job& job, int64_t samples, const FeatureRoom& room);
  FeatureCache(const Job& job, size_t last, int64_t samples, int64_t rows);

  /// The layer whose output is kept.
  const Layer& last_layer() const { return last_layer_; }
  /// Of one sample.
  const Shape& shape() const { return shape_; }
  /// Any thread may ask. A sample that is kept stays so.
  bool has(int32_t number) const { return is_kept_[static_cast<size_t>(number)]; }
  /// Fills in a batch's "features" by its "numbers", from the "input" of those that are new.
  void complete(NamedArrays& batch);

 private:
  Layer& last_layer_;
  Shape shape_;
  /// There is only one, so that a sample's features do not depend on when they are computed.
  Shape input_shape_;
  Pass pass_;
  std::vector<Array> samples_;
  std::vector<std::atomic<bool>> is_kept_;
};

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
  /// `key` and a sample's number fix its augmentation; a test has no key. May run on another thread than the network.
  void gather(std::span<const int32_t> numbers, std::optional<uint64_t> key, NamedArrays& batch) const;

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
