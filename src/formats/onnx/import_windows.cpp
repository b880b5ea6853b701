// The operators that work along spatial axes: convolution, pooling, padding and resizing.

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/onnx/translation.hpp"
#include "formats/onnx/writer.hpp"
#include "tarn/options.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

size_t spatial_axes(const Shape& sample) {
  if (sample.rank() < 2 || sample.rank() > 4) fail("needs 1 to 3 spatial axes, got samples of {}", sample.str());
  check_sample(sample);
  return to_size(sample.rank() - 1);
}

/// ONNX lists the cells before each axis, then those after each.
std::vector<Padding::Sides> sides_of(const Ints& pads, size_t axes) {
  if (pads.size() != 2 * axes) fail("pads must have {} entries, got {}", 2 * axes, pads.size());
  if (std::ranges::min(pads) < 0) fail("negative padding is not supported");
  if (std::ranges::max(pads) > Shape::kMaxElements) fail("padding is past the limit of {}", Shape::kMaxElements);
  std::vector<Padding::Sides> sides;
  for (size_t i = 0; i < axes; ++i) sides.emplace_back(pads[i], pads[axes + i]);
  return sides;
}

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
  const std::string automatic = call.word("auto_pad", "NOTSET");
  if (automatic == "SAME_UPPER" || automatic == "SAME_LOWER") {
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

void take_over(const PendingPad& pad, WindowOptions& window) {
  for (size_t i = 0; i < pad.axes.size(); ++i) {
    window.padding.axes[i].before += pad.axes[i].before;
    window.padding.axes[i].after += pad.axes[i].after;
  }
}

Setting::Table options_of(const WindowOptions& window) {
  return {{"kernel_size", per_axis(window.kernel_size.values)},
          {"stride", per_axis(window.stride.values)},
          {"padding", padding_setting(window.padding.axes)},
          {"dilation", per_axis(window.dilation.values)}};
}

/// Whether pooling with the pending padding as its own gives the same result.
bool pool_can_take(const Call& call, const PendingPad& pad, const Flow& x, WindowOptions window) {
  const bool neutral = call.node.op != "MaxPool" ? pad.fill == 0
                                                 : pad.fill <= shortest(std::numeric_limits<float>::lowest()) ||
                                                       (pad.fill == 0 && call.graph.draft[x.slot].type == "relu");
  take_over(pad, window);
  for (size_t i = 0; i < pad.axes.size(); ++i) {
    // Tarn's windows must each hold a cell of the input.
    const auto [before, after] = window.padding.axes[i];
    if (std::max(before, after) >= window.kernel_size.values[i] || window.dilation.values[i] > 1) return false;
  }
  return neutral && !window.ceil_mode;
}

const char* pool_type(const std::string& op) {
  return op.find("Max") != std::string::npos ? "max_pool" : op.ends_with("LpPool") ? "lp_pool" : "avg_pool";
}

/// Pools an axis to one cell, or leaves it, as `sizes` says.
Flow pool_whole_axes(Call& call, const Flow& x, const Ints& sizes) {
  Setting::Table options{{"output_size", per_axis(Ints(sizes.begin() + 1, sizes.end()))}};
  if (call.node.op == "GlobalLpPool") options.push_back({"norm_type", Setting(call.integer("p", 2))});
  return call.graph.add({pool_type(call.node.op), Shape(sizes), options, {x.slot}});
}

Ints resize_factors(Call& call, const Ints& from) {
  const size_t scales_at = call.node.op == "Resize" && call.graph.model.opset >= 11 ? 2 : 1;
  std::vector<double> scales;
  if (call.has(3)) {
    const Ints sizes = call.list(3, "sizes");
    for (size_t i = 0; i < sizes.size(); ++i) {
      scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(from[std::min(i, from.size() - 1)]));
    }
  } else if (const auto* listed = call.find<std::vector<float>>("scales")) {
    scales.assign(listed->begin(), listed->end());
  } else {
    scales = call.weights(scales_at, {std::ssize(from)}).to_vector<double>();
  }
  if (scales.size() != from.size() || scales[0] != 1 || scales[1] != 1) fail("must keep the batch and the channels");
  Ints factors;
  for (const double scale : std::span(scales).subspan(2)) {
    if (!(scale >= 1 && scale <= Shape::kMaxElements) || scale != std::floor(scale)) {
      fail("can only enlarge by whole numbers, got the scale {}", shortest(scale));
    }
    factors.push_back(static_cast<int64_t>(scale));
  }
  return factors;
}

}  // namespace

Flow import_conv(Call& call) {
  Flow x = call.graph.view(call.input(0));
  const Shape& shape = call.array(1).shape();
  if (shape.rank() != x.shape.rank() + 1 || shape.rank() < 3) {
    fail("weights of {} do not fit samples of {}", shape.str(), x.shape.str());
  }
  WindowOptions window = read_window(call, x.shape, Ints(shape.begin() + 2, shape.end()));
  const Window geometry = convolution_window(window, x.shape.batched(1));
  if (x.pad && x.pad->fill == 0) {
    take_over(*x.pad, window);
  } else {
    x = call.flow();
  }
  const int64_t groups = call.integer("group", 1);
  if (groups < 1 || x.shape[0] % groups != 0 || shape[0] % groups != 0) {
    fail("group = {} must divide the {} input and the {} output channels", groups, x.shape[0], shape[0]);
  }
  DraftLayer layer{"conv", geometry.output_shape(1, shape[0]).sample(), options_of(window), {x.slot}};
  layer.options.insert(
      layer.options.end(),
      {{"out_channels", Setting(shape[0])}, {"groups", Setting(groups)}, {"bias", Setting(call.has(2))}});
  layer.weights["weight"] = call.weights(1, geometry.kernel_shape(shape[0], x.shape[0] / groups));
  if (call.has(2)) layer.weights["bias"] = call.weights(2, {shape[0]});
  layer.name = call.owner_of(1);
  return call.graph.add(std::move(layer));
}

