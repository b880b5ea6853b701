// A layer with a rule here gets the whole operators that runtimes and the import recognise. Any other is written from
// its operations.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "formats/onnx/writer.hpp"
#include "layers/built_in.hpp"
#include "tarn/layers.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// What the export of one call of a layer needs.
struct ExportContext {
  Writer& out;
  Layer& layer;
  Setting options;
  const std::vector<Edge>& inputs;
  const Initializers& parameters;

  const std::string& x() const { return inputs.front().name; }
  const Shape& sample() const { return inputs.front().sample; }
  template <class T = double>
  T option(const char* key) const {
    T value{};
    decode(options[key], value);
    return value;
  }
  float number(const char* key) const { return static_cast<float>(option(key)); }
};

void write_operations(const ExportContext& at) { write_recorded(at.out, at.layer, at.inputs, at.parameters); }

void write_conv(const ExportContext& at) {
  write_operations(at);
  const auto options = read_options<ConvOptions>(at.options, Conv::kType);
  const bool follows_size = options.padding.is_same() && std::ranges::max(options.stride.values) > 1;
  if (!at.out.for_any_size() || !follows_size || options.padding_mode != "zeros") return;
  Attributes& attributes = at.out.nodes().back().attributes;
  if (attributes.contains("dilations")) return;  // ONNX Runtime refuses the two together
  attributes.erase("pads");
  attributes["auto_pad"] = std::string("SAME_UPPER");
}

/// A parameter with a value per channel, in a shape that broadcasts over the input.
std::string over_channels(const ExportContext& at, const char* parameter) {
  Ints channels(to_size(at.sample().rank()), 1);
  channels.front() = -1;
  return at.out.reshape(at.parameters.at(parameter), channels);
}

/// `x` with a scale and a shift of `count` entries that change nothing.
std::vector<std::string> with_neutral_affine(Writer& out, const std::string& x, int64_t count) {
  return {x, out.along(0, 1, std::vector(to_size(count), 1.F)), out.along(0, 1, std::vector(to_size(count), 0.F))};
}

std::vector<std::string> with_affine(const ExportContext& at, const std::string& x) {
  if (!at.parameters.contains("weight")) return with_neutral_affine(at.out, x, at.sample()[0]);
  return {x, at.parameters.at("weight"), at.parameters.at("bias")};
}

void write_instance_norm(const ExportContext& at) {
  at.out.add("InstanceNormalization", with_affine(at, at.x()), {{"epsilon", at.number("eps")}});
}

void write_layer_norm(const ExportContext& at) {
  Ints order{0};
  for (int axis = 0; axis < at.sample().rank(); ++axis) order.push_back((axis + 1) % at.sample().rank() + 1);
  const std::string x = at.out.add("Transpose", {at.x()}, {{"perm", order}});
  const std::string y = at.out.add("LayerNormalization", with_affine(at, x), {{"epsilon", at.number("eps")}});
  for (int axis = 0; axis < at.sample().rank(); ++axis)
    order[to_size(axis) + 1] = axis == 0 ? at.sample().rank() : axis;
  at.out.add("Transpose", {y}, {{"perm", order}});
}

void write_batch_norm(const ExportContext& at) {
  std::vector<std::string> inputs = with_affine(at, at.x());
  inputs.insert(inputs.end(), {at.parameters.at("running_mean"), at.parameters.at("running_var")});
  at.out.add("BatchNormalization", inputs,
             {{"epsilon", at.number("eps")}, {"momentum", static_cast<float>(1 - at.option("momentum"))}});
}

void write_group_norm(const ExportContext& at) {
  Writer& out = at.out;
  const auto groups = at.option<int64_t>("num_groups");
  std::string y = out.reshape(at.x(), {0, groups, -1});
  y = out.add("InstanceNormalization", with_neutral_affine(out, y, groups), {{"epsilon", at.number("eps")}});
  y = out.reshape_like(y, at.x());
  if (at.parameters.empty()) return;
  y = out.add("Mul", {y, over_channels(at, "weight")});
  out.add("Add", {y, over_channels(at, "bias")});
}

