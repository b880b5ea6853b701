#pragma once

#include "data/glance.hpp"
#include "tarn/data.hpp"

namespace tarn {

/// How files become samples: the keys of `[data]` that a model keeps, and all that prediction reads. It starts as the
/// user's request, and reading the training data fills in what that leaves open.
struct Preprocessing {
  explicit Preprocessing(const DataOptions& request = {});
  /// The request with these keys in place of its own.
  DataOptions laid_over(DataOptions request) const;

  std::vector<int64_t> shape, label_numbers;
  std::vector<double> mean, std, trained_range;
  std::vector<std::string> classes, colors, columns, units;
  std::string format, resize, interpolation, alpha, separator, decimal, resampling, excerpt, groups;
  std::optional<bool> regression, pixels, header, channels_last;
  std::vector<Column> label, ignore;
  std::optional<int64_t> label_position, target_channels;
  std::optional<double> white;
  double crop_fraction = 0, noise = 0;
  int64_t downscale = 0, sample_rate = 0;
  bool skip_bad = false;
  /// Null unless the data is only looked at.
  Glance* glance = nullptr;
};

}  // namespace tarn
