#include "data/boxes/outlines.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/images/boxes.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Takes a row, the first pixel in it, and the end of the stretch.
using VisitStretch = std::function<void(int64_t, int64_t, int64_t)>;

/// The first pixel whose middle is not before a place.
int64_t pixel_from(double place, int64_t size) {
  return static_cast<int64_t>(std::clamp(std::ceil(place - 0.5), 0.0, static_cast<double>(size)));
}

/// By the even-odd rule.
void fill_polygon(std::span<const double> points, const SpatialSize& image, const VisitStretch& visit) {
  const Box bounds = box_around(points);
  std::vector<double> crossings;
  for (int64_t row = pixel_from(bounds.top, image[1]); row < pixel_from(bounds.bottom, image[1]); ++row) {
    const double y = static_cast<double>(row) + 0.5;
    crossings.clear();
    for (size_t to = 0, from = points.size() - 2; to < points.size(); from = to, to += 2) {
      if ((points[from + 1] <= y) == (points[to + 1] <= y)) continue;
      crossings.push_back(
          std::lerp(points[from], points[to], (y - points[from + 1]) / (points[to + 1] - points[from + 1])));
    }
    std::ranges::sort(crossings);
    for (size_t at = 0; at + 1 < crossings.size(); at += 2)
      visit(row, pixel_from(crossings[at], image[2]), pixel_from(crossings[at + 1], image[2]));
  }
}

/// Visits the stretches inside, each as a box of whole pixels.
void for_each_inner_run(const Outline::Runs& runs, const std::function<void(const Box&)>& visit) {
  const Box& frame = runs.frame;
  const int64_t line = std::llround(runs.by_columns ? frame.bottom - frame.top : frame.right - frame.left);
  int64_t at = 0;
  for (bool is_inside = true; const int64_t length : runs.lengths) {
    is_inside = !is_inside;
    for (const int64_t end = at + length; at < end;) {
      const int64_t stop = is_inside ? std::min(end, (at / line + 1) * line) : end;
      const auto [number, first] = std::lldiv(at, line);
      const auto across = static_cast<double>(number);
      const auto from = static_cast<double>(first);
      const double to = from + static_cast<double>(stop - at);
      const Box own = runs.by_columns ? Box{across, from, across + 1, to} : Box{from, across, to, across + 1};
      if (is_inside)
        visit({frame.left + own.left, frame.top + own.top, frame.left + own.right, frame.top + own.bottom});
      at = stop;
    }
  }
}

/// `points` run from -1 to 1 within the box.
std::vector<double> placed_in(const Box& box, double degrees, std::vector<double> points) {
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  for (size_t at = 0; at < points.size(); at += 2) {
    const double x = points[at] * (box.right - box.left) / 2;
    const double y = points[at + 1] * (box.bottom - box.top) / 2;
    points[at] = (box.left + box.right) / 2 + x * cosine - y * sine;
    points[at + 1] = (box.top + box.bottom) / 2 + x * sine + y * cosine;
  }
  return points;
}

}  // namespace

// Some tools export each box as a polygon of its corners.
bool Outline::has_shape() const {
  const Box box = bounds();
  const auto leaves_corners = [&](const std::vector<double>& points) {
    for (size_t at = 0; at < points.size(); at += 2) {
      if ((points[at] != box.left && points[at] != box.right) ||
          (points[at + 1] != box.top && points[at + 1] != box.bottom))
        return true;
    }
    return points.size() < 8;
  };
  return !runs.empty() || std::ranges::any_of(polygons, leaves_corners);
}

Box Outline::bounds() const {
  Box all = box_around({});
  const auto include = [&](const Box& box) { all = box_around_both(all, box); };
  for (const std::vector<double>& points : polygons) include(box_around(points));
  for (const Runs& own : runs) for_each_inner_run(own, include);
  return is_empty(all) ? Box() : all;
}

void Outline::add(Runs more) {
  const Box& frame = more.frame;
  const std::array sides{frame.left, frame.top, frame.right, frame.bottom};
  const auto is_pixel = [](double side) { return side == std::floor(side) && std::abs(side) <= Image::kMaxSide; };
  if (is_empty(frame) || frame.area() > Image::kMaxPixels || !std::ranges::all_of(sides, is_pixel))
    fail("its mask has no valid size");
  for (int64_t room = std::llround(frame.area()); const int64_t length : more.lengths) {
    if (length < 0 || (room -= length) < 0) fail("its run lengths do not fit the size of its mask");
  }
  runs.push_back(std::move(more));
}

void Outline::for_each_pixel(const SpatialSize& image, const std::function<void(int64_t)>& visit) const {
  const VisitStretch fill = [&](int64_t row, int64_t first, int64_t end) {
    for (int64_t x = first; x < end; ++x) visit(row * image[2] + x);
  };
  for (const std::vector<double>& points : polygons) fill_polygon(points, image, fill);
  for (const Runs& own : runs) {
    for_each_inner_run(own, [&](const Box& box) {
      for (int64_t row = pixel_from(box.top, image[1]); row < pixel_from(box.bottom, image[1]); ++row)
        fill(row, pixel_from(box.left, image[2]), pixel_from(box.right, image[2]));
    });
  }
}

std::vector<double> box_polygon(const Box& box, double degrees) {
  if (degrees == 0) return {box.left, box.top, box.right, box.top, box.right, box.bottom, box.left, box.bottom};
  return placed_in(box, degrees, {-1, -1, 1, -1, 1, 1, -1, 1});
}

std::vector<double> ellipse_polygon(const Box& box, double degrees) {
  constexpr int kCorners = 64;
  std::vector<double> points;
  for (int corner = 0; corner < kCorners; ++corner) {
    const double angle = 2 * std::numbers::pi * corner / kCorners;
    points.insert(points.end(), {std::cos(angle), std::sin(angle)});
  }
  return placed_in(box, degrees, std::move(points));
}

}  // namespace tarn
