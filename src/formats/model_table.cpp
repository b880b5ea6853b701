#include "formats/model_table.hpp"

#include <algorithm>
#include <cmath>

#include "formats/tracing/trace.hpp"
#include "layers/built_in.hpp"
#include "layers/weight_limit.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

using tracing::Trace;
using tracing::TracedLayer;

/// Padding and resizing make tables of an axis's length.
constexpr int64_t kLongestTried = 1 << 16;

/// A file has no input without channels, so one that is a number for each sample gets a channel.
Setting sizes_setting(const Shape& sample) {
  return encode(sample.rank() == 0 ? std::vector<int64_t>{1} : std::vector(sample.begin(), sample.end()));
}

Setting layer_tables(const Trace& trace) {
  Setting::List tables;
  for (std::string before = "input"; const TracedLayer& layer : trace.layers) {
    Setting table(Setting::Table{{"name", encode(layer.name)}});
    table.merge(layer.table);
    if (layer.inputs != std::vector{before}) table.set("inputs", encode(layer.inputs));
    if (auto options = layer.operation) table.merge(Schema::of(*options).write());
    tables.push_back(std::move(table));
    before = layer.name;
  }
  return Setting(std::move(tables));
}

bool is_same_work(const Trace& a, const Trace& b) {
  return a.outputs == b.outputs && a.constants == b.constants && layer_tables(a).str() == layer_tables(b).str();
}

/// Traces at two batch sizes, to find the sizes that follow the batch.
Trace trace_for_any_batch(Layer& model, const Shapes& samples, const tracing::StaysWhole& stays_whole) {
  std::vector<Trace> traces;
  for (const int64_t batch : kTracedBatches) {
    Shapes inputs;
    for (const Shape& sample : samples) inputs.push_back(sample.batched(batch));
    traces.push_back(tracing::trace_model(model, inputs, stays_whole));
  }
  for (size_t i = 0; i < std::min(traces[0].layers.size(), traces[1].layers.size()); ++i) {
    TracedLayer& first = traces[0].layers[i];
    TracedLayer& second = traces[1].layers[i];
    if (!first.has_shape || !second.has_shape) continue;
    std::vector<int64_t>& sizes = first.operation.value().sizes;
    std::vector<int64_t>& others = second.operation.value().sizes;
    for (size_t axis = 0; axis < std::min(sizes.size(), others.size()); ++axis) {
      if (sizes[axis] * kTracedBatches[1] == others[axis] * kTracedBatches[0])
        others[axis] = sizes[axis] = -sizes[axis] / kTracedBatches[0];
    }
    if (sizes.empty() || std::ranges::min(sizes) >= 0 || first.inputs.back() == "input") continue;
    first.inputs.emplace_back("input");
    second.inputs.emplace_back("input");
  }
  if (!is_same_work(traces[0], traces[1])) fail("what it computes depends on the batch size");
  return std::move(traces[0]);
}

/// Whether the model does the same with each spatial size changed; nothing if it refuses those sizes, or they are
/// too small to tell.
std::optional<bool> is_same_at(Layer& model, const Trace& trace, const tracing::StaysWhole& stays_whole, double factor,
                               int64_t more = 0) try {
  Shapes samples = model.input_samples();
  for (Shape& sample : samples) {
    for (int axis = 1; axis < sample.rank(); ++axis) {
      const double size = std::ceil(static_cast<double>(sample[axis]) * factor);
      if (sample[axis] > 1)
        sample = sample.with(
            axis, std::clamp<int64_t>(std::llround(size) + more, 2, std::max(kLongestTried, 2 * sample[axis])));
    }
  }
  if (samples == model.input_samples()) return true;
  const Trace other = trace_for_any_batch(model, samples, stays_whole);
  return other.collapsed_axes > trace.collapsed_axes ? std::nullopt : std::optional(is_same_work(trace, other));
} catch (const Error&) {
  return std::nullopt;
}

