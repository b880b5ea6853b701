#include "data/images/boxes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "config/text.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Letters of 3x5 dots, with a digit for each row's three bits.
constexpr std::string_view kLetters = "0123456789abcdefghijklmnopqrstuvwxyz%-_";
constexpr std::string_view kDots =
    "755572622771747713175571174717747577112275757757172575565656344436555674647746443455355755722271115255655444475775"
    "565555255526564425573656553421672222555575555255775552555522271247512450070000007";

class Painter {
 public:
  explicit Painter(Image& image)
      : image_(image), dot_(std::max<int64_t>(std::max(image.width, image.height) / 300, 1)) {}

  void outline(const Box& box, uint32_t color) {
    const int64_t left = std::llround(box.left);
    const int64_t top = std::llround(box.top);
    const int64_t width = std::llround(box.right) - left;
    const int64_t height = std::llround(box.bottom) - top;
    for (const int64_t y : {top, top + height - dot_}) fill(left, y, width, dot_, color);
    for (const int64_t x : {left, left + width - dot_}) fill(x, top, dot_, height, color);
  }

  void caption(const Box& box, std::string_view text, uint32_t color) {
    const int64_t width = (4 * std::ssize(text) + 1) * dot_;
    int64_t left = std::max<int64_t>(std::min<int64_t>(std::llround(box.left), image_.width - width), 0);
    const int64_t top = std::max<int64_t>(std::llround(box.top) - 7 * dot_, 0);
    fill(left, top, width, 7 * dot_, color);
    const uint32_t ink = (color >> 16) + 2 * (color >> 8 & 255) > 3 * 128 ? 0 : 0xffffff;
    for (const char letter : text) {
      const size_t known = kLetters.find(letter);
      for (int64_t at = 0; known != std::string_view::npos && at < 15; ++at) {
        if (((kDots[5 * known + to_size(at / 3)] - '0') >> (2 - at % 3) & 1) != 0)
          fill(left + (1 + at % 3) * dot_, top + (1 + at / 3) * dot_, dot_, dot_, ink);
      }
      left += 4 * dot_;
    }
  }

 private:
  void fill(int64_t left, int64_t top, int64_t width, int64_t height, uint32_t color) {
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + height, image_.height); ++y) {
      for (int64_t at = 3 * std::max<int64_t>(left, 0); at < 3 * std::min(left + width, image_.width); ++at)
        image_.pixels[to_size(3 * y * image_.width + at)] = static_cast<uint8_t>(color >> (16 - at % 3 * 8));
    }
  }

  Image& image_;
  int64_t dot_;
};

}  // namespace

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

Box box_around(std::span<const double> points) {
  Box box{HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  for (size_t at = 0; at + 1 < points.size(); at += 2) {
    box = {std::min(box.left, points[at]), std::min(box.top, points[at + 1]), std::max(box.right, points[at]),
           std::max(box.bottom, points[at + 1])};
  }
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

Image with_boxes(const Image& image, std::span<const Box> boxes, std::span<const uint32_t> colors,
                 std::span<const std::string> names) {
  Image shown = Image::blank({1, image.height, image.width}, 3);
  for (int64_t at = 0; at < 3 * shown.pixel_count(); ++at)
    shown.set(at, 255 / image.white() * image.at(at / 3 * image.channels + (image.channels < 3 ? 0 : at % 3)));
  Painter painter(shown);
  for (const Box& box : boxes) painter.outline(box, colors[to_size(box.label)]);
  // The most confident come first, and are to lie on top.
  for (auto box = boxes.rbegin(); box != boxes.rend(); ++box) {
    std::string text = box->label < std::ssize(names) ? folded(names[to_size(box->label)]).substr(0, 24) : "";
    if (text.empty() || std::ranges::any_of(text, [](unsigned char letter) { return letter > 127; }))
      text = std::to_string(box->label);
    if (box->score < 1) text += fmt::format(" {:.0f}%", 100 * box->score);
    painter.caption(*box, text, colors[to_size(box->label)]);
  }
  return shown;
}

}  // namespace tarn
