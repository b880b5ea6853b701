#include "train/batcher.hpp"

#include <Eigen/Core>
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

// std::shuffle is not used because its result differs between standard libraries.
std::vector<int64_t> shuffled_order(int64_t count, uint64_t seed, int64_t epoch) {
  std::vector<int64_t> order(to_size(count));
  std::iota(order.begin(), order.end(), 0);
  const uint64_t key = random::derive(random::derive(~seed, 1), static_cast<uint64_t>(epoch));
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random::derive(key, i) % i]);
  return order;
}

Batcher::Batcher(const Dataset& dataset, const Normalization& normalization, const Shape& model_input, int64_t outputs,
                 bool one_output_per_class)
    : dataset_(dataset), outputs_(outputs), classes_(outputs == 1 && !one_output_per_class ? 2 : outputs) {
  const Shape sample = dataset.sample_shape();
  if (model_input != sample && model_input != Shape{sample.elements()}) {
    fail("the model's input is {}, but the data's samples are {}. Change model.input.", model_input.str(),
         sample.str());
  }
  if (dataset.size() < 1) fail("the data set is empty");
  for (int64_t index = 0; index < dataset.size(); ++index) {
    const int64_t label = dataset.label(index);
    if (label < 0 || label >= classes_) {
      fail("{} has the label {}, but the model's {} outputs stand for labels 0 to {}", dataset.place_of(index), label,
           outputs, classes_ - 1);
    }
  }
  const int64_t channels = sample.batch();
  const size_t cells = to_size(sample.elements() / channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    mean_.insert(mean_.end(), cells, static_cast<float>(for_channel(normalization.mean, "mean", channel, channels)));
    scale_.insert(scale_.end(), cells,
                  static_cast<float>(1 / for_channel(normalization.std, "std", channel, channels)));
  }
}

void Batcher::augment(const Augmentation& options, uint64_t seed, int64_t epoch) {
  augmenter_.emplace(options, dataset_.sample_shape());
  augment_key_ = random::derive(random::derive(~seed, 2), static_cast<uint64_t>(epoch));
}

void Batcher::fill(std::span<const int64_t> indices, const Tensor& input, const Tensor& target) {
  const auto as_eigen = [](std::span<float> values) {
    return Eigen::Map<Eigen::ArrayXf>(values.data(), std::ssize(values));
  };
  values_.resize(indices.size() * mean_.size());
  labels_.clear();
  for (const int64_t index : indices) {
    const auto sample = std::span(values_).subspan(labels_.size() * mean_.size(), mean_.size());
    dataset_.read(index, sample);
    if (augmenter_) augmenter_->apply(sample, random::derive(augment_key_, to_size(index)));
    as_eigen(sample) = (as_eigen(sample) - as_eigen(mean_)) * as_eigen(scale_);
    labels_.push_back(static_cast<int32_t>(dataset_.label(index)));
  }
  input.write<float>(values_);
  if (target.dtype() == DType::Int32) {
    target.write<int32_t>(labels_);
    return;
  }
  one_hot_.clear();
  for (const int32_t label : labels_) {
    for (int64_t output = classes_ - outputs_; output < classes_; ++output) one_hot_.push_back(output == label ? 1 : 0);
  }
  target.write<float>(one_hot_);
}

}  // namespace tarn
