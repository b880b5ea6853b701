// The units of image files.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "data/images/pixels.hpp"
#include "data/units.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr const char* kEightBits = "8-bit";
constexpr const char* kSixteenBits = "16-bit";
constexpr const char* kFractions = "fractions";
constexpr const char* kCounts = "counts";

/// 14 bits in a file of 16 are four times too dark.
constexpr double kOtherScale = 3;
constexpr double kManyTimes = 10;

constexpr std::string_view kWhiteAdvice =
    "Set data.white to the number that is white in files of more than 8 bits, such as 4095 or 255, or convert them";

bool is_float(const std::string& unit) { return unit == kFractions || unit == kCounts; }

double white_of(const Image& image, const Preprocessing& options) {
  return options.white && image.type != PixelType::Bits8 ? *options.white : image.white();
}

Image converted(const Image& image, PixelType type, double factor) {
  Image result = Image::blank(image.size(), image.channels, type);
  for (int64_t at = 0; at < image.pixel_count() * image.channels; ++at)
    result.set(at, static_cast<float>(image.at(at) * factor));
  return result;
}

}  // namespace

Image scaled_by_white(Image image, const Preprocessing& options) {
  const double white = white_of(image, options);
  return white == image.white() ? std::move(image) : converted(image, PixelType::Float, 1 / white);
}

Image unscaled_by_white(Image image, PixelType type, const Preprocessing& options) {
  const Image like{.type = type};
  const double white = white_of(like, options);
  return white == like.white() ? std::move(image) : converted(image, type, white);
}

UnitSurvey::UnitSurvey(const Image& image, const std::string& file, const Preprocessing& options) {
  const double largest = with_numbers(image, [](auto numbers) {
    const auto [least, most] = std::ranges::minmax(numbers);
    return std::max(-static_cast<double>(least), static_cast<double>(most));
  });
  const char* const unit = image.type == PixelType::Bits8    ? kEightBits
                           : image.type == PixelType::Bits16 ? kSixteenBits
                           : largest > kAboveAnyFraction     ? kCounts
                                                             : kFractions;
  const double peak = largest / white_of(image, options);
  if (peak > 0) peaks_[unit] = {peak, peak, file};
}

void UnitSurvey::merge(const UnitSurvey& other) {
  for (const auto& [unit, peak] : other.peaks_) {
    Peak& own = peaks_.try_emplace(unit, peak).first->second;
    own = {std::min(own.least, peak.least), std::max(own.most, peak.most), peak.most > own.most ? peak.file : own.file};
  }
}

Image UnitSurvey::add_and_scale(Image image, const std::string& file, const Preprocessing& options) {
  merge({image, file, options});
  return scaled_by_white(std::move(image), options);
}

UnitSurvey::UnitSurvey(const std::vector<std::string>& saved) {
  const auto number_in = [](const std::string& text) {
    double number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
  };
  for (size_t at = 0; at + 4 <= saved.size(); at += 4)
    peaks_[saved[at]] = {number_in(saved[at + 1]), number_in(saved[at + 2]), saved[at + 3]};
}

std::vector<std::string> UnitSurvey::saved() const {
  std::vector<std::string> items;
  for (const auto& [unit, peak] : peaks_)
    items.insert(items.end(), {unit, fmt::format("{}", peak.least), fmt::format("{}", peak.most), peak.file});
  return items;
}

bool UnitSurvey::differ(const std::string& unit, const Peak& bright, const std::string& dim_unit, const Peak& dim) {
  // Floats may spread over any range, so only a gap shows two scales.
  if (is_float(unit) && is_float(dim_unit)) return bright.least > kManyTimes * dim.most;
  if (bright.most > kAboveAnyFraction) return dim.most <= kAboveAnyFraction;
  // Bytes and fractions may simply be dark.
  return dim_unit != kEightBits && dim_unit != kFractions && bright.most > kOtherScale * dim.most;
}

void UnitSurvey::adopt(Preprocessing& options) const {
  if (!options.units.empty()) return;
  for (const auto& [dim_unit, dim] : peaks_) {
    for (const auto& [unit, bright] : peaks_) {
      if (!differ(unit, bright, dim_unit, dim)) continue;
      fail(
          "{} ({}) reaches {:.3g} times white, but {} ({}) only {:.3g}, so their units differ. {}. If they are meant "
          R"(so, set data.units = ["{}", "{}"].)",
          bright.file, unit, bright.most, dim.file, dim_unit, dim.most, kWhiteAdvice, unit, dim_unit);
    }
  }
  for (const auto& [unit, peak] : peaks_) options.units.push_back(unit);
}

void UnitSurvey::check_fits(const Preprocessing& model) const {
  const double trained = TrainedRange(model).peak();
  if (trained == 0) return;
  for (const auto& [unit, peak] : peaks_) {
    const bool is_known = std::ranges::any_of(model.units, [&, &own = unit](const std::string& seen) {
      return seen == own || (is_float(seen) && is_float(own));
    });
    // Such a file, and such training data, can have no other white than 1. It may simply be dark.
    const bool has_sure_white =
        (unit == kEightBits || (unit == kFractions && !model.white)) && trained <= kAboveAnyFraction;
    // A unit that the model has seen, or may have, needs more evidence than another.
    const bool is_other = !is_known && !model.units.empty();
    const bool too_bright = peak.most > (is_other ? kOtherScale : kManyTimes) * trained;
    const bool too_dark = is_other ? kOtherScale * peak.most < trained
                                   : kManyTimes * peak.most < trained && 2 * peak.most < std::ranges::min(model.mean);
    if (!too_bright && (!too_dark || has_sure_white)) continue;
    fail(
        "{} ({}) reaches {:.3g} times white, but the training data{} {:.3g}, so their units differ. {}. If it is meant "
        "so, set data.trained_range = [].",
        peak.file, unit, peak.most, model.units.empty() ? "" : fmt::format(" ({})", fmt::join(model.units, ", ")),
        trained, kWhiteAdvice);
  }
}

void UnitSurvey::check_white_is_one(std::string_view key) const {
  for (const auto& [unit, peak] : peaks_) {
    if (unit == kCounts || (unit == kSixteenBits && kOtherScale * peak.most < 1)) {
      fail("data.{} counts in 255ths of white, but the brightest {} file, {}, reaches {:.3g} times white. {}.", key,
           unit, peak.file, peak.most, kWhiteAdvice);
    }
  }
}

}  // namespace tarn
