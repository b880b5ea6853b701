#include "predict/tiler.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "data/images/pixels.hpp"
#include "graph/recorder.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Along one axis, pixel `i` of a tensor reads the input from `i * step - before` to `i * step + after`.
struct AxisField {
  int64_t size = 1;
  double step = 1;
  double before = 0;
  double after = 0;

  /// Resizing and shuffling show only in the size that comes out. A pixel may then read its neighbours.
  void resize(int64_t new_size) {
    if (new_size == size) return;
    const double new_step = step * static_cast<double>(size) / static_cast<double>(new_size);
    const double coarser = std::max(step, new_step);
    *this = {new_size, new_step, before + 1.5 * coarser, after + coarser};
  }

  void slide(const WindowAxis& window, bool transposed) {
    resize(transposed ? window.output : window.input);
    if (window.adaptive) return resize(transposed ? window.input : window.output);
    const auto padding = static_cast<double>(window.before);
    const auto rest = static_cast<double>(window.span() - 1 - window.before);
    const auto stride = static_cast<double>(window.stride);
    *this = transposed
                ? AxisField{window.input, step / stride, before + rest * step / stride, after + padding * step / stride}
                : AxisField{window.output, step * stride, before + padding * step, after + rest * step};
  }
};

using AxisFields = std::array<AxisField, 3>;

/// Nothing once the pixels have been summed up.
std::optional<AxisFields> resized(AxisFields field, const SpatialSize& sides) {
  if (sides == SpatialSize{1, 1, 1} && field[0].size * field[1].size * field[2].size > 1) return std::nullopt;
  for (size_t axis = 0; axis < 3; ++axis) field[axis].resize(sides[axis]);
  return field;
}

SpatialSize sides_in(const AxisFields& field) { return {field[0].size, field[1].size, field[2].size}; }

/// The window of a node, and whether it is walked from its output to its input.
std::pair<const Window*, bool> window_of(const Node& node) {
  if (const auto* conv = node.as<op::Conv>()) return {&conv->window, false};
  if (const auto* pool = node.as<op::Pool>()) return {&pool->window, false};
  if (const auto* transposed = node.as<op::ConvInputGrad>()) return {&transposed->window, true};
  if (const auto* unpool = node.as<op::Unpool>()) return {&unpool->window, true};
  return {nullptr, false};
}

/// After enlarging by 3 and two strides of 2, a step is 4/3 of a pixel, and the input must be a multiple of 4.
int64_t least_whole_multiple(double step) {
  constexpr int kMostSteps = 64;
  for (int steps = 1; steps <= kMostSteps; ++steps) {
    if (const double pixels = steps * step; std::abs(pixels - std::round(pixels)) < 1e-6) return std::llround(pixels);
  }
  return std::max<int64_t>(std::llround(step), 1);
}

class FieldTracer {
 public:
  FieldTracer(const Graph& graph, ValueId input) : graph_(graph), rank_(graph.values[input].shape.rank()) {
    const SpatialSize sides = spatial_size(graph.values[input].shape.sample());
    fields_[input] = {{{sides[0]}, {sides[1]}, {sides[2]}}};
  }

  /// The field of the node's results.
  std::optional<AxisFields> add(const Node& node) {
    std::optional<AxisFields> field = joined(node);
    if (field) is_global |= spans_image(node, Shape(sides_in(*field)).elements());
    if (field) field = through(node, *field);
    for (const ValueId output : node.outputs) {
      if (field) fields_[output] = *field;
    }
    return field;
  }

  bool is_global = false;

 private:
  /// Whether the node's results depend on all of its input's `pixels`, or on where that ends.
  static bool spans_image(const Node& node, int64_t pixels) {
    if (pixels == 1) return false;
    if (const auto* reduce = node.as<op::Reduce>()) return reduce->span.outer < pixels;
    if (const auto* pool = node.as<op::Pool>())
      return pool->window.output_positions() == 1 || std::ranges::any_of(pool->window.axes, &WindowAxis::adaptive);
    if (const auto* resample = node.as<op::Resample>()) {
      const auto* resized = std::get_if<ops::Interpolation>(&resample->terms->origin);
      const auto* padded = std::get_if<op::AxisTerms::Padded>(&resample->terms->origin);
      return (resized != nullptr && resized->align_corners) ||
             (padded != nullptr && padded->mode == ops::PadMode::Circular);
    }
    return node.as<op::Sum>() != nullptr || node.as<op::Moments>() != nullptr || node.as<op::BatchMatMul>() != nullptr;
  }

