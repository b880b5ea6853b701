// The operators with a window: convolution and pooling.

#include <algorithm>
#include <limits>

#include "formats/onnx/translation.hpp"
#include "formats/onnx/writer.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

size_t spatial_axes(const Shape& sample) {
  if (sample.rank() < 2 || sample.rank() > 4) fail("needs 1 to 3 spatial axes, got samples of {}", sample.str());
  return to_size(sample.rank() - 1);
}

bool crops(const Padding::Sides& sides) { return std::min(sides.before, sides.after) < 0; }

/// The window over samples of this shape, with its padding in numbers.
WindowOptions read_window(Call& call, const Shape& sample, const Ints& kernel) {
  const size_t axes = spatial_axes(sample);
  const auto read = [&](const char* name, const Ints& fallback) {
    PerAxis option;
    option.values = call.get(name, fallback);
    if (option.values.size() != axes) fail("{} must have {} entries, got {}", name, axes, option.values.size());
    return option;
  };
  WindowOptions window{read("kernel_shape", kernel), read("strides", Ints(axes, 1)), Padding::same(),
                       read("dilations", Ints(axes, 1))};
  const auto pads = sides_of(call.get("pads", Ints(2 * axes, 0)), axes);
  if (std::ranges::any_of(pads, crops)) fail("negative padding is not supported");
  const std::string automatic = call.word("auto_pad", "NOTSET");
  if (automatic == "SAME_UPPER" || automatic == "SAME_LOWER") {
    if (call.node.op == "ConvTranspose") return window.padding.axes = pads, window;
    const Window upper = convolution_window(window, sample.batched(1));
    for (const WindowAxis& axis : axes_of(upper)) {
      window.padding.axes.emplace_back(axis.before, axis.after);
      if (automatic == "SAME_LOWER") window.padding.axes.back() = {axis.after, axis.before};
    }
  } else if (automatic == "NOTSET" || automatic == "VALID") {
    window.padding.axes = pads;
  } else {
    fail("auto_pad = {} is not supported", automatic);
  }
  return window;
}

/// Adds the padding of a `pad` to that of a window.
WindowOptions with_padding(WindowOptions window, const PadOptions& pad) {
  for (size_t i = 0; i < pad.padding.axes.size(); ++i) {
    window.padding.axes[i].before += pad.padding.axes[i].before;
    window.padding.axes[i].after += pad.padding.axes[i].after;
  }
  return window;
}

bool is_unpadded(const WindowOptions& window) {
  return std::ranges::count(window.padding.axes, Padding::Sides(0)) == std::ssize(window.padding.axes);
}

Setting::Table options_of(const WindowOptions& window) {
  return {{"kernel_size", per_axis(window.kernel_size.values)},
          {"stride", per_axis(window.stride.values)},
          {"padding", padding_setting(window.padding.axes)},
          {"dilation", per_axis(window.dilation.values)}};
}

/// Whether pooling the slot before a `pad`, with that padding as its own, gives the same result.
bool pool_can_take(const Call& call, const PadOptions& pad, size_t slot, const WindowOptions& own) {
  const bool neutral = call.node.op != "MaxPool" ? pad.value == 0
                                                 : pad.value <= shortest(std::numeric_limits<float>::lowest()) ||
                                                       (pad.value == 0 && call.graph.layers[slot].is("relu"));
  const WindowOptions window = with_padding(own, pad);
  for (size_t i = 0; i < pad.padding.axes.size(); ++i) {
    // Tarn's windows must each hold a position of the input.
    const auto [before, after] = window.padding.axes[i];
    if (std::max(before, after) >= window.kernel_size.values[i] || window.dilation.values[i] > 1) return false;
  }
  return neutral && pad.mode == "constant" && !window.ceil_mode && std::ranges::none_of(pad.padding.axes, crops);
}

const char* pool_type(const std::string& op) {
  return op.find("Max") != std::string::npos ? "max_pool" : op.ends_with("LpPool") ? "lp_pool" : "avg_pool";
}

/// The weights of a Conv or a ConvTranspose.
Ints kernel_of(Call& call, const Variable& x) {
  const Shape& shape = call.array(1).shape();
  if (shape.rank() != x.shape.rank() + 1 || shape.rank() < 3) {
    fail("weights of {} do not fit samples of {}", shape.str(), x.shape.str());
  }
  return {shape.begin() + 2, shape.end()};
}

int64_t groups_for(Call& call, int64_t inputs) {
  const int64_t groups = call.integer("group", 1);
  if (groups < 1 || inputs % groups != 0 || call.array(1).shape()[0] % groups != 0) {
    fail("group = {} must divide the {} input channels and the weights' first axis", groups, inputs);
  }
  return groups;
}

Variable add_convolution(Call& call, ImportedLayer layer, const Variable& x, const Shape& weights) {
  const int64_t outputs = layer.shape[0];
  layer.options.insert(layer.options.end(), {{"out_channels", Setting(outputs)},
                                             {"groups", Setting(call.integer("group", 1))},
                                             {"bias", Setting(call.has(2))}});
  layer.weights["weight"] = call.weights(1, weights);
  if (call.has(2)) layer.weights["bias"] = call.weights(2, {outputs});
  layer.name = owner_of(call.constant(1).name);
  return call.graph.add(std::move(layer), x);
}