/// Doubling shows the numbers that follow a size, one more those that follow its remainder, and the rest a threshold.
bool takes_any_size(Layer& model, const Trace& trace, const tracing::StaysWhole& stays_whole) {
  const auto may_hold = [&](double factor) { return is_same_at(model, trace, stays_whole, factor) != false; };
  return is_same_at(model, trace, stays_whole, 2) == true && is_same_at(model, trace, stays_whole, 1, 1) != false &&
         std::ranges::all_of(std::array{0.125, 0.5, 8.0, 32.0, 128.0, 1024.0}, may_hold);
}

ModelTable traced_table(Layer& model, const tracing::StaysWhole& stays_whole) {
  const Shapes samples = model.input_samples();
  build_for_batch(model, samples, 1, model.device());  // inference may run layers that training has not built
  Trace trace = trace_for_any_batch(model, samples, stays_whole);
  const std::vector<std::string> inputs = model.input_names();
  const size_t checked_inputs = takes_any_size(model, trace, stays_whole) ? 0 : inputs.size();
  for (size_t i = 0; i < checked_inputs; ++i) {
    if (samples[i].rank() < 2) continue;
    trace.add({.op = "expect", .sizes = {samples[i].begin(), samples[i].end()}}, {inputs[i]});
    std::rotate(trace.layers.begin(), trace.layers.end() - 1, trace.layers.end());
  }
  if (trace.layers.empty()) trace.add(Identity::kType, {"input"});

  Setting table(Setting::Table{{"input", sizes_setting(samples.front())}, {"layers", layer_tables(trace)}});
  Setting::List more;
  for (size_t i = 1; i < inputs.size(); ++i)
    more.emplace_back(Setting::Table{{"name", encode(inputs[i])}, {"shape", sizes_setting(samples[i])}});
  if (!more.empty()) table.set("more_inputs", Setting(std::move(more)));
  if (trace.outputs != std::vector{trace.layers.back().name}) table.set("outputs", encode(trace.outputs));
  table.set("output_names", encode(model.output_names()));
  if (trace.outputs.size() > 1) table.set("loss_weights", encode(model.loss_weights()));

  ModelTable described{std::move(table), std::move(trace.constants)};
  size_t bytes = 0;
  const Tensors outputs = build_for_batch(*network_of(described), samples, kTracedBatches[0], counting_device(bytes));
  if (!std::ranges::equal(outputs, trace.output_shapes, {}, &Tensor::shape))
    fail("its layers would give another shape");
  return described;
}

}  // namespace

bool is_plain_network(const Layer& model, const std::function<bool(const Layer&)>& stays_whole) {
  const auto* network = dynamic_cast<const Network*>(&model);
  if (network == nullptr || !is_built_in(model) || std::ranges::count(model.input_samples(), Shape()) > 0) return false;
  const std::vector<Layer*> all = model.descendants();
  const auto is_plain = [&](const Layer* child) {
    if (dynamic_cast<const Network*>(child) == nullptr) return stays_whole(*child);
    return child->settings().get_if<Setting::Table>()->size() == 1 && is_plain_network(*child, stays_whole);
  };
  return std::set(all.begin(), all.end()).size() == all.size() && std::ranges::all_of(model.children(), is_plain);
}

ModelTable describe_model(Layer& model, const std::function<bool(const Layer&)>& stays_whole) {
  if (!model.is_built()) fail("call the model, or build() it, before saving it");
  if (is_plain_network(model, stays_whole)) {
    Setting table(Setting::Table{{"input", sizes_setting(model.input_samples().front())}});
    table.merge(model.settings());
    return {std::move(table)};
  }
  try {
    return traced_table(model, stays_whole);
  } catch (const Error& error) {
    fail("the model cannot be saved as it runs, so register its types or save weights_of() it: {}", error.what());
  }
}

std::unique_ptr<Network> network_of(const ModelTable& described) {
  return std::make_unique<Network>(Setting(Setting::Table{{"model", described.table}}));
}

}  // namespace tarn
