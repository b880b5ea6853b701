#include "train/feature_cache.hpp"

#include <algorithm>
#include <utility>

#include "layers/built_in.hpp"
#include "tarn/probe.hpp"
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

/// Calls `visit` with the bytes of each of a row's arrays that are kept.
void for_kept_bytes(NamedArrays& batch, int64_t position, const std::function<void(std::span<std::byte>)>& visit) {
  for (auto& [name, array] : batch) {
    const size_t size = array.bytes().size() / to_size(array.shape().batch());
    if (name != "input") visit(array.bytes().subspan(to_size(position) * size, size));
  }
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
      pass_(job.network.device(),
            [&job, this](const Tensor& input) {
              const Probe probe(last_layer_);
              job.infer(input);
              return Tensors{probe.output()};
            }),
      samples_(to_size(samples)),
      is_kept_(to_size(samples)) {}

void FeatureCache::keep(std::span<const int64_t> positions, NamedArrays& batch) {
  std::vector<float> input;
  for (const int64_t position : positions) {
    const std::span<const float> values = BatchItem{batch, position}.values("input");
    input.insert(input.end(), values.begin(), values.end());
  }
  input.resize(to_size(input_shape_.elements()));
  const Array features = pass_.run(input_shape_, input).front().read(DType::Float32);
  for (const float* next = features.values<float>().data(); const int64_t position : positions) {
    const BatchItem row{batch, position};
    std::copy_n(std::exchange(next, next + shape_.elements()), shape_.elements(), row.values("features").begin());
    const size_t number = to_size(row.values<int32_t>("numbers").front());
    std::vector<std::byte>& kept = samples_[number] = {};
    for_kept_bytes(batch, position,
                   [&](std::span<std::byte> bytes) { kept.insert(kept.end(), bytes.begin(), bytes.end()); });
    kept.shrink_to_fit();
    is_kept_[number] = true;
  }
}

void FeatureCache::complete(NamedArrays& batch) {
  std::vector<int64_t> fresh;
  for (int64_t position = 0; position < batch.at("numbers").shape().batch(); ++position) {
    const int32_t number = BatchItem{batch, position}.values<int32_t>("numbers").front();
    if (!has(number)) {
      fresh.push_back(position);
      continue;
    }
    const std::byte* next = samples_[to_size(number)].data();
    for_kept_bytes(batch, position, [&](std::span<std::byte> bytes) {
      std::copy_n(std::exchange(next, next + bytes.size()), bytes.size(), bytes.begin());
    });
  }
  for (size_t first = 0, rows = to_size(input_shape_.batch()); first < fresh.size(); first += rows)
    keep(std::span(fresh).subspan(first, std::min(rows, fresh.size() - first)), batch);
}

}  // namespace tarn
