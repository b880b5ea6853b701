#pragma once

#include "tarn/image.hpp"

namespace tarn {

inline bool is_empty(const Box& box) { return !(box.right > box.left && box.bottom > box.top); }
Box clipped(Box box, const SpatialSize& image);
/// The same part of an image of another size.
Box moved_between(Box box, const SpatialSize& from, const SpatialSize& to);
/// The box around points that are given as x, y, x, y and so on.
Box box_around(std::span<const double> points);
Box box_around_both(Box box, const Box& other);
/// The box around one that is turned about its middle.
Box box_around_turned(const Box& box, double degrees);
double shared_area(const Box& a, const Box& b);
/// Intersection over union.
double iou(const Box& a, const Box& b);

}  // namespace tarn
