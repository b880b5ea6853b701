#include "predict/inference.hpp"

#include <bit>

#include "data/images/pixels.hpp"
#include "formats/content_hash.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

Inference::Inference(const Job& job, const Shape& sample, Filter filter)
    : job_(job),
      normalizer_(job.normalization, sample),
      filter_(filter),
      pass_(job.network.device(), [&job](const Tensor& input) { return job.infer(input); }) {
  if (job.spec.type.sizing == Sizing::Crop) tiler_.emplace(job);
}

// Padding a batch to a power of two keeps the number of plans small.
std::vector<std::vector<Array>> Inference::rows_from(Pass& pass, std::span<const float> samples) {
  const size_t width = to_size(job_.spec.input.elements());
  const size_t count = samples.size() / width;
  std::vector<float> batch(std::bit_ceil(count) * width);
  std::ranges::copy(samples, batch.begin());
  for (size_t first = 0; first < samples.size(); first += width)
    normalizer_.apply(std::span(batch).subspan(first, width));
  const Shape shape = job_.spec.input.batched(static_cast<int64_t>(batch.size() / width));
  std::vector<std::vector<Array>> results;
  const std::lock_guard lock(mutex_);
  for (const Tensor& output : pass.run(shape, batch)) {
    if (output.shape().batch() != shape.batch())
      fail("an output of {} has no row for each of {} samples", output.shape().str(), shape.batch());
    const Array all = output.read(DType::Float32);
    for (int64_t row = 0; Array & result : results.emplace_back(count)) result = all.row(row++);
  }
  return results;
}

std::vector<NamedArrays> Inference::outputs(std::span<const float> samples) {
  std::vector<std::vector<Array>> rows = rows_from(pass_, samples);
  std::vector<NamedArrays> results(rows.front().size());
  for (auto output = rows.begin(); const std::string& name : job_.network.output_names()) {
    for (auto row = (output++)->begin(); NamedArrays & result : results) result[name] = std::move(*row++);
  }
  return results;
}

std::vector<Array> Inference::outputs_of(Layer& layer, std::span<const float> samples) {
  const auto tap = [this, &layer](const Tensor& input) { return Tensors{job_.infer(input, layer)}; };
  std::unique_lock lock(mutex_);
  Pass& pass = taps_.try_emplace(&layer, job_.network.device(), tap).first->second;
  lock.unlock();
  return std::move(rows_from(pass, samples).front());
}

uint64_t Inference::hash_of_weights() {
  const std::lock_guard lock(mutex_);
  if (hash_) return *hash_;
  uint64_t hash = 0;
  for (const auto& [name, parameter] : job_.network.parameters()) {
    if (is_floating(parameter->value.dtype())) hash = content_hash(parameter->value.read().bytes(), hash);
  }
  return hash_.emplace(hash);
}

Example Inference::decode(const NamedArrays& outputs, const SpatialSize& covered, PixelType type) const {
  const std::vector<std::string>& wanted = job_.spec.type.outputs;
  Tile tile{{}, {{}, spatial_size(job_.spec.input), covered}, type};
  for (const std::string& name : wanted)
    add_output(tile, name, outputs.at(wanted.size() > 1 ? name : job_.network.output_names().front()),
               tile.region.size);
  Example prediction;
  job_.task->decode(tile, prediction);
  return prediction;
}

Example Inference::predict(const AnyValue& image) {
  const auto& whole = image.as<Image>();
  Example prediction;
  if (tiler_) {
    const std::lock_guard lock(mutex_);
    tiler_->run(whole, [&](const Tile& tile) { job_.task->decode(tile, prediction); });
    return prediction;
  }
  const Example fitted = letterboxed({{{"input", image}}}, job_.spec.input, filter_);
  const SpatialSize covered = fitted.input()->size();
  std::vector<float> sample(to_size(job_.spec.input.elements()));
  Warp(covered, spatial_size(job_.spec.input), {}, Warp::Border::Black)
      .move(*fitted.input(), Filter::Nearest, 1 / whole.white(), sample);
  prediction = decode(outputs(sample).front(), covered, whole.type);
  for (auto& [name, value] : prediction.values) value = value.kind().resized(value, covered, whole.size(), filter_);
  return prediction;
}

Example Inference::predict(const Dataset& data, int64_t index, const Example& wanted) {
  if (job_.spec.type.sizing != Sizing::Resize) return predict(with_noise(wanted, to_size(index))["input"]);
  std::vector<float> sample(to_size(job_.spec.input.elements()));
  data.read(index, sample);
  return decode(outputs(sample).front(), spatial_size(job_.spec.input));
}

}  // namespace tarn
