// Pad and Resize.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translation.hpp"
#include "layers/spatial.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// The axes that a node's lists are for.
std::vector<size_t> listed_axes(const Ints& given, size_t rank) {
  std::vector<size_t> axes;
  for (const int64_t axis : given.empty() ? axes_from(0, rank) : given) axes.push_back(axis_in(axis, rank));
  if (std::set(axes.begin(), axes.end()).size() != axes.size()) fail("an axis is given twice");
  return axes;
}

/// `x` in a layer that has these axes among its 1 to 3 spatial ones, if there is such an order.
std::optional<Variable> with_spatial(Builder& graph, const Variable& x, const std::vector<size_t>& axes) {
  Ints order = x.order();
  for (const size_t axis : axes) {
    x.expect_no_batch(axis);
    if (std::ranges::count(order, axis) == 0) order.push_back(static_cast<int64_t>(axis));
  }
  const auto is_listed = [&](int64_t axis) { return std::ranges::count(axes, to_size(axis)) > 0; };
  const auto other = std::ranges::find_if_not(order, is_listed);
  other == order.end() ? void(order.insert(order.begin(), Variable::kNoAxis))
                       : void(std::rotate(order.begin(), other, other + 1));
  return order.size() <= 4 ? std::optional(graph.arranged(x, order)) : std::nullopt;
}

/// Adds `sides` to an axis of `x`, joining the padding before it if that is of another axis.
Variable padded_axis(Builder& graph, const Variable& x, size_t axis, Padding::Sides sides, PadOptions options) {
  Ints sizes = graph.sizes(x);
  const auto y = with_spatial(graph, x, {axis});
  if (!y) {
    const Ints planes{product_of(std::span(sizes).first(axis)), sizes[axis],
                      product_of(std::span(sizes).subspan(axis + 1))};
    sizes[axis] += sides.before + sides.after;
    return graph.reshaped(padded_axis(graph, graph.reshaped(x, planes), 1, sides, options), sizes);
  }
  const size_t at = to_size(y->axes[axis] - 1);
  ImportedLayer layer{"pad", y->resized(axis, sizes[axis] + sides.before + sides.after), {}, {y->slot}};
  options.padding.axes.assign(to_size(y->shape.rank() - 1), 0);
  if (const auto before = padding_of(graph, *y); before && before->mode == options.mode &&
                                                 before->value == options.value &&
                                                 before->padding.axes[at] == Padding::Sides(0)) {
    options.padding = before->padding;
    layer.inputs = graph.layer_of(*y).inputs;
  }
  options.padding.axes[at] = sides;
  layer.options = {{"padding", padding_setting(options.padding.axes)},
                   {"mode", Setting(options.mode)},
                   {"value", Setting(options.value)}};
  return graph.add(std::move(layer), *y);
}

Variable pad(Call& call) {
  Variable x = call.variable();
  const std::string given = call.word("mode", "constant");
  const auto mode = to_size(std::ranges::find(kPadModeNames, given) - kPadModeNames.begin());
  if (mode == kPadModeNames.size()) fail("mode = {} is not supported", given);
  // A setting is finite, and nothing lies below the lowest float32 anyway.
  const double largest = shortest(std::numeric_limits<float>::max());
  const double fill = std::clamp(call.number(2, "value", 0), -largest, largest);
  const std::vector<size_t> axes = listed_axes(call.list(3, "axes"), x.rank());
  const auto sides = sides_of(call.list(1, "pads"), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (sides[i] == Padding::Sides(0)) continue;
    x = padded_axis(call.graph, x, axes[i], sides[i],
                    {.mode = kPadModes[mode], .value = given == "constant" ? fill : 0});
  }
  return x;
}

/// One axis of a Resize.
struct Stretch {
  size_t axis;
  int64_t from;
  int64_t to;
  double scale;
};

