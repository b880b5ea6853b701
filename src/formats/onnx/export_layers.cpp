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

void write_operations(const Site& site) { write_recorded(site.out, site.layer, site.inputs, site.parameters); }

void write_conv(const Site& site) {
  write_operations(site);
  const auto options = read_options<ConvOptions>(site.options, Conv::kType);
  const bool follows_size = options.padding.is_same() && std::ranges::max(options.stride.values) > 1;
  if (!site.out.for_any_size() || !follows_size || options.padding_mode != "zeros") return;
  Attributes& attributes = site.out.nodes().back().attributes;
  if (attributes.contains("dilations")) return;  // ONNX Runtime refuses the two together
  attributes.erase("pads");
  attributes["auto_pad"] = std::string("SAME_UPPER");
}

/// A parameter with a value per channel, in a shape that broadcasts over the input.
std::string over_channels(const Site& site, const char* parameter) {
  Ints channels(to_size(site.sample().rank()), 1);
  channels.front() = -1;
  return site.out.reshape(site.parameters.at(parameter), channels);
}

/// The weight and the bias, or neutral ones.
std::vector<std::string> with_affine(const Site& site, const std::string& x) {
  if (site.parameters.contains("weight")) return {x, site.parameters.at("weight"), site.parameters.at("bias")};
  const auto filled = [&](float value) { return site.out.along(0, 1, std::vector(to_size(site.sample()[0]), value)); };
  return {x, filled(1), filled(0)};
}

void write_instance_norm(const Site& site) {
  site.out.add("InstanceNormalization", with_affine(site, site.x()), {{"epsilon", site.number("eps")}});
}

void write_layer_norm(const Site& site) {
  Ints order{0};
  for (int axis = 0; axis < site.sample().rank(); ++axis) order.push_back((axis + 1) % site.sample().rank() + 1);
  const std::string x = site.out.add("Transpose", {site.x()}, {{"perm", order}});
  const std::string y = site.out.add("LayerNormalization", with_affine(site, x), {{"epsilon", site.number("eps")}});
  for (int axis = 0; axis < site.sample().rank(); ++axis)
    order[to_size(axis) + 1] = axis == 0 ? site.sample().rank() : axis;
  site.out.add("Transpose", {y}, {{"perm", order}});
}

void write_batch_norm(const Site& site) {
  std::vector<std::string> inputs = with_affine(site, site.x());
  inputs.insert(inputs.end(), {site.parameters.at("running_mean"), site.parameters.at("running_var")});
  site.out.add("BatchNormalization", inputs,
               {{"epsilon", site.number("eps")}, {"momentum", static_cast<float>(1 - site.option("momentum"))}});
}

void write_group_norm(const Site& site) {
  Writer& out = site.out;
  const auto groups = site.option<int64_t>("num_groups");
  const auto per_group = [&](float value) { return out.along(0, 1, std::vector(to_size(groups), value)); };
  std::string y = out.add("InstanceNormalization", {out.reshape(site.x(), {0, groups, -1}), per_group(1), per_group(0)},
                          {{"epsilon", site.number("eps")}});
  y = out.reshape_like(y, site.x());
  if (site.parameters.empty()) return;
  y = out.add("Mul", {y, over_channels(site, "weight")});
  out.add("Add", {y, over_channels(site, "bias")});
}

void write_lrn(const Site& site) {
  Writer& out = site.out;
  const auto size = site.option<int64_t>("size");
  // ONNX's LRN centres an even window differently, and ONNX Runtime takes only images and positive constants.
  if (size % 2 == 1 && site.sample().rank() == 3 && site.number("alpha") > 0 && site.number("beta") > 0) {
    out.add(
        "LRN", {site.x()},
        {{"size", size}, {"alpha", site.number("alpha")}, {"beta", site.number("beta")}, {"bias", site.number("k")}});
    return;
  }
  std::string y = out.reshape(out.add("Mul", {site.x(), site.x()}), {0, 1, site.sample()[0], -1});
  y = out.add("Pad", {y, out.list({0, 0, size / 2, 0, 0, 0, (size - 1) / 2, 0})});
  y = out.reshape_like(out.add("AveragePool", {y}, {{"kernel_shape", Ints{size, 1}}}), site.x());
  y = out.add("Mul", {y, out.number(site.option("alpha"))});
  y = out.add("Add", {y, out.number(site.option("k"))});
  out.add("Div", {site.x(), out.add("Pow", {y, out.number(site.option("beta"))})});
}

void write_upsample(const Site& site) {
  const auto options = read_options<UpsampleOptions>(site.options, Upsample::kType);
  const std::vector<double>& factors = options.scale_factor.values;
  if (factors.empty() || std::ranges::any_of(factors, [](double by) { return by != std::floor(by); })) {
    return write_operations(site);
  }
  std::vector<float> scales{1, 1};
  for (int axis = 1; axis < site.sample().rank(); ++axis) {
    scales.push_back(static_cast<float>(factors[factors.size() == 1 ? 0 : to_size(axis - 1)]));
  }
  site.out.add("Resize", {site.x(), "", site.out.along(0, 1, scales)},
               resize_attributes(options.mode != "nearest", options.align_corners));
}

void write_gelu(const Site& site) {
  Writer& out = site.out;
  const std::string erf = out.add("Erf", {out.add("Div", {site.x(), out.number(std::numbers::sqrt2)})});
  const std::string doubled = out.add("Mul", {site.x(), out.add("Add", {erf, out.number(1)})});
  out.add("Mul", {doubled, out.number(0.5)});
}

void write_hardtanh(const Site& site) {
  site.out.add("Clip", {site.x(), site.out.number(site.option("min_val")), site.out.number(site.option("max_val"))});
}

void write_dropout(const Site& site) {
  // ONNX wants a ratio below 1, though inference ignores it.
  site.out.add("Dropout", {site.x(), site.out.number(std::min(site.number("p"), std::nextafter(1.F, 0.F)))});
}

using Rule = std::function<void(const Site&)>;

Rule one_node(const char* op, const Attributes& attributes = {}) {
  return [=](const Site& site) { site.out.add(op, {site.x()}, attributes); };
}

Rule pooling(const char* type) {
  return [=](const Site& site) { write_pooling(site.out, {type, site.options, site.x(), site.sample()}); };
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
       [](const Site& at) {
         at.out.add("PRelu", {at.x(), over_channels(at, "weight")});
       }},
      {"elu",
       [](const Site& at) {
         at.out.add("Elu", {at.x()}, {{"alpha", at.number("alpha")}});
       }},
      {"gelu", write_gelu},
      {"relu6",
       [](const Site& at) {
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

void write_layer(const Site& site) { rule_for(site.layer)(site); }

}  // namespace tarn::onnx
