// The normalisations, softmax and dropout.

#include <algorithm>

#include "formats/onnx/translation.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// Before operator set 7, a node is in training mode unless it says otherwise.
bool is_training(Call& call) {
  return call.integer("training_mode", 0) != 0 || call.integer("is_test", call.graph.model.opset < 7 ? 0 : 1) == 0;
}

ImportedLayer norm_layer(Call& call, const char* type, const Variable& x) {
  return {type,     x.shape, {{"eps", Setting(call.number("epsilon", 1e-5))}},
          {x.slot}, {},      owner_of(call.constant(1).name)};
}

/// Gives a layer the node's scale and shift, which have `count` values for its channels. Neutral ones that have no
/// parameter's name only stand in for none.
Variable add_affine(Call& call, ImportedLayer layer, const Variable& x, const Shape& stored) {
  const int64_t count = stored.elements();
  const std::vector<float> scale = call.weights(1, stored).to_vector();
  const std::vector<float> shift = call.has(2) ? call.weights(2, stored).to_vector() : std::vector<float>(scale.size());
  const bool affine =
      is_learned(call.constant(1).name) || std::ranges::count(scale, 1) < count || std::ranges::count(shift, 0) < count;
  const auto spread = [&](const std::vector<float>& values) {
    call.graph.spend(x.shape[0]);
    std::vector<float> each;
    for (const float value : values) each.insert(each.end(), to_size(x.shape[0] / count), value);
    return Array({x.shape[0]}, each);
  };
  if (affine) layer.weights.insert({{"weight", spread(scale)}, {"bias", spread(shift)}});
  layer.options.push_back({"affine", Setting(affine)});
  return call.graph.add(std::move(layer), x);
}

Variable batch_norm(Call& call) {
  if (is_training(call) || call.node.outputs.size() > 1) fail("is in training mode. Export the model after eval().");
  call.expect("spatial", 1);
  const Variable x = call.graph.with_channels(call.variable(), axis_in(1, call.sizes(0).size()));
  ImportedLayer layer = norm_layer(call, "batch_norm", x);
  layer.options.push_back({"momentum", Setting(shortest(1 - call.number("momentum", 0.9)))});
  layer.weights = {{"running_mean", call.weights(3, {x.shape[0]})}, {"running_var", call.weights(4, {x.shape[0]})}};
  return add_affine(call, std::move(layer), x, {x.shape[0]});
}

Variable grouped_norm(Call& call, const Variable& x, int64_t groups, int64_t parameters) {
  ImportedLayer layer = norm_layer(call, "group_norm", x);
  layer.options.push_back({"num_groups", Setting(groups)});
  return add_affine(call, std::move(layer), x, {parameters});
}

Variable group_norm(Call& call) {
  call.ignore({"stash_type"});
  const Variable x = call.graph.as_samples(call.variable());
  const int64_t groups = call.integer("num_groups", 0);
  if (groups < 1 || x.shape[0] % groups != 0) fail("num_groups = {} must divide the {} channels", groups, x.shape[0]);
  return grouped_norm(call, x, groups, call.graph.model.opset < 21 ? groups : x.shape[0]);
}

// PyTorch writes GroupNorm as this operator on samples reshaped to [groups, rest]. The Mul and the Add that follow
// become the layer's weights.
Variable instance_norm(Call& call) {
  const Variable x = call.graph.as_samples(call.variable());
  const int64_t groups = x.shape[0];
  const ImportedLayer& before = call.graph.layer_of(x);
  const Variable source = before.is("reshape") ? call.graph.samples_of(before.inputs.front()) : x;
  if (source.slot == x.slot || source.shape[0] % groups != 0) {
    return add_affine(call, norm_layer(call, "instance_norm", x), x, {groups});
  }
  return call.graph.reshaped(grouped_norm(call, source, groups, groups), call.sizes(0));
}

/// Runs `layer` with all axes from `first` on as the channels.
template <class Layer>
Variable over_last_axes(Call& call, size_t first, Layer layer) {
  const Ints sizes = call.sizes(0);
  if (first + 1 == sizes.size()) return layer(call.graph.with_channels(call.variable(), first));
  Ints joined(sizes.begin(), sizes.begin() + static_cast<int64_t>(first));
  joined.push_back(product_of(std::span(sizes).subspan(first)));
  return call.graph.reshaped(layer(call.graph.with_channels(call.graph.reshaped(call.variable(), joined), first)),
                             sizes);
}

Variable layer_norm(Call& call) {
  call.ignore({"stash_type"});
  return over_last_axes(call, call.axis(-1), [&](const Variable& x) {
    const Shape& stored = call.array(1).shape();
    if (stored.elements() != x.shape[0]) fail("its scale must have {} values, got {}", x.shape[0], stored.str());
    return add_affine(call, norm_layer(call, "layer_norm", x), x, stored);
  });
}

Variable softmax(Call& call) {
  const auto layer = [&](const Variable& x) {
    return call.graph.apply(x, call.node.op == "Softmax" ? "softmax" : "log_softmax");
  };
  // Before operator set 13, it spans the axis and all that follow.
  if (call.graph.model.opset < 13) return over_last_axes(call, call.axis(1), layer);
  return layer(call.graph.with_channels(call.variable(), call.axis(-1)));
}

Variable lrn(Call& call) {
  const int64_t size = call.integer("size", 0);
  if (size % 2 == 0) fail("an even size is not supported");
  return call.graph.apply(call.graph.as_samples(call.variable()), "lrn",
                          {{"size", Setting(size)},
                           {"alpha", Setting(call.number("alpha", 1e-4))},
                           {"beta", Setting(call.number("beta", 0.75))},
                           {"k", Setting(call.number("bias", 1))}});
}

Variable dropout(Call& call) {
  if (is_training(call) || (call.has(2) && call.number(2, "training_mode", 0) != 0)) {
    fail("is in training mode. Export the model after eval().");
  }
  call.ignore({"seed"});
  return call.apply("dropout", {{"p", Setting(call.number(1, "ratio", 0.5))}});
}

}  // namespace

Operators normalization_operators() {
  return {{"BatchNormalization", batch_norm},
          {"Dropout", dropout},
          {"GroupNormalization", group_norm},
          {"InstanceNormalization", instance_norm},
          {"LRN", lrn},
          {"LayerNormalization", layer_norm},
          {"LogSoftmax", softmax},
          {"Softmax", softmax}};
}

}  // namespace tarn::onnx
