#include "train/batcher.hpp"

#include <cmath>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

Shape output_of(Network& network, const Dataset& dataset) {
  if (!network.is_built()) fail("call build() before using the network");
  const Shape output = network.build(network.sample_shape().batched(1), network.device());
  if (output.rank() != 2 && dataset.target_size() == 0) {
    fail("{}: gives {} per sample, but the data has one class for each. End the model with flatten or linear.",
         network.layer(network.size() - 1).title(), output.sample().str());
  }
  return output;
}

}  // namespace

Batcher::Batcher(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss)
    : dataset_(dataset),
      loss_(loss),
      takes_classes_(loss.takes_classes()),
      output_(output_of(network, dataset)),
      outputs_(output_.elements()),
      classes_(dataset.target_size() > 0 ? 0 : std::max<int64_t>(outputs_, takes_classes_ ? 1 : 2)),
      normalizer_(normalization, dataset.sample_shape()) {
  const Shape sample = dataset.sample_shape();
  if (network.sample_shape() != sample && network.sample_shape() != Shape{sample.elements()}) {
    fail("the model's input is {}, but the data's samples are {}. Change model.input.", network.sample_shape().str(),
         sample.str());
  }
  if (dataset.size() < 1) fail("the data set is empty");
  if (dataset.size() > INT32_MAX) fail("the data set has {} samples, past the limit of {}", dataset.size(), INT32_MAX);
  check_targets();
}

void Batcher::check_targets() const {
  if (classes_ == 0) {
    if (has_cell_classes()) {
      if (dataset_.target_size() == output_.cells()) return;
      fail("the data has {} targets per sample, but the model's output {} needs a class for each of its {} cells",
           dataset_.target_size(), output_.sample().str(), output_.cells());
    }
    if (takes_classes_) {
      fail(
          R"({} has numbers as targets, not classes. Set loss.type to "mse", or, for one-hot labels, data.regression to false.)",
          dataset_.place_of(0));
    }
    if (dataset_.target_size() == outputs_) return;
    fail("the data has {} targets per sample, but the model has {} outputs", dataset_.target_size(), outputs_);
  }
  for (int64_t index = 0; index < dataset_.size(); ++index) {
    const int64_t label = dataset_.label(index);
    if (label >= 0 && label < classes_) continue;
    fail(
        "{} has the label {}, but the model's {} outputs stand for labels 0 to {}. If the labels do not count from 0, "
        "set data.label_numbers.",
        dataset_.place_of(index), label, outputs_, classes_ - 1);
  }
}

void Batcher::check_cell_classes(int64_t index, std::span<const float> target) const {
  for (const float label : target) {
    if (label == std::floor(label) &&
        ((label >= 0 && label < static_cast<float>(output_.channels())) || loss_.ignores(label)))
      continue;
    fail(
        "{} has a cell with the class {}, but the model's outputs stand for 0 to {}. To leave such cells out, set "
        "loss.ignore_index.",
        dataset_.place_of(index), label, output_.channels() - 1);
  }
}

void Batcher::gather(std::span<const int32_t> indices, Samples& samples) const {
  const int64_t width = dataset_.sample_shape().elements();

  samples.values.resize(indices.size() * to_size(width));
  const size_t targets = to_size(has_cell_classes() ? output_.cells() : (takes_classes_ ? 0 : outputs_));
  samples.labels.resize(indices.size());
  samples.targets.assign(indices.size() * targets, 0);
  for (size_t row = 0; row < indices.size(); ++row) {
    const auto values = std::span(samples.values).subspan(row * to_size(width), to_size(width));
    dataset_.read(indices[row], values);
    normalizer_.apply(values);
    if (classes_ > 0) samples.labels[row] = static_cast<int32_t>(dataset_.label(indices[row]));
    if (targets == 0) continue;
    const auto target = std::span(samples.targets).subspan(row * targets, targets);
    if (classes_ == 0) {
      dataset_.read_target(indices[row], target);
      if (has_cell_classes()) check_cell_classes(indices[row], target);
    } else if (const int64_t hot = samples.labels[row] - (classes_ - outputs_); hot >= 0) {
      target[to_size(hot)] = 1;
    }
  }
}

}  // namespace tarn
