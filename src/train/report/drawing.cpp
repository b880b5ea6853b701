// Samples, drawn as pictures or as lines.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/images/pixels.hpp"
#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

/// Of channels that are not red, green and blue.
constexpr int64_t kMaxChannels = 4;

/// A sample as planes of `height` by `width` values, `depth` of them in each channel.
struct Layout {
  int64_t channels = 1;
  int64_t depth = 1;
  int64_t height = 1;
  int64_t width = 1;
  bool is_signal = false;

  bool is_colour() const { return !is_signal && channels == 3; }
  int64_t shown_channels() const { return std::min(channels, kMaxChannels); }
  /// The middle plane of a channel.
  std::span<const float> plane(std::span<const float> values, int64_t channel) const {
    return values.subspan(to_size((channel * depth + depth / 2) * height * width), to_size(height * width));
  }
};

Layout layout_of(const Shape& shape) {
  const int rank = shape.rank();
  const int64_t channels = rank > 1 ? shape[0] : 1;
  if (rank < 3) return {.channels = channels, .width = shape.elements() / channels, .is_signal = true};
  const int64_t height = shape[rank - 2];
  const int64_t width = shape[rank - 1];
  return {channels, shape.elements() / (channels * height * width), height, width};
}

/// The values that become black and white, or the bottom and the top of a plot.
class Range {
 public:
  Range(std::span<const float> values, const Layout& layout) {
    for (int64_t channel = 0; channel < layout.shown_channels(); ++channel) {
      for (const double value : layout.plane(values, channel)) {
        if (!std::isfinite(value)) continue;
        low_ = std::min(low_, value);
        high_ = std::max(high_, value);
      }
    }
    // An image that was read from bytes keeps its brightness, unless it would be too faint to see.
    if (!layout.is_signal && low_ >= 0 && high_ <= 1 && high_ - low_ > 0.1) {
      low_ = 0;
      high_ = 1;
    }
  }

  /// From 0 to 1.
  double position(double value) const {
    if (std::isnan(value)) return 0;
    return std::clamp(high_ > low_ ? (value - low_) / (high_ - low_) : value, 0.0, 1.0);
  }

 private:
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

/// The mean of the `block` by `block` values that a pixel stands for.
double block_mean(std::span<const float> plane, const Layout& layout, int64_t block, int64_t y, int64_t x) {
  const int64_t rows = std::min(block, layout.height - y * block);
  const int64_t columns = std::min(block, layout.width - x * block);
  double sum = 0;
  for (int64_t row = y * block; row < y * block + rows; ++row) {
    for (const float value : plane.subspan(to_size(row * layout.width + x * block), to_size(columns))) sum += value;
  }
  return sum / static_cast<double>(rows * columns);
}

std::string picture_of(std::span<const float> values, const Layout& layout, int64_t side) {
  const Range range(values, layout);
  const int64_t colours = layout.is_colour() ? 3 : 1;
  const int64_t block = ceil_div(std::max(layout.height, layout.width), side);
  std::string tiles;
  for (int64_t first = 0; first < layout.shown_channels(); first += colours) {
    Image picture{ceil_div(layout.width, block), ceil_div(layout.height, block), colours};
    for (int64_t y = 0; y < picture.height; ++y) {
      for (int64_t x = 0; x < picture.width; ++x) {
        for (int64_t channel = first; channel < first + colours; ++channel) {
          const double mean = block_mean(layout.plane(values, channel), layout, block, y, x);
          picture.pixels.push_back(static_cast<uint8_t>(std::lround(255 * range.position(mean))));
        }
      }
    }
    tiles += image(picture, "The sample");
  }
  return fmt::format(R"(<div class="sample{}{}">{}</div>)", layout.channels > colours ? " tiles" : "",
                     std::max(layout.height, layout.width) > side / 2 ? " fine" : "", tiles);
}

std::string plot_of(std::span<const float> values, const Layout& layout, int64_t side) {
  const Range range(values, layout);
  const int64_t block = ceil_div(layout.width, side);
  std::string lines;
  for (int64_t channel = 0; channel < layout.shown_channels(); ++channel) {
    const std::span<const float> signal = layout.plane(values, channel);
    std::string corners;
    const auto add = [&](int64_t index) {
      const double along = (static_cast<double>(index) + 0.5) / static_cast<double>(layout.width);
      corners += fmt::format("{:.1f},{:.1f} ", 160 * along, 94 - 88 * range.position(signal[to_size(index)]));
    };
    // Both extremes of each block, since a mean would hide a spike.
    for (int64_t first = 0; first < layout.width; first += block) {
      const auto start = signal.begin() + first;
      const auto [low, high] = std::minmax_element(start, start + std::min(block, layout.width - first));
      add(std::min(low, high) - signal.begin());
      if (low != high || layout.width == 1) add(std::max(low, high) - signal.begin());
    }
    lines += fmt::format(R"(<polyline class="channel{}" points="{}"/>)", channel, corners);
  }
  return fmt::format(
      R"(<svg class="signal" viewBox="0 0 160 100" preserveAspectRatio="none" role="img" aria-label="The sample">{}</svg>)",
      lines);
}

}  // namespace

std::string about_drawings(const Shape& shape) {
  const Layout layout = layout_of(shape);
  std::string text;
  if (layout.depth > 1) text += " Each picture is the middle slice.";
  if (layout.channels > kMaxChannels) {
    text += fmt::format(" The first {} of {} channels are shown.", kMaxChannels, layout.channels);
  } else if (layout.channels > 1 && !layout.is_colour()) {
    text += layout.is_signal ? " Each channel is a line." : " Each channel is a tile.";
  }
  return text;
}

std::string drawing(std::span<const float> values, const Shape& shape, int64_t side) {
  const Layout layout = layout_of(shape);
  return layout.is_signal ? plot_of(values, layout, side) : picture_of(values, layout, side);
}

std::string drawing(const Image& picture, bool is_signal, bool clips, int64_t side) {
  Image shown = middle_of(picture, {1, is_signal ? 1 : picture.height, picture.width});
  if (!shown.palette.empty()) {
    const int64_t block = ceil_div(std::max(shown.height, shown.width), side);
    shown = resize(shown, ceil_div(shown.width, block), ceil_div(shown.height, block), Filter::Nearest);
    return fmt::format(R"(<div class="sample">{}</div>)", image(without_palette(shown), "The classes"));
  }
  std::vector<float> values = sample_of(shown);
  for (float& value : values) value = clips ? std::clamp(value, 0.0F, 1.0F) : value;
  if (!is_signal) return drawing(values, {shown.channels, shown.height, shown.width}, side);
  // The channels of a signal may be in any units, so each gets the whole height.
  for (size_t first = 0; first < values.size(); first += to_size(shown.width)) {
    const std::span<float> channel = std::span(values).subspan(first, to_size(shown.width));
    const auto [low, high] = std::ranges::minmax(channel);
    for (float& value : channel) value = high > low ? (value - low) / (high - low) : 0;
  }
  return drawing(values, {shown.channels, shown.width}, side);
}

}  // namespace tarn::html