/// ONNX's interpolation, as the terms of each new entry.
class Interpolator {
 public:
  explicit Interpolator(Call& call)
      : is_old_(call.node.op == "Upsample" || call.graph.model.opset < 11),
        mode_(call.word("mode", "nearest")),
        coordinates_(call.word("coordinate_transformation_mode", is_old_ ? "asymmetric" : "half_pixel")),
        rounding_(call.word("nearest_mode", is_old_ ? "floor" : "round_prefer_floor")),
        cubic_(call.number("cubic_coeff_a", -0.75)),
        excludes_outside_(call.integer("exclude_outside", 0) != 0),
        is_pytorchs_(call.graph.model.producer == "pytorch") {
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "cubic") fail("mode = {} is not supported", mode_);
  }

  /// Before operator set 11, ONNX Runtime rounds up where it shrinks, and PyTorch and ONNX's own converter down.
  void expect_defined(const Stretch& stretch) const {
    const double step = 1 / stretch.scale;
    if (is_old_ && mode_ == "nearest" && step > 1 && stretch.to > 1 &&
        std::abs(step - std::round(step)) > 1e-6 * step) {
      fail(
          "runtimes disagree on the entries that mode = nearest keeps at the scale {}. Export in operator set 11 or "
          "later.",
          stretch.scale);
    }
  }

  /// The options with which the layer `upsample` does the same, but for the size.
  std::optional<Setting::Table> as_upsample(const Stretch& stretch) const {
    const bool is_centred = coordinates_ == "half_pixel" || (coordinates_ == "pytorch_half_pixel" && stretch.to > 1);
    const bool is_aligned = coordinates_ == "align_corners" && fills(stretch);
    const bool repeats = (coordinates_ == "asymmetric" && rounding_ == "floor") ||
                         (is_centred && rounding_.starts_with("round") && stretch.scale == std::floor(stretch.scale));
    if (mode_ == "nearest" ? !repeats : mode_ != "linear" || !(is_centred || is_aligned)) return std::nullopt;
    return Setting::Table{{"mode", Setting(mode_)}, {"align_corners", Setting(mode_ == "linear" && is_aligned)}};
  }

  Variable as_gather(Builder& graph, const Variable& x, const Stretch& stretch) const {
    const int64_t terms = mode_ == "nearest" ? 1 : mode_ == "linear" ? 2 : 4;
    graph.spend(2 * terms * stretch.to);
    Ints indices;
    std::vector<double> weights;
    for (int64_t entry = 0; entry < stretch.to; ++entry) {
      const double place = source_of(static_cast<double>(entry), stretch);
      const int64_t first = terms == 1 ? nearest(place) : static_cast<int64_t>(std::floor(place)) + 1 - terms / 2;
      double total = 0;
      for (int64_t source = first; source < first + terms; ++source) {
        const bool counts =
            indices.emplace_back(std::clamp<int64_t>(source, 0, stretch.from - 1)) == source || !excludes_outside_;
        if (terms > 1)
          total += weights.emplace_back(counts ? weight_at(std::abs(place - static_cast<double>(source))) : 0);
      }
      for (double& weight : std::span(weights).last(terms > 1 ? to_size(terms) : 0)) weight = shortest(weight / total);
    }
    return gathered(graph, x, stretch.axis, indices, terms, weights);
  }

  /// Whether the scale is just the ratio of the sizes.
  static bool fills(const Stretch& stretch) {
    return std::abs(stretch.scale * static_cast<double>(stretch.from) / static_cast<double>(stretch.to) - 1) < 1e-7;
  }

 private:
  double source_of(double entry, const Stretch& stretch) const {
    const auto from = static_cast<double>(stretch.from);
    const double centred = (entry + 0.5) / stretch.scale - 0.5;
    if (coordinates_ == "half_pixel") return centred;
    if (coordinates_ == "pytorch_half_pixel") return stretch.to > 1 ? centred : 0;
    if (coordinates_ == "half_pixel_symmetric")
      return centred + (from - static_cast<double>(stretch.to) / stretch.scale) / 2;
    if (coordinates_ == "tf_half_pixel_for_nn") return centred + 0.5;
    if (coordinates_ == "asymmetric") return entry / stretch.scale;
    if (coordinates_ != "align_corners") fail("coordinate_transformation_mode = {} is not supported", coordinates_);
    // ONNX Runtime and PyTorch take the whole size, and the standard the fractional one.
    if (!fills(stretch) && !is_pytorchs_)
      fail("runtimes disagree on align_corners with a scale that gives no whole size");
    return stretch.to > 1 ? entry * (from - 1) / static_cast<double>(stretch.to - 1) : 0;
  }

  int64_t nearest(double place) const {
    constexpr double kRounding = 1e-7;
    const double shifted = rounding_.starts_with("round") ? place + (rounding_.ends_with("ceil") ? 0.5 : -0.5) : place;
    const bool goes_up = rounding_ == "ceil" || rounding_ == "round_prefer_floor";
    return static_cast<int64_t>(goes_up ? std::ceil(shifted - kRounding) : std::floor(shifted + kRounding));
  }

  double weight_at(double distance) const {
    if (mode_ == "linear") return 1 - distance;
    if (distance <= 1) return ((cubic_ + 2) * distance - (cubic_ + 3)) * distance * distance + 1;
    return cubic_ * (((distance - 5) * distance + 8) * distance - 4);
  }

  bool is_old_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_;
  bool excludes_outside_;
  bool is_pytorchs_;
};

