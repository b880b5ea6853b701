#include "data/images/painter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "config/text.hpp"
#include "data/images/boxes.hpp"
#include "data/images/pixels.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Letters of 3x5 dots, with a digit for each row's three bits.
constexpr std::string_view kLetters = "0123456789abcdefghijklmnopqrstuvwxyz%-_";
constexpr std::string_view kDots =
    "755572622771747713175571174717747577112275757757172575565656344436555674647746443455355755722271115255655444475775"
    "565555255526564425573656553421672222555575555255775552555522271247512450070000007";

std::string caption_text(std::span<const std::string> names, int64_t label, double score) {
  std::string text = label < std::ssize(names) ? folded(names[to_size(label)]).substr(0, 24) : "";
  if (text.empty() || std::ranges::any_of(text, [](unsigned char letter) { return letter > 127; }))
    text = std::to_string(label);
  if (score < 1) text += fmt::format(" {:.0f}%", 100 * score);
  return text;
}

}  // namespace

Painter::Painter(const Image& picture)
    : image(Image::blank({1, picture.height, picture.width}, 3)),
      dot_(std::max<int64_t>(std::max(picture.width, picture.height) / 300, 1)) {
  const Image plane = middle_of(picture, image.size());
  // Counts, as from a microscope, are stretched so that they can be seen.
  const std::vector<float> values = picture.type == PixelType::Bits8 ? std::vector{0.0F, 1.0F} : sample_of(plane);
  const auto [low, high] = std::ranges::minmax(values);
  const bool stretches = high > low && (low < -0.5F || high > 1.5F || high < 0.25F);
  for (int64_t at = 0; at < 3 * image.pixel_count(); ++at) {
    const float value = plane.at(at / 3 * plane.channels + (plane.channels < 3 ? 0 : at % 3)) / plane.white();
    image.set(at, 255 * (stretches ? (value - low) / (high - low) : value));
  }
}

void Painter::blend(int64_t pixel, uint32_t color, double opacity) {
  for (int64_t c = 0; c < 3; ++c) {
    uint8_t& value = image.pixels[to_size(3 * pixel + c)];
    value = static_cast<uint8_t>(value + opacity * (static_cast<double>(color >> (16 - 8 * c) & 255) - value));
  }
}

void Painter::outline(const Box& box, uint32_t color) {
  const int64_t left = std::max<int64_t>(std::llround(box.left) - dot_, 0);
  const int64_t top = std::max<int64_t>(std::llround(box.top) - dot_, 0);
  const int64_t width = std::min<int64_t>(std::llround(box.right) + dot_, image.width) - left;
  const int64_t height = std::min<int64_t>(std::llround(box.bottom) + dot_, image.height) - top;
  for (const int64_t y : {top, top + height - dot_}) fill(left, y, width, dot_, color);
  for (const int64_t x : {left, left + width - dot_}) fill(x, top, dot_, height, color);
}

void Painter::mark(double x, double y, uint32_t color) {
  const int64_t side = 2 * dot_ + 3;
  const double reach = static_cast<double>(side) / 2;
  fill(std::llround(x - reach), std::llround(y - reach), side, side, color);
}

void Painter::caption(double x, double y, std::span<const std::string> names, int64_t label, double score,
                      uint32_t color) {
  const std::string text = caption_text(names, label, score);
  const int64_t width = (4 * std::ssize(text) + 1) * dot_;
  int64_t left = std::max<int64_t>(std::min<int64_t>(std::llround(x), image.width - width), 0);
  const int64_t top = std::max<int64_t>(std::llround(y) - caption_height(), 0);
  fill(left, top, width, caption_height(), color);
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

void Painter::caption(const Box& box, std::span<const Box> others, std::span<const std::string> names, uint32_t color) {
  constexpr double kMostHidden = 0.1;
  const auto width = static_cast<double>((4 * std::ssize(caption_text(names, box.label, box.score)) + 1) * dot_);
  const auto height = static_cast<double>(caption_height());
  const double left = std::max(std::min(box.left, static_cast<double>(image.width) - width), 0.0);
  for (const double top : {box.top - height, box.bottom, box.top}) {
    const Box place{left, top, left + width, top + height};
    const auto hides = [&](const Box& other) { return shared_area(place, other) > kMostHidden * other.area(); };
    if (top < 0 || place.bottom > static_cast<double>(image.height) || std::ranges::any_of(others, hides) ||
        std::ranges::any_of(captions_, hides))
      continue;
    captions_.push_back(place);
    return caption(left, place.bottom, names, box.label, box.score, color);
  }
}

void Painter::fill(int64_t left, int64_t top, int64_t width, int64_t height, uint32_t color) {
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + height, image.height); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + width, image.width); ++x)
      blend(y * image.width + x, color, 1);
  }
}

bool is_on_edge(const Image& mask, int64_t pixel) {
  return std::ranges::any_of(std::array<int64_t, 4>{-mask.width, -1, 1, mask.width}, [&](int64_t step) {
    return pixel + step >= 0 && pixel + step < mask.pixel_count() && mask.at(pixel + step) != mask.at(pixel);
  });
}

Image marked_errors(const Image& wanted, const Image& predicted, const Image& input,
                    const std::function<bool(float, float)>& is_wrong) {
  if (input.height == 1 || wanted.size() != input.size() || predicted.size() != input.size()) return {};
  Painter painter(input);
  const Image truth = middle_of(wanted, painter.image.size());
  const Image given = middle_of(predicted, painter.image.size());
  for (int64_t pixel = 0; pixel < truth.pixel_count(); ++pixel) {
    if (is_wrong(truth.at(pixel), given.at(pixel)))
      painter.blend(pixel, given.at(pixel) == 0 ? 0xff8c00 : 0xff2fd0, 0.85);
  }
  return std::move(painter.image);
}

}  // namespace tarn
