#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/array_view.hpp"
#include "data/preprocessing.hpp"

namespace tarn {

struct RawDataset;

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
/// Sets the factor of `guess_scale` for an array or a table that is not the training data.
void adopt_scale(RawDataset& raw, const Preprocessing& model, std::vector<std::string>& notes);

/// The 16-bit number that stands for 1, if the training data says. `takes_images` is for a model of whole images.
std::optional<double> uint16_unit(const Preprocessing& model, bool takes_images);

/// Measures `options.trained_range`, and the mean and deviation unless they are given. Throws if given ones are unlike
/// the data's and leave that range far from the usual, as other units do.
void adopt_normalization(const Dataset& train, Preprocessing& options);

/// Compares samples with the values that a model was trained on, as far as its preprocessing records them.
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
  /// The samples that are so far out that they must be in other units.
  int64_t foreign_ = 0;
  std::string first_far_;
};

/// With `data.white`, an image of more than 8 bits becomes floats in which that number is 1.
Image scaled_by_white(Image image, const Preprocessing& options);
/// Undoes `scaled_by_white`, for a result that is to be like an input of this type.
Image unscaled_by_white(Image image, PixelType type, const Preprocessing& options);

/// The brightest values of a set of images, for each unit that occurs among them: 8 or 16 bits, floats from 0 to 1,
/// or floats that count otherwise.
class UnitSurvey {
 public:
  UnitSurvey() = default;
  /// Of one image as it was read, before `scaled_by_white`.
  UnitSurvey(const Image& image, const std::string& file, const Preprocessing& options);
  void merge(const UnitSurvey& other);
  /// Adds an image as it was read, and returns it `scaled_by_white`.
  Image add_and_scale(Image image, const std::string& file, const Preprocessing& options);

  /// To and from the form in which a cache keeps it.
  explicit UnitSurvey(const std::vector<std::string>& saved);
  std::vector<std::string> saved() const;

  /// For training files: fills in `options.units`. Unless that is given, it throws if their scales do not fit together.
  void adopt(Preprocessing& options) const;
  /// Throws if the files are so much brighter or darker than the training data that they must be in other units.
  void check_fits(const Preprocessing& model) const;
  /// Throws unless white is about 1, as `data.noise` needs.
  void check_white_is_one(std::string_view key) const;

 private:
  struct Peak {
    /// Of the dimmest file that is not black, and of the brightest.
    double least;
    double most;
    std::string file;
  };

  static bool differ(const std::string& unit, const Peak& bright, const std::string& dim_unit, const Peak& dim);

  std::map<std::string, Peak> peaks_;
};

}  // namespace tarn
