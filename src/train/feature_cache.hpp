#pragma once

#include <atomic>

#include "predict/job.hpp"
#include "predict/pass.hpp"

namespace tarn {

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

}  // namespace tarn