Variable conv(Call& call) {
  const Variable x = call.graph.as_samples(call.variable());
  const WindowOptions window = read_window(call, x.shape, kernel_of(call, x));
  const Window geometry = convolution_window(window, x.shape.batched(1));
  const int64_t outputs = call.array(1).shape()[0];
  ImportedLayer layer{"conv", geometry.output_shape(1, outputs).sample(), options_of(window), {x.slot}};
  const auto pad = padding_of(call.graph, x);
  const bool is_zeros = pad && pad->mode == "constant";
  if (pad && (is_zeros ? pad->value == 0 : is_unpadded(window)) && std::ranges::none_of(pad->padding.axes, crops)) {
    layer.options = options_of(with_padding(window, *pad));
    if (!is_zeros) layer.options.push_back({"padding_mode", Setting(pad->mode)});
    layer.inputs = call.graph.layer_of(x).inputs;
  }
  return add_convolution(call, std::move(layer), x,
                         geometry.kernel_shape(outputs, x.shape[0] / groups_for(call, x.shape[0])));
}

Variable conv_transpose(Call& call) {
  const Variable x = call.graph.as_samples(call.variable());
  const Ints kernel = kernel_of(call, x);
  const std::string automatic = call.word("auto_pad", "NOTSET");
  WindowOptions window = read_window(call, x.shape, kernel);
  Ints extra = call.get("output_padding", Ints(kernel.size(), 0));
  const Ints stated = call.get("output_shape", Ints());
  if (extra.size() != kernel.size() || (!stated.empty() && stated.size() != kernel.size())) {
    fail("output_padding and output_shape need an entry for each spatial axis");
  }
  const Shape& stored = call.array(1).shape();
  Ints sizes{stored[1] * groups_for(call, x.shape[0])};
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t stride = window.stride.values[i];
    const int64_t spread = Shape{x.shape[static_cast<int>(i) + 1], stride}.elements();
    const int64_t whole =
        spread - stride + Shape{window.dilation.values[i], kernel[i] - 1}.elements() + 1 + Shape{extra[i]}.elements();
    auto& [before, after] = window.padding.axes[i];
    if (!stated.empty() || automatic.starts_with("SAME")) {
      const int64_t excess = whole - (stated.empty() ? spread : Shape{stated[i]}.elements());
      extra[i] += std::max<int64_t>(-excess, 0);
      after = std::max<int64_t>(automatic == "SAME_UPPER" ? excess - excess / 2 : excess / 2, 0);
      before = std::max<int64_t>(excess, 0) - after;
      sizes.push_back(whole - excess);
    } else {
      sizes.push_back(whole - before - after);
    }
  }
  ImportedLayer layer{"conv_transpose", Shape(sizes), options_of(window), {x.slot}};
  layer.options.push_back({"output_padding", per_axis(extra)});
  return add_convolution(call, std::move(layer), x, stored.with(0, x.shape[0]));
}

Variable pool(Call& call) {
  const Variable x = call.graph.as_samples(call.variable());
  WindowOptions window = read_window(call, x.shape, {});
  window.ceil_mode = call.integer("ceil_mode", 0) != 0;
  ImportedLayer layer{pool_type(call.node.op),
                      pooling_window(window, x.shape.batched(1)).output_shape(1, x.shape[0]).sample(),
                      {},
                      {x.slot}};
  const bool averages = call.node.op == "AveragePool";
  const bool counts_padding = !averages || call.integer("count_include_pad", 0) != 0 || is_unpadded(window);
  const auto pad = padding_of(call.graph, x);
  if (pad && counts_padding && pool_can_take(call, *pad, call.graph.layer_of(x).inputs.front(), window)) {
    window = with_padding(window, *pad);
    layer.inputs = call.graph.layer_of(x).inputs;
  }
  Setting::Table& options = layer.options = options_of(window);
  if (window.stride.values == window.kernel_size.values) options.erase(options.begin() + 1);
  options.push_back({"ceil_mode", Setting(window.ceil_mode)});
  if (averages) options.push_back({"count_include_pad", Setting(counts_padding)});
  if (call.node.op == "LpPool") options.push_back({"norm_type", Setting(call.integer("p", 2))});
  call.ignore({"storage_order"});  // of the indices, which nothing reads
  return call.graph.add(std::move(layer), x);
}

Variable global_pool(Call& call) {
  const Variable x = call.graph.as_samples(call.variable());
  Ints sizes(spatial_axes(x.shape) + 1, 1);
  sizes.front() = x.shape[0];
  Setting::Table options{{"output_size", per_axis({1})}};
  if (call.node.op == "GlobalLpPool") options.push_back({"norm_type", Setting(call.integer("p", 2))});
  return call.graph.apply(x, pool_type(call.node.op), options, Shape(sizes));
}

}  // namespace

Operators window_operators() {
  return {{"AveragePool", pool},
          {"Conv", conv},
          {"ConvTranspose", conv_transpose},
          {"GlobalAveragePool", global_pool},
          {"GlobalLpPool", global_pool},
          {"GlobalMaxPool", global_pool},
          {"LpPool", pool},
          {"MaxPool", pool}};
}

}  // namespace tarn::onnx
