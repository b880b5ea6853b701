#include "tarn/features.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "data/media/sound.hpp"
#include "formats/content_hash.hpp"
#include "formats/output_files.hpp"
#include "predict/predictor_state.hpp"
#include "system/paths.hpp"
#include "tarn/ops.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr const char* kFeatures = "features";
constexpr const char* kOriginKey = "tarn.features_of";

/// The layer named "features", or else the one before the last that has weights.
std::string usual_layer(const Network& network) {
  size_t before_head = 0;
  for (size_t i = 0; i < network.size(); ++i) {
    if (network.wiring(i).name == kFeatures) return kFeatures;
    if (i > 0 && network.layer(i).count_weights().all > 0) before_head = i - 1;
  }
  return network.wiring(before_head).name;
}

uint64_t hash_of_sizing(const Preprocessing& options, uint64_t so_far) {
  const std::string sizing =
      fmt::format("{} {} {} {} {} {}", Shape(options.shape).str(), options.resize, options.crop_fraction,
                  options.interpolation, encode(options.mean).str(), encode(options.std).str());
  return content_hash(std::as_bytes(std::span(sizing)), so_far);
}

/// Some rows on the device, each with a length of 1 unless it is all zeros.
Tensor directions(const Array& rows, int64_t first, int64_t count, const Device& device) {
  const int64_t width = rows.shape().sample().elements();
  const std::span<const float> values = rows.values<float>().subspan(to_size(first * width), to_size(count * width));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    fail("the features hold NaN or infinity");
  const Tensor x = Tensor::empty(device, {count, width});
  x.write(values);
  return x / sqrt(sum(x * x, {1}) + 1e-30);
}

}  // namespace

Features Predictor::features(const std::vector<SampleInput>& inputs, const std::string& layer,
                             std::vector<std::string>* notes) const {
  constexpr size_t kValuesAtOnce = 1 << 20;
  const Preprocessing& options = state_->options;
  const std::string name = layer.empty() ? usual_layer(*state_->model->network) : layer;
  Layer& tapped = (*state_->model->network)[name];
  Features found;
  std::vector<float> waiting;
  std::vector<float> values;
  Shape row;
  RangeWatch watch(state_->range);
  bool has_bare_numbers = false;  // images state their units
  const auto run = [&] {
    if (waiting.empty()) return;
    for (const Array& each : state_->inference.outputs_of(tapped, std::exchange(waiting, {}))) {
      row = each.shape();
      row.batched(std::ssize(found.places));  // throws past the limit on elements
      values.insert(values.end(), each.values<float>().begin(), each.values<float>().end());
    }
  };
  const auto take = [&](std::span<const float> sample, const Prediction& origin) {
    const std::vector<float> typical = excerpt_of(sample, options);
    watch.add(typical, [&] { return origin.place(); });
    has_bare_numbers |= origin.index.has_value();
    waiting.insert(waiting.end(), typical.begin(), typical.end());
    found.places.push_back(origin.place());
    const size_t count = waiting.size() / typical.size();
    if (count == 32 || (std::has_single_bit(count) && waiting.size() > kValuesAtOnce)) run();
  };
  std::vector<std::string> lines;
  for (const SampleInput& input : inputs) {
    has_bare_numbers |= std::holds_alternative<std::vector<float>>(input) || std::holds_alternative<Sound>(input);
    const auto* path = std::get_if<std::filesystem::path>(&input);
    path != nullptr ? read_inputs(*path, options, lines, take) : take(values_of_input(input, options), {});
  }
  if (found.places.empty()) fail("there are no samples");
  if (has_bare_numbers) watch.check_units("the samples");
  run();
  watch.report(lines);
  if (notes != nullptr) notes->insert(notes->end(), lines.begin(), lines.end());
  found.values = Array(row.batched(std::ssize(found.places)), values);
  found.origin = fmt::format("{:016x} {}", hash_of_sizing(options, state_->inference.hash_of_weights()), name);
  return found;
}

void save_features(const Features& features, const std::filesystem::path& path) {
  if (!is_vacant(path) && !holds_tensors(path, kOriginKey))
    fail("{}: holds no features, and would be replaced. Write to another file.", path_text(path));
  const std::string places =
      nlohmann::json(features.places).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  write_safetensors(path, {{{kFeatures, features.values}}, {{kOriginKey, features.origin}, {"places", places}}});
}

Features load_features(const std::filesystem::path& path) try {
  TensorFile file = read_safetensors(path);
  if (!file.metadata.contains(kOriginKey) || !file.arrays.contains(kFeatures))
    fail("{}: was not written by tarn features", path_text(path));
  Features features{file.arrays[kFeatures].as(DType::Float32), nlohmann::json::parse(file.metadata["places"]),
                    file.metadata[kOriginKey]};
  if (features.values.shape().rank() < 2 || features.values.shape().batch() != std::ssize(features.places))
    fail("{}: has {} places for features of {}", path_text(path), features.places.size(),
         features.values.shape().str());
  return features;
} catch (const nlohmann::json::exception& error) {
  fail("{}: its places are no list of names: {:.200}", path_text(path), error.what());
}

Neighbors nearest(const Features& queries, const Features& among, int64_t count, const Device& device) {
  constexpr int64_t kProductsAtOnce = 1 << 24;
  const Shape& asked = queries.values.shape();
  const Shape& known = among.values.shape();
  if (!queries.origin.empty() && !among.origin.empty() && queries.origin != among.origin)
    fail("the features are from different models, layers or sizes of input, so they cannot be compared");
  if (asked.rank() < 2 || asked.sample() != known.sample() || asked.elements() == 0 || known.elements() == 0)
    fail("expected two sets of rows of one shape, got {} and {}", asked.str(), known.str());
  if (count < 1) fail("the count of neighbours must be at least 1, got {}", count);
  const Shape shape{asked.batch(), std::min(count, known.batch())};
  Neighbors found{{shape, DType::Int64}, {shape, DType::Float32}};
  const Tensor bank = directions(among.values, 0, known.batch(), device);
  const int64_t at_once = std::max<int64_t>(kProductsAtOnce / known.batch(), 1);
  std::vector<int64_t> order(to_size(known.batch()));
  size_t next = 0;
  for (int64_t first = 0; first < asked.batch(); first += at_once) {
    const Tensor some = directions(queries.values, first, std::min(at_once, asked.batch() - first), device);
    const std::vector<float> cosines = matmul(some, bank, {.b = true}).to_vector();
    for (const float* row = cosines.data(); row != cosines.data() + cosines.size(); row += order.size()) {
      std::iota(order.begin(), order.end(), 0);
      std::ranges::partial_sort(order, order.begin() + shape[1], {},
                                [&](int64_t at) { return std::pair(-row[at], at); });
      for (const int64_t at : std::span(order).first(to_size(shape[1]))) {
        found.indices.values<int64_t>()[next] = at;
        found.similarities.values<float>()[next++] = std::clamp(row[at], -1.0F, 1.0F);
      }
    }
  }
  return found;
}

}  // namespace tarn
