#pragma once

#include "tarn/options.hpp"

namespace tarn {

/// The `[augment]` table: random changes to the training samples. docs/reference/tasks.md explains it.
struct Augmentation {
  bool flip = false;
  /// A padded crop: the pixels added on each side.
  int64_t shift = 0;
  int64_t cutout = 0;
  /// The parameter of the Beta distribution; 0 means no mixing.
  double mixup = 0;

  bool flip_vertical = false;
  bool quarter_turns = false;
  /// In degrees, to either side.
  double rotate = 0;
  /// The least and the most magnification, or nothing.
  std::vector<double> scale{};
  /// In pixels.
  double elastic = 0;

  // In units of the normalised values
  double brightness = 0;
  double contrast = 0;
  double color = 0;
  double noise = 0;

  /// The least and the most of the source's area that a crop shows, at an aspect from 3/4 to 4/3; or nothing.
  std::vector<double> resized_crop{};
  /// The share of the samples that `rotate`, `scale` and `elastic` change, and apart from those, `noise`.
  double probability = 1;

  /// Whether it changes where things are.
  bool is_geometric() const;
  bool changes_tone() const { return brightness + contrast + color + noise > 0; }
  void declare(Schema& schema);
};

}  // namespace tarn
