#include "predict/inference.hpp"

#include <bit>

#include "data/images/pixels.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

Inference::Inference(const Job& job, const Shape& sample, int64_t tile, Filter filter)
    : job_(job),
      normalizer_(job.normalization, sample),
      filter_(filter),
      pass_(job.network.device(), std::bind_front(&Job::infer, &job)) {
  if (job.spec.type.sizing == Sizing::Crop) tiler_.emplace(job, tile);
}

// Padding a batch to a power of two keeps the number of plans small.
std::vector<NamedArrays> Inference::outputs(std::span<const float> samples) {
  const size_t width = to_size(job_.spec.input.elements());
  std::vector<NamedArrays> results(samples.size() / width);
  std::vector<float> batch(std::bit_ceil(results.size()) * width);
  std::ranges::copy(samples, batch.begin());
  for (size_t first = 0; first < samples.size(); first += width)
    normalizer_.apply(std::span(batch).subspan(first, width));
  const Shape shape = job_.spec.input.batched(static_cast<int64_t>(batch.size() / width));
  const std::vector<std::string> names = job_.network.output_names();
  const std::lock_guard lock(mutex_);
  for (auto name = names.begin(); const Tensor& output : pass_.run(shape, batch)) {
    if (output.shape().batch() != shape.batch())
      fail("an output of {} has no row for each of {} samples", output.shape().str(), shape.batch());
    const Array all = output.read(DType::Float32);
    for (int64_t row = 0; NamedArrays & result : results) result[*name] = all.row(row++);
    ++name;
  }
  return results;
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
