#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "data/raw_dataset.hpp"

namespace tarn {

/// Resampled and noisy pixels overshoot 1 a little.
constexpr float kAboveAnyFraction = 1.5;

/// What a set of values spans.
struct Extent {
  float lowest = INFINITY;
  float highest = -INFINITY;

  void add(std::span<const float> values);
};

/// What a file's numbers show of their unit.
struct UnitEvidence {
  NumberType type{};
  Extent extent{};
  bool whole = true;

  void add(std::span<const float> values);
};

/// The factor that brings a file's numbers to the unit of the training data, for a model without `data.pixels`.
float guess_scale(const UnitEvidence& evidence, const Preprocessing& model, const std::string& source,
                  std::vector<std::string>& notes);
/// Sets that factor for an array or a table that is not the training data.
void adopt_scale(RawDataset& stored, const Preprocessing& model, std::vector<std::string>& notes);

/// The 16-bit number that stands for 1, if the training data says. `takes_images` is for a model of whole images.
std::optional<double> uint16_unit(const Preprocessing& model, bool takes_images);

/// Measures `options.trained_range`, and the mean and deviation unless they are given. Throws if given ones are unlike
/// the data's and leave that range far from the usual, as other units do.
void adopt_normalization(const Dataset& train, Preprocessing& options);

/// Compares samples with the values that a model was trained on, as far as the model's options tell them.
class TrainedRange {
 public:
  explicit TrainedRange(const Preprocessing& model);

  /// How far a raw sample's values lie outside their channels' ranges, in widths of those. Above 1 is far.
  float distance(std::span<const float> sample) const;
  /// The largest magnitude among the raw training values; 0 if it is not known.
  double peak() const { return peak_; }
  /// Covers what is not far in the channels that vary, and the value of the others. Endless if nothing is known.
  const Extent& hull() const { return hull_; }
  /// Whether the values are a tiny share of the usual size, as after one division too many.
  bool dwarfs(const Extent& extent) const;

 private:
  struct Channel {
    Extent seen;
    float width;
  };

  /// One for each channel, or one for all. Empty if nothing is known.
  std::vector<Channel> channels_;
  Extent hull_;
  double usual_size_ = 0;
  double peak_ = 0;
};

/// Sums up how the samples of one source compare with the training data.
class RangeWatch {
 public:
  explicit RangeWatch(const TrainedRange& range) : range_(range) {}

  /// Takes a raw sample, and returns whether it is far out. `place` is called for the first that is.
  bool add(std::span<const float> sample, const std::function<std::string()>& place);
  /// For bare numbers, which do not state their unit: throws if the samples so far are plainly in another.
  void check_units(const std::string& source) const;
  /// Notes the outliers.
  void report(std::vector<std::string>& notes) const;

 private:
  const TrainedRange& range_;
  Extent extent_;
  int64_t samples_ = 0;
  int64_t far_ = 0;
  /// Those that are many times as far out.
  int64_t foreign_ = 0;
  std::string first_far_;
};

}  // namespace tarn
