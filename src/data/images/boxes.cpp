#include "data/images/boxes.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tarn {

Box clipped(Box box, const SpatialSize& image) {
  for (double* x : {&box.left, &box.right}) *x = std::clamp(*x, 0.0, static_cast<double>(image[2]));
  for (double* y : {&box.top, &box.bottom}) *y = std::clamp(*y, 0.0, static_cast<double>(image[1]));
  return box;
}

Box moved_between(Box box, const SpatialSize& from, const SpatialSize& to) {
  for (double* x : {&box.left, &box.right}) *x = *x * static_cast<double>(to[2]) / static_cast<double>(from[2]);
  for (double* y : {&box.top, &box.bottom}) *y = *y * static_cast<double>(to[1]) / static_cast<double>(from[1]);
  return box;
}

Box box_around_both(Box box, const Box& other) {
  std::tie(box.left, box.top) = std::pair(std::min(box.left, other.left), std::min(box.top, other.top));
  std::tie(box.right, box.bottom) = std::pair(std::max(box.right, other.right), std::max(box.bottom, other.bottom));
  return box;
}

Box box_around(std::span<const double> points) {
  Box box{HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  for (size_t at = 0; at + 1 < points.size(); at += 2)
    box = box_around_both(box, {points[at], points[at + 1], points[at], points[at + 1]});
  return box;
}

Box box_around_turned(const Box& box, double degrees) {
  if (degrees == 0 || is_empty(box)) return box;
  const double cosine = std::abs(std::cos(degrees * std::numbers::pi / 180));
  const double sine = std::abs(std::sin(degrees * std::numbers::pi / 180));
  const double width = box.right - box.left;
  const double height = box.bottom - box.top;
  const double wider = (width * cosine + height * sine - width) / 2;
  const double taller = (width * sine + height * cosine - height) / 2;
  return {box.left - wider, box.top - taller, box.right + wider, box.bottom + taller};
}

double shared_area(const Box& a, const Box& b) {
  const Box shared{std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                   std::min(a.bottom, b.bottom)};
  return is_empty(shared) ? 0 : shared.area();
}

double iou(const Box& a, const Box& b) {
  const double shared = shared_area(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

}  // namespace tarn
