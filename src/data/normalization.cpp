#include "data/normalization.hpp"

#include <Eigen/Core>
#include <cmath>
#include <numeric>

#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

double for_channel(const std::vector<double>& values, std::string_view name, int64_t channel, int64_t channels) {
  if (values.size() != 1 && std::ssize(values) != channels) {
    fail("data.{} has {} values, but the samples have {} channels", name, values.size(), channels);
  }
  return values[values.size() == 1 ? 0 : to_size(channel)];
}

}  // namespace

int64_t spread_index(int64_t taken, int64_t samples, int64_t size) {
  // A random one of each stretch, since a fixed step could keep meeting the same class.
  const int64_t first = taken * size / samples;
  const size_t stretch = to_size((taken + 1) * size / samples - first);
  return first + static_cast<int64_t>(random::derive(0, to_size(taken)) % stretch);
}

Normalization measure_normalization(const Dataset& dataset) { return measure_normalization(dataset, dataset.size()); }

Normalization measure_normalization(const Dataset& dataset, int64_t samples) {
  if (samples < 1) fail("the data set is empty");
  const Shape shape = dataset.sample_shape().batched(1);
  const size_t pixels = to_size(shape.positions());
  std::vector<float> values(to_size(shape.elements()));
  // Sums are taken around the first sample's values, so that a large mean does not swamp the variance.
  dataset.read(0, values);
  const std::vector<float> origin = values;
  std::vector<double> sums(to_size(shape.channels()));
  std::vector<double> squares(sums.size());
  Eigen::ArrayXd offsets(shape.positions());
  for (int64_t taken = 0; taken < samples; ++taken) {
    const int64_t index = spread_index(taken, samples, dataset.size());
    dataset.read(index, values);
    for (size_t channel = 0; channel < sums.size(); ++channel) {
      offsets =
          Eigen::ArrayXf::Map(&values[channel * pixels], shape.positions()).cast<double>() - origin[channel * pixels];
      sums[channel] += offsets.sum();
      squares[channel] += offsets.square().sum();
      if (!std::isfinite(sums[channel])) fail("{} holds NaN or infinity", dataset.place_of(index));
    }
  }
  Normalization result{{}, {}};
  const auto count = static_cast<double>(samples * shape.positions());
  for (size_t channel = 0; channel < sums.size(); ++channel) {
    const double shift = sums[channel] / count;
    const double variance = squares[channel] / count - shift * shift;
    result.mean.push_back(origin[channel * pixels] + shift);
    result.std.push_back(variance > 0 ? std::sqrt(variance) : 1);
  }
  return result;
}

Normalization pooled(const Normalization& each) {
  const size_t channels = std::max(each.mean.size(), each.std.size());
  const double mean = std::accumulate(each.mean.begin(), each.mean.end(), 0.0) / static_cast<double>(each.mean.size());
  double squares = 0;
  for (size_t c = 0; c < channels; ++c)
    squares += std::pow(each.std[c % each.std.size()], 2) + std::pow(each.mean[c % each.mean.size()] - mean, 2);
  return {{mean}, {std::sqrt(squares / static_cast<double>(channels))}};
}

Normalizer::Normalizer(const Normalization& normalization, const Shape& sample) {
  const int64_t channels = sample.batch();
  for (int64_t channel = 0; channel < channels; ++channel) {
    mean_.push_back(static_cast<float>(for_channel(normalization.mean, "mean", channel, channels)));
    scale_.push_back(static_cast<float>(1 / for_channel(normalization.std, "std", channel, channels)));
  }
}

void Normalizer::apply(std::span<float> sample) const {
  const int64_t channels = std::ssize(mean_);
  Eigen::Map<Eigen::ArrayXXf> planes(sample.data(), std::ssize(sample) / channels, channels);
  for (int64_t c = 0; c < channels; ++c) planes.col(c) = (planes.col(c) - mean_[to_size(c)]) * scale_[to_size(c)];
}

std::vector<float> Normalizer::zeros() const {
  std::vector<float> values(mean_.size());
  for (size_t c = 0; c < values.size(); ++c) values[c] = -mean_[c] * scale_[c];
  return values;
}

}  // namespace tarn
