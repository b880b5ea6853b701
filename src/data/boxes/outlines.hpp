#pragma once

#include <functional>

#include "tarn/image.hpp"

namespace tarn {

/// The pixels of an object, as people draw them. An object that is only a box has none.
struct Outline {
  /// The lengths of stretches outside and inside in turn, which fill a frame row by row, or else column by column.
  struct Runs {
    std::vector<int64_t> lengths{};
    Box frame{};
    bool by_columns = false;
  };

  bool empty() const { return polygons.empty() && runs.empty(); }
  /// Whether it says more than the box around it.
  bool has_shape() const;
  Box bounds() const;
  /// Throws unless they lie within their frame, and that within the limits of an image.
  void add(Runs more);
  /// Calls `visit` with the position of each pixel whose middle it covers.
  void for_each_pixel(const SpatialSize& image, const std::function<void(int64_t)>& visit) const;

  /// Each is x, y, x, y and so on, with pixel 0 reaching from 0 to 1.
  std::vector<std::vector<double>> polygons{};
  std::vector<Runs> runs{};
};

/// A box or the ellipse within it, turned clockwise about its middle.
std::vector<double> box_polygon(const Box& box, double degrees = 0);
std::vector<double> ellipse_polygon(const Box& box, double degrees = 0);

}  // namespace tarn
