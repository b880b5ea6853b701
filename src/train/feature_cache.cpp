#include "train/batcher.hpp"

#include <algorithm>

#include "layers/built_in.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Whether a layer gives the same in every step, and in inference. Nothing is known of a program's own.
bool is_settled(Layer& layer) {
  return is_built_in(layer) && std::ranges::all_of(layer.children(), [](Layer* child) { return is_settled(*child); }) &&
         std::ranges::all_of(layer.parameters(), [](const NamedParameter& named) {
           return named.parameter->frozen && named.parameter->role != Parameter::Role::Counter;
         });
}

}  // namespace

std::unique_ptr<FeatureCache> FeatureCache::of(const Job& job, int64_t samples, const FeatureRoom& room) {
  if (job.wiring() == nullptr || !is_scored(job.spec.type)) return nullptr;
  Network& network = *job.wiring();
  size_t layers = 0;
  int64_t weights = 0;
  // The last layer stays, since a task may leave it out.
  for (size_t end = 1; end < network.size() && is_settled(network.layer(end - 1)); ++end) {
    weights += network.layer(end - 1).count_weights().all;
    const auto bytes = static_cast<double>(network.output_shape(end - 1).sample().elements()) * sizeof(float);
    const bool has_batch = network.output_shape(end - 1).batch() == network.output_shape().batch();
    int64_t calls = 0;
    for (size_t at = 0; at < network.size(); ++at) calls += &network.layer(at) == &network.layer(end - 1) ? 1 : 0;
    if (weights > 0 && has_batch && calls == 1 && bytes <= room.bytes_per_sample && network.splits_at(end))
      layers = end;
  }
  if (layers == 0 || network.input_names().size() > 1 || network.output_names().size() > 1) return nullptr;
  return std::make_unique<FeatureCache>(job, layers - 1, samples, std::min(room.rows, samples));
}

FeatureCache::FeatureCache(const Job& job, size_t last, int64_t samples, int64_t rows)
    : last_layer_(job.wiring()->layer(last)),
      shape_(job.wiring()->output_shape(last).sample()),
      input_shape_(job.spec.input.batched(rows)),
      pass_(job.network.device(), [&job, this](const Tensor& input) { return Tensors{job.infer(input, last_layer_)}; }),
      samples_(to_size(samples)),
      is_kept_(to_size(samples)) {}

void FeatureCache::complete(NamedArrays& batch) {
  const std::span<const int32_t> numbers = batch.at("numbers").values<int32_t>();
  std::vector<int64_t> fresh;
  for (int64_t row = 0; row < std::ssize(numbers); ++row) {
    if (!has(numbers[to_size(row)])) fresh.push_back(row);
  }
  for (std::span<const int64_t> rest = fresh; !rest.empty();) {
    const std::span<const int64_t> rows = rest.first(std::min(rest.size(), to_size(input_shape_.batch())));
    Array input(batch.at("input").shape().with(0, input_shape_.batch()), DType::Float32);
    for (int64_t at = 0; const int64_t row : rows) input.set_row(at++, batch.at("input").row(row));
    const Array features = pass_.run(input_shape_, input.values<float>()).front().read(DType::Float32);
    for (int64_t at = 0; const int64_t row : rows) {
      samples_[to_size(numbers[to_size(row)])] = features.row(at++);
      is_kept_[to_size(numbers[to_size(row)])] = true;
    }
    rest = rest.subspan(rows.size());
  }
  for (int64_t row = 0; const int32_t number : numbers)
    std::ranges::copy(samples_[to_size(number)].values<float>(), BatchItem{batch, row++}.values("features").begin());
}

}  // namespace tarn
