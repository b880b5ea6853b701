#pragma once

#include "tarn/augmentation.hpp"
#include "tarn/example.hpp"
#include "tarn/model_file.hpp"

namespace tarn {

/// A crop with its sampled augmentation. It changes an input and its targets alike, whatever their resolutions.
class Warp {
 public:
  using Point = std::array<double, 2>;
  /// What lies outside the source.
  enum class Border : uint8_t { Mirror, Black };

  /// Only the `crop` that starts at `corner`.
  Warp(const SpatialSize& source, const SpatialSize& crop, const SpatialSize& corner, Border border = Border::Mirror);
  /// A random crop in the shape of `sample`, which depends only on `key`. Cutout and mixup are left to the device.
  /// Within a black border the source stays in the corner, unless the augmentation is geometric.
  Warp(const SpatialSize& source, const Shape& sample, const Augmentation& options, uint64_t key,
       const Normalization* normalization = nullptr, Border border = Border::Mirror);

  /// The size of the crop in the pixels of an image that covers the source.
  SpatialSize size_in(const Image& image) const;
  /// Writes that crop, channels first, times `factor`. Any filter but the nearest is linear.
  void move(const Image& image, Filter filter, float factor, std::span<float> sample) const;
  /// The bounds in the crop of a box in the source. They may stick out.
  Box move(Box box) const;
  /// Where a point of the source lies in the crop, down and then right. Pixel 0 reaches from 0 to 1.
  Point move(const Point& point) const;
  /// Whether left and right change places.
  bool mirrors() const { return determinant() < 0; }
  /// Changes the brightness, contrast and colour of a raw sample, if it has the input's channels.
  void recolor(std::span<float> sample, int64_t channels) const;
  /// Adds the augmentation's noise to a normalised sample.
  void add_noise(std::span<float> sample) const;

  const SpatialSize& crop() const { return crop_; }

 private:
  double determinant() const { return steps_[0][0] * steps_[1][1] - steps_[0][1] * steps_[1][0]; }
  void draw_geometry(int axes, Augmentation options, bool resamples);
  Point elastic_shift(Point point) const;
  /// Where a point lies in a plane of the source. It counts from the crop's middle, down and then right.
  Point source_of(Point point) const;

  SpatialSize source_{};
  SpatialSize crop_{};
  Border border_;
  uint64_t key_ = 0;
  std::array<double, 3> middle_{};
  double plane_step_ = 1;
  /// The steps in the source for one down and one to the right.
  std::array<Point, 2> steps_{{{1, 0}, {0, 1}}};
  /// Whether pixels land on pixels.
  bool is_exact_ = true;
  /// The elastic shifts at the nodes of a grid, row by row.
  std::vector<Point> nodes_;
  double node_spacing_ = 1;
  int64_t nodes_across_ = 0;

  const Normalization* normalization_ = nullptr;
  int64_t channels_ = 0;
  double brightness_ = 0;
  double contrast_ = 1;
  double color_ = 0;
  double noise_ = 0;
};

void add_gaussian_noise(std::span<float> values, double deviation, uint64_t key);

inline Warp::Border border_of(Sizing sizing) {
  return sizing == Sizing::Letterbox ? Warp::Border::Black : Warp::Border::Mirror;
}

}  // namespace tarn
