#pragma once

#include "tarn/image.hpp"
#include "tarn/model_file.hpp"
#include "tarn/options.hpp"

namespace tarn {

/// The `[augment]` table: random changes to the training samples. docs/tasks.md explains it.
struct Augmentation {
  bool flip = false;
  /// A padded crop: the cells added on each side.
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
  /// In cells.
  double elastic = 0;

  // In units of the normalised values
  double brightness = 0;
  double contrast = 0;
  double color = 0;
  double noise = 0;

  /// The least and the most of the source's area that a crop shows, at an aspect from 3/4 to 4/3; or nothing.
  std::vector<double> resized_crop{};

  /// Whether it changes where things are.
  bool is_geometric() const;
  bool changes_tone() const { return brightness + contrast + color + noise > 0; }
  void declare(Schema& schema);
};

/// One draw of a crop and its augmentation. It changes an input and its target alike, whatever their resolutions.
class Distortion {
 public:
  /// Only the `crop` that starts at `corner`.
  Distortion(const Sides& source, const Sides& crop, const Sides& corner);
  /// A random crop in the shape of `sample`, which depends only on `key`. Cutout and mixup are left to the device.
  Distortion(const Sides& source, const Shape& sample, const Augmentation& options, uint64_t key);

  /// Writes the crop of an image that covers the source, as `sides` cells, channels first, times `factor`. Any
  /// filter but the nearest is linear.
  void move(const Image& image, const Sides& sides, Filter filter, float factor, std::span<float> sample) const;
  /// The bounds in the crop of a box in the source. They may stick out.
  Box move(Box box) const;
  /// Changes the brightness, contrast and colour of a raw sample.
  void recolor(std::span<float> sample, int64_t channels, const Normalization& normalization) const;
  /// Adds the augmentation's noise to a normalised sample.
  void add_noise(std::span<float> sample) const;

  /// Whether the image's mirror image lies outside it, or black.
  bool mirrors = true;

 private:
  using Point = std::array<double, 2>;

  void draw_geometry(int axes, const Augmentation& options);
  Point elastic_shift(Point point) const;
  /// Where a point lies in a plane of the source. It counts from the crop's middle, down and then right.
  Point source_of(Point point) const;
  /// The reverse.
  Point crop_of(const Point& point) const;

  Sides source_{};
  Sides crop_{};
  uint64_t key_ = 0;
  std::array<double, 3> middle_{};
  double plane_step_ = 1;
  /// The steps in the source for one down and one to the right.
  std::array<Point, 2> steps_{{{1, 0}, {0, 1}}};
  /// Whether cells land on cells.
  bool is_exact_ = true;
  /// The elastic shifts at the nodes of a grid, row by row.
  std::vector<Point> nodes_;
  double node_spacing_ = 1;
  int64_t nodes_across_ = 0;

  double brightness_ = 0;
  double contrast_ = 1;
  double color_ = 0;
  double noise_ = 0;
};

}  // namespace tarn