void write_lrn(const ExportContext& at) {
  Writer& out = at.out;
  const auto size = at.option<int64_t>("size");
  // ONNX's LRN centres an even window differently, and ONNX Runtime takes only images and positive constants.
  if (size % 2 == 1 && at.sample().rank() == 3 && at.number("alpha") > 0 && at.number("beta") > 0) {
    out.add("LRN", {at.x()},
            {{"size", size}, {"alpha", at.number("alpha")}, {"beta", at.number("beta")}, {"bias", at.number("k")}});
    return;
  }
  std::string y = out.reshape(out.add("Mul", {at.x(), at.x()}), {0, 1, at.sample()[0], -1});
  y = out.add("Pad", {y, out.list({0, 0, size / 2, 0, 0, 0, (size - 1) / 2, 0})});
  y = out.reshape_like(out.add("AveragePool", {y}, {{"kernel_shape", Ints{size, 1}}}), at.x());
  y = out.add("Mul", {y, out.number(at.option("alpha"))});
  y = out.add("Add", {y, out.number(at.option("k"))});
  out.add("Div", {at.x(), out.add("Pow", {y, out.number(at.option("beta"))})});
}

void write_upsample(const ExportContext& at) {
  const auto options = read_options<UpsampleOptions>(at.options, Upsample::kType);
  const std::vector<double>& factors = options.scale_factor.values;
  if (factors.empty() || std::ranges::any_of(factors, [](double by) { return by != std::floor(by); })) {
    return write_operations(at);
  }
  std::vector<float> scales{1, 1};
  for (int axis = 1; axis < at.sample().rank(); ++axis) {
    scales.push_back(static_cast<float>(factors[factors.size() == 1 ? 0 : to_size(axis - 1)]));
  }
  at.out.add("Resize", {at.x(), "", at.out.along(0, 1, scales)},
             resize_attributes(options.mode != "nearest", options.align_corners));
}

void write_gelu(const ExportContext& at) {
  Writer& out = at.out;
  const std::string erf = out.add("Erf", {out.add("Div", {at.x(), out.number(std::numbers::sqrt2)})});
  const std::string doubled = out.add("Mul", {at.x(), out.add("Add", {erf, out.number(1)})});
  out.add("Mul", {doubled, out.number(0.5)});
}

void write_clip(const ExportContext& at, double low, double high) {
  at.out.add("Clip", {at.x(), at.out.number(low), at.out.number(high)});
}

void write_prelu(const ExportContext& at) { at.out.add("PRelu", {at.x(), over_channels(at, "weight")}); }

void write_elu(const ExportContext& at) { at.out.add("Elu", {at.x()}, {{"alpha", at.number("alpha")}}); }

void write_any_pool(const ExportContext& at) {
  write_pooling(at.out, {at.layer.type(), at.options, at.x(), at.sample()});
}

void write_dropout(const ExportContext& at) {
  // ONNX wants a ratio below 1, though inference ignores it.
  at.out.add("Dropout", {at.x(), at.out.number(std::min(at.number("p"), std::nextafter(1.F, 0.F)))});
}

using Rule = std::function<void(const ExportContext&)>;

Rule one_node(const char* op, const Attributes& attributes = {}) {
  return [=](const ExportContext& at) { at.out.add(op, {at.x()}, attributes); };
}

}  // namespace

void write_layer(Writer& out, Layer& layer, const std::vector<Edge>& inputs, const Initializers& parameters) {
  static const std::map<std::string, Rule> rules{
      {"conv", write_conv},
      {"instance_norm", write_instance_norm},
      {"layer_norm", write_layer_norm},
      {"batch_norm", write_batch_norm},
      {"group_norm", write_group_norm},
      {"lrn", write_lrn},
      {"upsample", write_upsample},
      {"max_pool", write_any_pool},
      {"avg_pool", write_any_pool},
      {"lp_pool", write_any_pool},
      {"stochastic_pool", write_any_pool},
      {"prelu", write_prelu},
      {"elu", write_elu},
      {"gelu", write_gelu},
      {"relu6", [](const ExportContext& at) { write_clip(at, 0, 6); }},
      {"hardtanh", [](const ExportContext& at) { write_clip(at, at.option("min_val"), at.option("max_val")); }},
      {"hardswish", one_node("HardSwish")},
      {"hardsigmoid", one_node("HardSigmoid", {{"alpha", 1.F / 6}})},
      {"log_softmax", one_node("LogSoftmax", {{"axis", int64_t{1}}})},
      {"dropout", write_dropout},
      {"flatten", one_node("Flatten")},
  };
  const ExportContext at{out, layer, layer.settings(), inputs, parameters};
  is_built_in(layer) && rules.contains(layer.type()) ? rules.at(layer.type())(at) : write_operations(at);
}

}  // namespace tarn::onnx