std::vector<Stretch> stretches_of(Call& call) {
  const Ints from = call.sizes(0);
  const std::vector<size_t> axes = listed_axes(call.get("axes", Ints()), from.size());
  const Ints sizes = call.list(3, "sizes");
  std::vector<float> scales = call.get("scales", std::vector<float>());
  if (sizes.empty() && scales.empty()) {
    scales =
        call.weights(call.node.op == "Resize" && call.graph.model.opset >= 11 ? 2 : 1, {std::ssize(axes)}).to_vector();
  }
  if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size()) fail("needs a size or a scale for each axis");
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto old = static_cast<double>(from[axes[i]]);
    const double scale = sizes.empty() ? shortest(scales[i]) : static_cast<double>(sizes[i]) / old;
    if (scale == 1) continue;
    const double size = sizes.empty() ? std::floor(static_cast<float>(old) * scales[i]) : static_cast<double>(sizes[i]);
    if (!(size >= 1 && size <= Shape::kMaxElements)) fail("the scale {} gives no valid size", scale);
    stretches.push_back({axes[i], from[axes[i]], static_cast<int64_t>(size), scale});
  }
  return stretches;
}

/// The layer `upsample`, by factors if they are whole or the sizes do not say them.
std::optional<Variable> upsampled(Builder& graph, const Variable& given, const std::vector<Stretch>& stretches,
                                  const Interpolator& how) {
  std::vector<size_t> axes;
  bool is_whole = true;
  bool sizes_do = true;
  bool factors_do = true;
  for (const Stretch& stretch : stretches) {
    if (!how.as_upsample(stretch) || stretch.from == stretch.to) return std::nullopt;
    axes.push_back(stretch.axis);
    is_whole = is_whole && stretch.scale == std::floor(stretch.scale);
    sizes_do = sizes_do && Interpolator::fills(stretch);
    factors_do = factors_do && stretch.scale <= 1024 &&
                 static_cast<int64_t>(static_cast<double>(stretch.from) * stretch.scale) == stretch.to;
  }
  const auto x = axes.empty() || !(sizes_do || factors_do) ? std::nullopt : with_spatial(graph, given, axes);
  if (!x) return std::nullopt;
  Shape shape = x->shape;
  Factors factors;
  factors.values.assign(to_size(shape.rank() - 1), 1);
  for (const Stretch& stretch : stretches) {
    shape = shape.with(static_cast<int>(x->axes[stretch.axis]), stretch.to);
    factors.values[to_size(x->axes[stretch.axis] - 1)] = stretch.scale;
  }
  if (std::ranges::count(factors.values, factors.values.front()) == std::ssize(factors.values))
    factors.values.resize(1);
  Setting::Table options = *how.as_upsample(stretches.front());
  if (factors_do && (is_whole || !sizes_do)) {
    options.push_back({"scale_factor", encode(factors)});
  } else {
    options.push_back({"size", per_axis(sizes_of(shape.sample()))});
  }
  return graph.apply(*x, "upsample", options, shape);
}

Variable resize(Call& call) {
  call.ignore({"extrapolation_value"});  // of a mode that is refused
  call.expect("antialias", 0);
  if (call.word("keep_aspect_ratio_policy", "stretch") != "stretch") fail("keep_aspect_ratio_policy is not supported");
  const Interpolator how(call);
  const std::vector<Stretch> stretches = stretches_of(call);
  for (const Stretch& stretch : stretches) how.expect_defined(stretch);
  // ONNX Runtime then copies its input, and the standard interpolates.
  if (!stretches.empty() && std::ranges::all_of(stretches, [](const Stretch& each) { return each.from == each.to; }))
    fail("runtimes disagree on the scale {}, which changes no size", stretches.front().scale);
  Variable x = call.variable();
  if (const auto y = upsampled(call.graph, x, stretches, how)) return *y;
  for (const Stretch& stretch : stretches) x = how.as_gather(call.graph, x, stretch);
  return x;
}

}  // namespace

std::vector<Padding::Sides> sides_of(const Ints& pads, size_t axes) {
  if (pads.size() != 2 * axes) fail("pads must have {} entries, got {}", 2 * axes, pads.size());
  const auto is_too_wide = [](int64_t pad) { return pad > Shape::kMaxElements || pad < -Shape::kMaxElements; };
  if (std::ranges::any_of(pads, is_too_wide)) fail("padding is past the limit of {}", Shape::kMaxElements);
  std::vector<Padding::Sides> sides;
  sides.reserve(axes);
  for (size_t i = 0; i < axes; ++i) sides.emplace_back(pads[i], pads[axes + i]);
  return sides;
}

std::optional<PadOptions> padding_of(const Builder& graph, const Variable& x) {
  if (!graph.layer_of(x).is("pad")) return std::nullopt;
  auto options = read_options<PadOptions>(Setting(graph.layer_of(x).options), "pad");
  options.padding.axes.resize(to_size(x.shape.rank() - 1), options.padding.axes.front());
  return options;
}

Operators resizing_operators() { return {{"Pad", pad}, {"Resize", resize}, {"Upsample", resize}}; }

}  // namespace tarn::onnx
