#include "data/units.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "data/normalization.hpp"
#include "data/raw_dataset.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Training writes `pixels` for all data but bytes.
bool was_trained_on_bytes(const Preprocessing& model) {
  const auto is_small = [](double value) { return value <= 1; };
  return !model.trained_range.empty() || (model.format != "auto" && std::ranges::all_of(model.mean, is_small) &&
                                          std::ranges::all_of(model.std, is_small));
}

bool spans_bytes(const UnitEvidence& evidence) {
  return evidence.whole && evidence.extent.lowest >= 0 && evidence.extent.highest <= 255;
}

/// For a model trained on bytes, whether values that are not integers count to 255, and not to 1.
bool count_as_bytes(const Extent& extent, const TrainedRange& range) {
  constexpr float kUndershoot = 0.25;
  // Where the bytes were all small, as flags are, a 1 is many times their range and so is one of them.
  constexpr float kManyTimes = 10;
  if (extent.lowest < -kUndershoot * extent.highest) return false;
  return extent.highest > kAboveAnyFraction || extent.highest > kManyTimes * range.hull().highest;
}

bool needs_dividing(const UnitEvidence& evidence, const Preprocessing& model) {
  const Extent& extent = evidence.extent;
  const bool integers = !evidence.type.is_floating() && evidence.type.kind != NumberType::Kind::Bool;
  const TrainedRange range(model);
  if (was_trained_on_bytes(model)) return integers || count_as_bytes(extent, range);
  const auto fits = [&](float scale) {
    return extent.lowest * scale >= range.hull().lowest && extent.highest * scale <= range.hull().highest;
  };
  if (spans_bytes(evidence) && fits(1) != fits(kPixelScale)) return fits(kPixelScale);
  const bool takes_pixels = model.shape.size() == 3 || model.format != "auto";
  return evidence.type == kByteType || (takes_pixels && integers && spans_bytes(evidence));
}

std::vector<double> measure_range(const Dataset& dataset, const Normalization& normalization, int64_t samples) {
  const Normalizer normalizer(normalization, dataset.sample_shape());
  std::vector<float> values(to_size(dataset.sample_shape().elements()));
  Extent extent;
  for (int64_t taken = 0; taken < samples; ++taken) {
    dataset.read(spread_index(taken, samples, dataset.size()), values);
    normalizer.apply(values);
    extent.add(values);
  }
  if (!std::isfinite(extent.highest - extent.lowest)) return {};
  return {extent.lowest, extent.highest};
}

void check_normalization_fits(const Preprocessing& options, const Normalization& measured) {
  constexpr double kWidest = 300;
  constexpr double kNarrowest = 0.05;
  constexpr double kMostWidthsOff = 3;
  if (options.trained_range.empty() || (options.mean == std::vector{0.0} && options.std == std::vector{1.0})) return;
  const double ratio = std::ranges::max(options.std) / std::ranges::max(measured.std);
  if (ratio > 1 / kMostWidthsOff && ratio < kMostWidthsOff) return;
  const double lowest = options.trained_range[0];
  const double highest = options.trained_range[1];
  const double width = highest - lowest;
  if (width == 0 || (width < kWidest && width > kNarrowest && std::max(lowest, -highest) < kMostWidthsOff * width))
    return;
  fail(
      "data.mean and data.std bring the values to between {:.4g} and {:.4g}, so they are for other units. Change them, "
      "or set data.white for images or data.pixels for arrays.",
      lowest, highest);
}

}  // namespace

void Extent::add(std::span<const float> values) {
  const auto all = Eigen::ArrayXf::Map(values.data(), std::ssize(values));
  lowest = std::min(lowest, all.minCoeff());
  highest = std::max(highest, all.maxCoeff());
}

void UnitEvidence::add(std::span<const float> values) {
  extent.add(values);
  whole = whole && (!type.is_floating() || std::ranges::all_of(values, [](float x) { return x == std::floor(x); }));
}

float guess_scale(const UnitEvidence& evidence, const Preprocessing& model, const std::string& source,
                  std::vector<std::string>& notes) {
  const bool divide = needs_dividing(evidence, model);
  const bool surprising = divide ? evidence.type != kByteType : spans_bytes(evidence);
  if (surprising && evidence.extent.highest > 0) {
    notes.push_back(fmt::format("{}: its values, from {:.4g} to {:.4g}, are {}, unless data.pixels = {}", source,
                                evidence.extent.lowest, evidence.extent.highest,
                                divide ? "divided by 255" : "taken as they are", !divide));
  }
  return divide ? kPixelScale : 1;
}

void adopt_scale(RawDataset& raw, const Preprocessing& model, std::vector<std::string>& notes) {
  if (model.pixels || model.mean.empty() || raw.source_without_unit.empty()) return;
  UnitEvidence evidence{raw.samples.type()};
  std::vector<float> values(to_size(raw.samples.row_shape().elements()));
  for (int64_t row = 0; row < raw.samples.rows(); ++row) {
    raw.samples.read(row, values);
    evidence.add(values);
  }
  raw.scale = guess_scale(evidence, model, raw.source_without_unit, notes);
}

