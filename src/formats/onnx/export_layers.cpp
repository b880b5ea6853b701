// A layer with a rule here gets the whole operators that runtimes and the import recognise. Any other is written from
// its operations.

#include "formats/onnx/export_layers.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/onnx/export_recorded.hpp"
#include "layers/built_in.hpp"
#include "tarn/layers.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

void write_operations(const ExportContext& context) {
  write_recorded(context.out, context.layer, context.inputs, context.parameters);
}

void write_conv(const ExportContext& context) {
  write_operations(context);
  const auto options = read_options<ConvOptions>(context.options, Conv::kType);
  const bool follows_size = options.padding.is_same() && std::ranges::max(options.stride.values) > 1;
  if (!context.out.for_any_size() || !follows_size || options.padding_mode != "zeros") return;
  Attributes& attributes = context.out.nodes().back().attributes;
  if (attributes.contains("dilations")) return;  // ONNX Runtime refuses the two together
  attributes.erase("pads");
  attributes["auto_pad"] = std::string("SAME_UPPER");
}

/// A parameter with a value per channel, in a shape that broadcasts over the input.
std::string over_channels(const ExportContext& context, const char* parameter) {
  Ints channels(to_size(context.sample().rank()), 1);
  channels.front() = -1;
  return context.out.reshape(context.parameters.at(parameter), channels);
}

/// The weight and the bias, or neutral ones.
std::vector<std::string> with_affine(const ExportContext& context, const std::string& x) {
  if (context.parameters.contains("weight")) return {x, context.parameters.at("weight"), context.parameters.at("bias")};
  const auto filled = [&](float value) {
    return context.out.along(0, 1, std::vector(to_size(context.sample()[0]), value));
  };
  return {x, filled(1), filled(0)};
}

void write_instance_norm(const ExportContext& context) {
  context.out.add("InstanceNormalization", with_affine(context, context.x()), {{"epsilon", context.number("eps")}});
}

void write_layer_norm(const ExportContext& context) {
  Ints order{0};
  for (int axis = 0; axis < context.sample().rank(); ++axis) order.push_back((axis + 1) % context.sample().rank() + 1);
  const std::string x = context.out.add("Transpose", {context.x()}, {{"perm", order}});
  const std::string y =
      context.out.add("LayerNormalization", with_affine(context, x), {{"epsilon", context.number("eps")}});
  for (int axis = 0; axis < context.sample().rank(); ++axis)
    order[to_size(axis) + 1] = axis == 0 ? context.sample().rank() : axis;
  context.out.add("Transpose", {y}, {{"perm", order}});
}

void write_batch_norm(const ExportContext& context) {
  std::vector<std::string> inputs = with_affine(context, context.x());
  inputs.insert(inputs.end(), {context.parameters.at("running_mean"), context.parameters.at("running_var")});
  context.out.add(
      "BatchNormalization", inputs,
      {{"epsilon", context.number("eps")}, {"momentum", static_cast<float>(1 - context.option("momentum"))}});
}

void write_group_norm(const ExportContext& context) {
  Writer& out = context.out;
  const auto groups = context.option<int64_t>("num_groups");
  const auto per_group = [&](float value) { return out.along(0, 1, std::vector(to_size(groups), value)); };
  std::string y =
      out.add("InstanceNormalization", {out.reshape(context.x(), {0, groups, -1}), per_group(1), per_group(0)},
              {{"epsilon", context.number("eps")}});
  y = out.reshape_like(y, context.x());
  if (context.parameters.empty()) return;
  y = out.add("Mul", {y, over_channels(context, "weight")});
  out.add("Add", {y, over_channels(context, "bias")});
}

void write_lrn(const ExportContext& context) {
  Writer& out = context.out;
  const auto size = context.option<int64_t>("size");
  // ONNX's LRN centres an even window differently, and ONNX Runtime takes only images and positive constants.
  if (size % 2 == 1 && context.sample().rank() == 3 && context.number("alpha") > 0 && context.number("beta") > 0) {
    out.add("LRN", {context.x()},
            {{"size", size},
             {"alpha", context.number("alpha")},
             {"beta", context.number("beta")},
             {"bias", context.number("k")}});
    return;
  }
  std::string y = out.reshape(out.add("Mul", {context.x(), context.x()}), {0, 1, context.sample()[0], -1});
  y = out.add("Pad", {y, out.list({0, 0, size / 2, 0, 0, 0, (size - 1) / 2, 0})});
  y = out.reshape_like(out.add("AveragePool", {y}, {{"kernel_shape", Ints{size, 1}}}), context.x());
  y = out.add("Mul", {y, out.number(context.option("alpha"))});
  y = out.add("Add", {y, out.number(context.option("k"))});
  out.add("Div", {context.x(), out.add("Pow", {y, out.number(context.option("beta"))})});
}