Flow import_pool(Call& call) {
  Flow x = call.graph.view(call.input(0));
  WindowOptions window = read_window(call, x.shape, {});
  window.ceil_mode = call.integer("ceil_mode", 0) != 0;
  const Shape output = pooling_window(window, x.shape.batched(1)).output_shape(1, x.shape[0]).sample();
  const bool averages = call.node.op == "AveragePool";
  const bool unpadded = std::ranges::count(window.padding.axes, Padding::Sides(0)) == std::ssize(window.padding.axes);
  const bool counts_padding = !averages || call.integer("count_include_pad", 0) != 0 || unpadded;
  if (x.pad && counts_padding && pool_can_take(call, *x.pad, x, window)) {
    take_over(*x.pad, window);
  } else {
    x = call.flow();
  }
  Setting::Table options = options_of(window);
  if (window.stride.values == window.kernel_size.values) options.erase(options.begin() + 1);
  options.push_back({"ceil_mode", Setting(window.ceil_mode)});
  if (averages) options.push_back({"count_include_pad", Setting(counts_padding)});
  if (call.node.op == "LpPool") options.push_back({"norm_type", Setting(call.integer("p", 2))});
  call.ignore({"storage_order"});  // of the indices, which nothing reads
  return call.graph.add({pool_type(call.node.op), output, options, {x.slot}});
}

Flow import_global_pool(Call& call) {
  const Flow x = call.flow();
  Ints sizes(spatial_axes(x.shape) + 1, 1);
  sizes.front() = x.shape[0];
  return pool_whole_axes(call, x, sizes);
}

Flow import_reduce(Call& call) {
  Flow x = call.flow();
  call.ignore({"noop_with_empty_axes"});
  std::set<size_t> axes;
  for (const int64_t axis : call.list(1, "axes")) axes.insert(axis_in(axis, to_size(x.shape.rank()) + 1));
  if (axes.empty() || axes.contains(0)) fail("cannot reduce the batch");
  const bool keeps_axes = call.integer("keepdims", 1) != 0;
  Ints sizes = sizes_of(x.shape);
  Ints result;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (axes.contains(i + 1)) sizes[i] = 1;
    if (keeps_axes || !axes.contains(i + 1)) result.push_back(sizes[i]);
  }
  if (axes.contains(1)) {
    // Pooling reaches the channels once they are a spatial axis.
    x = call.graph.add({"reshape", x.shape.batched(1), {{"shape", encode(sizes_of(1, x.shape))}}, {x.slot}});
    sizes.insert(sizes.begin(), 1);
  }
  if (result.empty()) fail("must leave an axis beside the batch");
  return {pool_whole_axes(call, x, sizes).slot, Shape(result)};
}

Flow import_pad(Call& call) {
  const std::string mode = call.word("mode", "constant");
  if (mode != "constant") fail("only constant padding is supported, got mode = {}", mode);
  if (call.has(3)) fail("the input axes is not supported");
  Flow x = call.flow();
  auto sides = sides_of(call.list(1, "pads"), to_size(x.shape.rank()) + 1);
  const double fill = call.number(2, "value", 0);
  if (sides[0] != Padding::Sides(0) || sides[1] != Padding::Sides(0)) fail("can only pad spatial axes");
  sides.erase(sides.begin(), sides.begin() + 2);
  Ints sizes = sizes_of(x.shape);
  for (size_t i = 0; i < sides.size(); ++i) sizes[i + 1] += sides[i].before + sides[i].after;
  if (Shape(sizes) == x.shape) return x;
  check_sample(Shape(sizes));
  return {x.slot, Shape(sizes), false, PendingPad{sides, fill, carried(call.node.outputs.front())}};
}

Flow import_resize(Call& call) {
  const Flow x = call.flow();
  const size_t axes = spatial_axes(x.shape);
  // These bear only on the modes that are refused.
  call.ignore({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  call.expect("antialias", 0);
  if (call.word("keep_aspect_ratio_policy", "stretch") != "stretch") fail("keep_aspect_ratio_policy is not supported");
  const bool is_old = call.node.op == "Upsample" || call.graph.model.opset < 11;
  const std::string mode = call.word("mode", "nearest");
  const std::string coordinates = call.word("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel");
  const std::string rounding = call.word("nearest_mode", is_old ? "floor" : "round_prefer_floor");
  const Ints factors = resize_factors(call, call.sizes(0));
  // At whole scales these three agree, and rounding from them meets no ties.
  const bool centred =
      coordinates == "half_pixel" || coordinates == "pytorch_half_pixel" || coordinates == "half_pixel_symmetric";
  const bool repeats = centred ? rounding.starts_with("round") : coordinates == "asymmetric" && rounding == "floor";
  if (mode == "nearest" ? !repeats : mode != "linear" || !centred) {
    fail("this interpolation is not supported: mode = {}, coordinate_transformation_mode = {}{}", mode, coordinates,
         mode == "nearest" ? ", nearest_mode = " + rounding : "");
  }
  Ints sizes = sizes_of(x.shape);
  for (size_t i = 0; i < axes; ++i) sizes[i + 1] *= factors[i];
  return call.graph.add(
      {"upsample", Shape(sizes), {{"scale_factor", per_axis(factors)}, {"mode", Setting(mode)}}, {x.slot}});
}

}  // namespace tarn::onnx