  std::optional<AxisFields> joined(const Node& node) const {
    std::vector<AxisFields> inputs;
    for (const ValueId input : node.inputs) {
      if (fields_.contains(input)) inputs.push_back(fields_.at(input));
    }
    if (inputs.empty()) return std::nullopt;
    const Shape& shape = graph_.output(node, 0).shape;
    const bool differ = std::ranges::count(inputs, sides_in(inputs.front()), sides_in) < std::ssize(inputs);
    const bool has_pixels = shape.rank() == rank_ && window_of(node).first == nullptr;
    const SpatialSize sides = differ && has_pixels ? spatial_size(shape.sample()) : sides_in(inputs.front());
    std::optional<AxisFields> all;
    for (const AxisFields& input : inputs) {
      const std::optional<AxisFields> own = resized(input, sides);
      if (!all) all = own;
      for (size_t axis = 0; all && own && axis < 3; ++axis) {
        (*all)[axis].before = std::max((*all)[axis].before, (*own)[axis].before);
        (*all)[axis].after = std::max((*all)[axis].after, (*own)[axis].after);
      }
    }
    return all;
  }

  std::optional<AxisFields> through(const Node& node, AxisFields field) const {
    if (const auto [window, transposed] = window_of(node); window != nullptr) {
      const int64_t given = transposed ? window->output_positions() : window->input_positions();
      const bool is_global = given == 1 || (window->output_positions() == 1 && window->axes[2].adaptive);
      if (is_global && sides_in(field) != SpatialSize{1, 1, 1}) return std::nullopt;
      for (size_t axis = 0; axis < 3; ++axis) field[axis].slide(window->axes[axis], transposed);
    } else if (const auto* resample = node.as<op::Resample>()) {
      const Shape& shape = graph_.output(node, 0).shape;
      if (shape.rank() != rank_ || resample->axis < 2) return field;
      AxisField& axis = field[to_size(resample->axis + 3 - rank_)];
      axis.resize(graph_.input(node, 0).shape[resample->axis]);
      const auto* padded = std::get_if<op::AxisTerms::Padded>(&resample->terms->origin);
      if (padded != nullptr) {
        axis.slide({.input = axis.size, .output = shape[resample->axis], .before = padded->sides.before}, false);
      } else {
        axis.resize(shape[resample->axis]);
      }
    }
    return field;
  }

  const Graph& graph_;
  int rank_;
  std::map<ValueId, AxisFields> fields_;
};

}  // namespace

ReceptiveField receptive_field(const Job& job) {
  Graph graph;
  Recorder recorder(graph, job.network.device());
  const ValueId input = graph.add_value(job.spec.input.batched(1));
  job.infer(recorder.tensor_of(input));

  ReceptiveField result;
  FieldTracer tracer(graph, input);
  const auto pixels = static_cast<double>(job.spec.input.sample().elements());
  for (const Node& node : graph.nodes) {
    const std::optional<AxisFields> field = tracer.add(node);
    if (!field) continue;
    result.widest = std::max(result.widest, static_cast<double>(graph.output(node, 0).shape.elements()) / pixels);
    for (size_t axis = 0; axis < 3; ++axis) {
      const AxisField& own = (*field)[axis];
      result.stride[axis] = std::lcm(result.stride[axis], least_whole_multiple(own.step));
      const double reach = std::max(own.before, own.after - own.step + 1);
      result.reach[axis] = std::max(result.reach[axis], static_cast<int64_t>(std::ceil(reach)));
    }
  }
  result.is_global = tracer.is_global;
  return result;
}

}  // namespace tarn