void write_upsample(const ExportContext& context) {
  const auto options = read_options<UpsampleOptions>(context.options, Upsample::kType);
  const std::vector<double>& factors = options.scale_factor.values;
  if (factors.empty() || std::ranges::any_of(factors, [](double by) { return by != std::floor(by); })) {
    return write_operations(context);
  }
  std::vector<float> scales{1, 1};
  for (int axis = 1; axis < context.sample().rank(); ++axis) {
    scales.push_back(static_cast<float>(factors[factors.size() == 1 ? 0 : to_size(axis - 1)]));
  }
  context.out.add("Resize", {context.x(), "", context.out.along(0, 1, scales)},
                  resize_attributes(options.mode != "nearest", options.align_corners));
}

void write_gelu(const ExportContext& context) {
  Writer& out = context.out;
  const std::string erf = out.add("Erf", {out.add("Div", {context.x(), out.number(std::numbers::sqrt2)})});
  const std::string doubled = out.add("Mul", {context.x(), out.add("Add", {erf, out.number(1)})});
  out.add("Mul", {doubled, out.number(0.5)});
}

void write_hardtanh(const ExportContext& context) {
  context.out.add("Clip", {context.x(), context.out.number(context.option("min_val")),
                           context.out.number(context.option("max_val"))});
}

void write_dropout(const ExportContext& context) {
  // ONNX wants a ratio below 1, though inference ignores it.
  context.out.add("Dropout",
                  {context.x(), context.out.number(std::min(context.number("p"), std::nextafter(1.F, 0.F)))});
}

using Rule = std::function<void(const ExportContext&)>;

Rule one_node(const char* op, const Attributes& attributes = {}) {
  return [=](const ExportContext& context) { context.out.add(op, {context.x()}, attributes); };
}

Rule pooling(const char* type) {
  return [=](const ExportContext& context) {
    write_pooling(context.out, {type, context.options, context.x(), context.sample()});
  };
}

Rule rule_for(const Layer& layer) {
  if (!is_built_in(layer)) return write_operations;
  static const std::map<std::string, Rule> rules{
      {"conv", write_conv},
      {"instance_norm", write_instance_norm},
      {"layer_norm", write_layer_norm},
      {"batch_norm", write_batch_norm},
      {"group_norm", write_group_norm},
      {"lrn", write_lrn},
      {"upsample", write_upsample},
      {"max_pool", pooling("max_pool")},
      {"avg_pool", pooling("avg_pool")},
      {"lp_pool", pooling("lp_pool")},
      {"stochastic_pool", pooling("stochastic_pool")},
      {"prelu",
       [](const ExportContext& at) {
         at.out.add("PRelu", {at.x(), over_channels(at, "weight")});
       }},
      {"elu",
       [](const ExportContext& at) {
         at.out.add("Elu", {at.x()}, {{"alpha", at.number("alpha")}});
       }},
      {"gelu", write_gelu},
      {"relu6",
       [](const ExportContext& at) {
         at.out.add("Clip", {at.x(), at.out.number(0), at.out.number(6)});
       }},
      {"hardtanh", write_hardtanh},
      {"hardswish", one_node("HardSwish")},
      {"hardsigmoid", one_node("HardSigmoid", {{"alpha", 1.F / 6}})},
      {"log_softmax", one_node("LogSoftmax", {{"axis", int64_t{1}}})},
      {"dropout", write_dropout},
      {"flatten", one_node("Flatten")},
  };
  const auto rule = rules.find(layer.type());
  return rule == rules.end() ? write_operations : rule->second;
}

}  // namespace

void write_layer(const ExportContext& context) { rule_for(context.layer)(context); }

}  // namespace tarn::onnx