std::optional<double> uint16_unit(const Preprocessing& model, bool takes_images) {
  if (model.white) return model.white;
  // A model that has seen no 16-bit image cannot tell how many of the bits are in use.
  if (model.format == "images" || (takes_images && !model.trained_range.empty()))
    return model.units.empty() || std::ranges::count(model.units, "16-bit") > 0 ? std::optional(65535.0) : std::nullopt;
  return model.format != "auto" && model.format != "audio" && model.pixels == false ? std::optional(1.0) : std::nullopt;
}

void adopt_normalization(const Dataset& train, Preprocessing& options) {
  // Enough to give the mean and the deviation to several digits.
  constexpr int64_t kMeasuredValues = int64_t{1} << 27;
  constexpr int64_t kFewestMeasuredSamples = 2000;
  const int64_t samples =
      std::min(train.size(), std::max(kMeasuredValues / train.sample_shape().elements(), kFewestMeasuredSamples));
  const Normalization measured = measure_normalization(train, samples);
  if (options.mean.empty()) options.mean = measured.mean;
  if (options.std.empty()) options.std = measured.std;
  options.trained_range = measure_range(train, {options.mean, options.std}, samples);
  check_normalization_fits(options, measured);
}

TrainedRange::TrainedRange(const Preprocessing& model) {
  // For a model that recorded only its mean and deviation.
  constexpr double kAssumedDeviations = 8;
  constexpr double kNarrowest = 2;
  const bool recorded = !model.trained_range.empty();
  if (recorded && model.trained_range.size() != 2) fail("[data]: trained_range must be two numbers");
  if (model.sample_rate > 0) {
    // A recording may be as soft or as loud as its format allows.
    channels_ = {{hull_ = {-1, 1}, 2}};
    peak_ = recorded ? 1 : 0;
    return;
  }
  const bool neutral = model.mean == std::vector{0.0} && model.std == std::vector{1.0};
  if (model.mean.empty() || model.std.empty() || (neutral && !recorded)) {
    hull_ = {-INFINITY, INFINITY};
    return;
  }
  const double lowest = recorded ? model.trained_range[0] : -kAssumedDeviations;
  const double highest = recorded ? model.trained_range[1] : kAssumedDeviations;
  const double margin = std::max(highest - lowest, kNarrowest);
  std::vector<double> sizes;
  for (size_t channel = 0; channel < std::max(model.mean.size(), model.std.size()); ++channel) {
    const double mean = model.mean[channel % model.mean.size()];
    const double deviation = model.std[channel % model.std.size()];
    const auto raw = [&](double value) { return static_cast<float>(mean + deviation * value); };
    channels_.push_back({{raw(lowest), raw(highest)}, static_cast<float>(deviation * margin)});
    // A constant channel is given a deviation of 1, which says nothing about the unit.
    const double spread = deviation == 1 && model.std.size() > 1 ? 0 : 1;
    if (recorded) peak_ = std::max({peak_, double{-raw(spread * lowest)}, double{raw(spread * highest)}});
    hull_.add(std::array{raw(spread * (lowest - margin)), raw(spread * (highest + margin))});
    sizes.push_back(std::hypot(mean, spread * deviation * std::min(highest - lowest, 1.0)));
  }
  const auto median = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, median);
  usual_size_ = *median;
}

float TrainedRange::distance(std::span<const float> sample) const {
  const size_t size = channels_.empty() ? 0 : sample.size() / channels_.size();
  float furthest = 0;
  for (size_t channel = 0; channel < channels_.size() && size > 0; ++channel) {
    const auto& [seen, width] = channels_[channel];
    Extent extent;
    extent.add(sample.subspan(channel * size, size));
    furthest = std::max({furthest, (seen.lowest - extent.lowest) / width, (extent.highest - seen.highest) / width});
  }
  return furthest;
}

bool TrainedRange::dwarfs(const Extent& extent) const {
  constexpr double kRatio = 30;
  const double size = std::max(-extent.lowest, extent.highest);
  return size > 0 && size * kRatio < usual_size_;
}

bool RangeWatch::add(std::span<const float> sample, const std::function<std::string()>& place) {
  constexpr float kOtherUnits = 10;
  ++samples_;
  extent_.add(sample);
  const float distance = range_.distance(sample);
  if (distance <= 1) return false;
  if (distance > kOtherUnits) ++foreign_;
  if (far_++ == 0) first_far_ = place();
  return true;
}

void RangeWatch::check_units(const std::string& source) const {
  const bool too_large = 2 * foreign_ > samples_;
  if (range_.peak() > 0 && (too_large || range_.dwarfs(extent_))) {
    fail(
        "the values of {}, from {:.4g} to {:.4g}, are far {} the training data, as in other units. Convert them or set "
        "data.pixels. If they are meant so, set data.trained_range = [].",
        source, extent_.lowest, extent_.highest, too_large ? "outside the range of" : "smaller than those of");
  }
}

void RangeWatch::report(std::vector<std::string>& notes) const {
  if (far_ == 0) return;
  notes.push_back(
      fmt::format("warning: {} of {} samples have values far outside the range of the training data, first {}", far_,
                  samples_, first_far_));
}

}  // namespace tarn
