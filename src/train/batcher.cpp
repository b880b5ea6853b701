#include "train/batcher.hpp"

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

int64_t outputs_of(Network& network) {
  if (!network.is_built()) fail("call build() before using the network");
  const Shape& output = network.output_shape(network.size() - 1);
  if (output.rank() != 2) {
    fail("{}: gives {} per sample, but classes and targets need one value each. End the model with flatten or linear.",
         network.layer(network.size() - 1).title(), output.sample().str());
  }
  return output.channels();
}

}  // namespace

Batcher::Batcher(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss)
    : dataset_(dataset),
      takes_classes_(loss.takes_classes()),
      outputs_(outputs_of(network)),
      classes_(dataset.target_size() > 0 ? 0 : std::max<int64_t>(outputs_, takes_classes_ ? 1 : 2)),
      normalizer_(normalization, dataset.sample_shape()) {
  const Shape sample = dataset.sample_shape();
  if (network.sample_shape() != sample && network.sample_shape() != Shape{sample.elements()}) {
    fail("the model's input is {}, but the data's samples are {}. Change model.input.", network.sample_shape().str(),
         sample.str());
  }
  if (dataset.size() < 1) fail("the data set is empty");
  if (dataset.size() > INT32_MAX) fail("the data set has {} samples, past the limit of {}", dataset.size(), INT32_MAX);
  check_targets(loss);
}

void Batcher::check_targets(const Loss& loss) const {
  if (classes_ == 0) {
    if (loss.takes_classes()) {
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

void Batcher::gather(std::span<const int32_t> indices, Samples& samples) const {
  const int64_t width = dataset_.sample_shape().elements();

  samples.values.resize(indices.size() * to_size(width));
  samples.labels.resize(indices.size());
  samples.targets.assign(takes_classes_ ? 0 : indices.size() * to_size(outputs_), 0);
  for (size_t row = 0; row < indices.size(); ++row) {
    const auto values = std::span(samples.values).subspan(row * to_size(width), to_size(width));
    dataset_.read(indices[row], values);
    normalizer_.apply(values);
    if (classes_ > 0) samples.labels[row] = static_cast<int32_t>(dataset_.label(indices[row]));
    if (takes_classes_) continue;
    const auto target = std::span(samples.targets).subspan(row * to_size(outputs_), to_size(outputs_));
    if (classes_ == 0) {
      dataset_.read_target(indices[row], target);
    } else if (const int64_t hot = samples.labels[row] - (classes_ - outputs_); hot >= 0) {
      target[to_size(hot)] = 1;
    }
  }
}

}  // namespace tarn
