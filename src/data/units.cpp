#include "data/units.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "data/normalization.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Training writes `pixels` for all data but bytes.
bool was_trained_on_bytes(const DataOptions& model) {
  const auto is_small = [](double value) { return value <= 1; };
  return !model.trained_range.empty() || (model.format != "auto" && std::ranges::all_of(model.mean, is_small) &&
                                          std::ranges::all_of(model.std, is_small));
}

bool spans_bytes(const UnitEvidence& evidence) {
  return evidence.whole && evidence.extent.lowest >= 0 && evidence.extent.highest <= 255;
}

/// For a model trained on bytes, whether values that are not integers count to 255, and not to 1.
bool count_as_bytes(const Extent& extent, const TrainedRange& range) {
  // Resampled pixels overshoot a little at both ends.
  constexpr float kAboveAnyFraction = 1.5;
  constexpr float kUndershoot = 0.25;
  // Where the bytes were all small, as flags are, a 1 is many times their range and so is one of them.
  constexpr float kManyTimes = 10;
  if (extent.lowest < -kUndershoot * extent.highest) return false;
  return extent.highest > kAboveAnyFraction || extent.highest > kManyTimes * range.hull().highest;
}

bool needs_dividing(const UnitEvidence& evidence, const DataOptions& model) {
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

float guess_scale(const UnitEvidence& evidence, const DataOptions& model, const std::string& source,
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

void adopt_scale(Stored& stored, const DataOptions& model, std::vector<std::string>& notes) {
  if (model.pixels || model.mean.empty() || stored.source_without_unit.empty()) return;
  UnitEvidence evidence{stored.samples.type()};
  std::vector<float> values(to_size(stored.samples.row_shape().elements()));
  for (int64_t row = 0; row < stored.samples.rows(); ++row) {
    stored.samples.read(row, values);
    evidence.add(values);
  }
  stored.scale = guess_scale(evidence, model, stored.source_without_unit, notes);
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

TrainedRange::TrainedRange(const DataOptions& model) {
  // For a model that recorded only its mean and deviation.
  constexpr double kAssumedDeviations = 8;
  constexpr double kNarrowest = 2;
  const bool recorded = !model.trained_range.empty();
  if (recorded && model.trained_range.size() != 2) fail("[data]: trained_range must be two numbers");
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
    limits_.push_back({static_cast<float>(mean + deviation * (lowest - margin)),
                       static_cast<float>(mean + deviation * (highest + margin))});
    // A constant channel is given a deviation of 1, which says nothing about the unit.
    const auto constant = static_cast<float>(mean);
    hull_.add(deviation == 1 && model.std.size() > 1 ? std::array{constant, constant}
                                                     : std::array{limits_.back().lowest, limits_.back().highest});
    sizes.push_back(std::hypot(mean, deviation * std::min(highest - lowest, 1.0)));
  }
  const auto median = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, median);
  usual_size_ = *median;
}

bool TrainedRange::is_far(std::span<const float> sample) const {
  const size_t cells = limits_.empty() ? 0 : sample.size() / limits_.size();
  for (size_t channel = 0; channel < limits_.size() && cells > 0; ++channel) {
    Extent extent;
    extent.add(sample.subspan(channel * cells, cells));
    if (extent.lowest < limits_[channel].lowest || extent.highest > limits_[channel].highest) return true;
  }
  return false;
}

bool TrainedRange::dwarfs(const Extent& extent) const {
  constexpr double kRatio = 30;
  const double size = std::max(-extent.lowest, extent.highest);
  return size > 0 && size * kRatio < usual_size_;
}

bool RangeWatch::add(std::span<const float> sample, const std::function<std::string()>& place) {
  ++samples_;
  extent_.add(sample);
  if (!range_.is_far(sample)) return false;
  if (far_++ == 0) first_far_ = place();
  return true;
}

void RangeWatch::report(const std::string& source, std::vector<std::string>& notes) const {
  constexpr std::string_view kAdvice = "Check their units, and data.pixels.";
  if (far_ > 0) {
    notes.push_back(
        fmt::format("warning: {} of {} samples have values far outside the range of the training data, first {}. {}",
                    far_, samples_, first_far_, kAdvice));
  } else if (range_.dwarfs(extent_)) {
    notes.push_back(
        fmt::format("warning: the values of {} are far smaller than those of the training data. {}", source, kAdvice));
  }
}

}  // namespace tarn
