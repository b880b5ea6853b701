// Pooling layers as ONNX nodes.
//
// Runtimes agree on windows in floor mode whose padding is smaller than the kernel, so every pooling is brought to that
// form. Ceil mode becomes more padding. Any other axis (adaptive, cropped, or dilated where the operator is not) is
// unrolled: a Gather lays its windows end to end, and a short window repeats its last position.

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/onnx/writer.hpp"
#include "tarn/pooling_layers.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// A tensor, and a window over it that ONNX can state.
struct Prepared {
  std::string x;
  Window window;
  /// For each unrolled axis, the input position of each entry.
  std::array<Ints, 3> sources{};
};

/// The padding after the input with which floor mode gives the same windows.
int64_t floor_mode_padding(const WindowAxis& axis) {
  const int64_t needed = axis.origin(axis.output - 1) + axis.span() - axis.input;
  return axis.after >= needed && axis.after < needed + axis.stride ? axis.after : std::max<int64_t>(needed, 0);
}

bool needs_unrolling(const WindowAxis& axis, bool for_max) {
  return axis.adaptive || std::min(axis.before, axis.after) < 0 || (axis.dilation > 1 && !for_max) ||
         std::max(axis.before, floor_mode_padding(axis)) >= axis.kernel;
}

bool is_plain(const Window& window) {
  return std::ranges::none_of(window.axes, [](const WindowAxis& axis) { return needs_unrolling(axis, false); });
}

bool is_global(const Window& window) {
  return std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis == WindowAxis{.input = axis.input, .kernel = axis.input, .stride = axis.stride};
  });
}

/// For a sum, the repeated positions become zero.
Prepared prepare(Writer& writer, const std::string& x, const Window& window, bool for_max) {
  Prepared prepared{x, window};
  for (size_t i = 0; i < 3; ++i) {
    WindowAxis& axis = prepared.window.axes[i];
    if (!needs_unrolling(axis, for_max)) {
      axis.after = floor_mode_padding(axis);
      continue;
    }
    std::vector<float> weights;
    for (int64_t output = 0; output < axis.output; ++output) {
      const Reach reach = axis.reach(output);
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        prepared.sources[i].push_back(reach.first + std::min(tap, reach.count - 1) * axis.dilation);
        weights.push_back(tap < reach.count ? 1 : 0);
      }
    }
    const int onnx_axis = static_cast<int>(i) + window.rank - 1;
    prepared.x = writer.add("Gather", {prepared.x, writer.list(prepared.sources[i])}, {{"axis", int64_t{onnx_axis}}});
    if (!for_max && std::ranges::count(weights, 0) > 0) {
      prepared.x = writer.add("Mul", {prepared.x, writer.along(onnx_axis, window.rank + 2, weights)});
    }
    axis = {.input = axis.output * axis.kernel, .output = axis.output, .kernel = axis.kernel, .stride = axis.kernel};
  }
  return prepared;
}

/// One of ONNX's pooling operators, on any window.
std::string add_pool(Writer& writer, const std::string& op, const std::string& x, const Window& window,
                     Attributes attributes = {}) {
  const Prepared prepared = prepare(writer, x, window, op == "MaxPool");
  return writer.add(op, {prepared.x}, window_attributes(prepared.window, std::move(attributes)));
}

/// Each window's sum, divided by the taps of the kernel.
std::string sum_per_tap(Writer& writer, const std::string& x, const Window& window) {
  return add_pool(writer, "AveragePool", x, window, {{"count_include_pad", int64_t{1}}});
}

void write_max(Writer& writer, const std::string& x, const Window& window) {
  is_global(window) ? writer.add("GlobalMaxPool", {x}) : add_pool(writer, "MaxPool", x, window);
}

void write_average(Writer& writer, const std::string& x, const Window& window, const ops::Divisor& rule) {
  const bool counts_padding = rule.count_include_pad && std::ranges::any_of(window.axes, [](const auto& axis) {
                                return axis.before > 0 || axis.after > 0;
                              });
  if (rule.fixed != 0) {
    const double factor = static_cast<double>(window.taps()) / static_cast<double>(rule.fixed);
    writer.add("Mul", {sum_per_tap(writer, x, window), writer.number(factor)});
  } else if (is_global(window)) {
    writer.add("GlobalAveragePool", {x});
  } else if (is_plain(window) && !counts_padding) {
    add_pool(writer, "AveragePool", x, window, {{"count_include_pad", int64_t{0}}});
  } else {
    // The divisor is a product over the axes, so each corrects its own share.
    std::string y = sum_per_tap(writer, x, window);
    for (int onnx_axis = 2; const WindowAxis& axis : axes_of(window)) {
      std::vector<float> factors;
      for (int64_t output = 0; output < axis.output; ++output) {
        const int64_t divisor = counts_padding ? axis.reach(output).padded_count : axis.reach(output).count;
        factors.push_back(static_cast<float>(axis.kernel) / static_cast<float>(divisor));
      }
      if (std::ranges::max(factors) > 1) y = writer.add("Mul", {y, writer.along(onnx_axis, window.rank + 2, factors)});
      ++onnx_axis;
    }
  }
}

void write_lp(Writer& writer, const std::string& x, const Window& window, double norm) {
  if (norm == std::floor(norm) && norm <= INT32_MAX) {
    add_pool(writer, "LpPool", x, window, {{"p", static_cast<int64_t>(norm)}});
    return;
  }
  const std::string powers = writer.add("Pow", {writer.add("Abs", {x}), writer.number(norm)});
  const std::string sums =
      writer.add("Mul", {sum_per_tap(writer, powers, window), writer.number(static_cast<double>(window.taps()))});
  writer.add("Pow", {sums, writer.number(1 / norm)});
}

void write_stochastic(Writer& writer, const std::string& x, const Window& window) {
  const std::string positive = writer.add("Relu", {x});
  const std::string squares = sum_per_tap(writer, writer.add("Mul", {positive, positive}), window);
  const std::string total =
      writer.add("Max", {sum_per_tap(writer, positive, window), writer.number(std::numeric_limits<float>::min())});
  writer.add("Div", {squares, total});
}

/// For each position of the prepared plane, the position of the input's plane that it was taken from.
Ints input_positions(const Prepared& prepared, const Window& window) {
  Ints sources{0};
  for (size_t i = 0; i < 3; ++i) {
    Ints longer;
    for (const int64_t outer : sources) {
      for (int64_t at = 0; at < prepared.window.axes[i].input; ++at) {
        longer.push_back(outer * window.axes[i].input +
                         (prepared.sources[i].empty() ? at : prepared.sources[i][to_size(at)]));
      }
    }
    sources = std::move(longer);
  }
  return sources;
}

// ONNX's MaxUnpool has no dilation, and runtimes differ on its output_shape, so this scatters instead.
/// A window in ceil mode, with the padding that makes floor mode the same at every size.
Window padded_for_any_size(Window window) {
  for (WindowAxis& axis : window.axes) {
    if (axis.after >= 0 && axis.after + axis.stride <= axis.kernel) axis.after += axis.stride - 1;
  }
  return window;
}

}  // namespace

Window Pooling::window() const {
  const auto given = read_options<PoolOptions>(options, type, {"count_include_pad", "divisor_override", "norm_type"});
  return pooling_window(
      {given.kernel_size, given.stride, given.padding, given.dilation, given.ceil_mode, given.output_size},
      sample.batched(1));
}

void write_unpool(Writer& writer, const Pooling& pooling, const Window& window) {
  const Prepared prepared = prepare(writer, pooling.input, window, true);
  const std::string indices = writer.add("MaxPool", {prepared.x}, window_attributes(prepared.window)) + "_indices";
  writer.nodes().back().outputs.push_back(indices);
  if (writer.for_any_size() && prepared.x == pooling.input) {
    const auto flat = [&](const std::string& x) { return writer.reshape(x, {-1}); };
    const std::string zeros = writer.add("ConstantOfShape", {writer.add("Shape", {flat(pooling.input)})});
    writer.reshape_like(writer.add("ScatterElements", {zeros, flat(indices), flat(pooling.values)}), pooling.input);
    return;
  }
  const Ints planes{0, 0, -1};
  std::string sources =
      writer.add("Mod", {writer.reshape(indices, planes), writer.list({prepared.window.input_positions()})});
  if (prepared.x != pooling.input)
    sources = writer.add("Gather", {writer.list(input_positions(prepared, window)), sources});
  const std::string zeros =
      writer.add("ConstantOfShape", {writer.add("Shape", {writer.reshape(pooling.input, planes)})});
  const std::string scattered =
      writer.add("ScatterElements", {zeros, sources, writer.reshape(pooling.values, planes)}, {{"axis", int64_t{2}}});
  writer.reshape(scattered, sizes_of(0, pooling.sample));
}

int64_t table_elements(const Pooling& pooling) {
  Ints lengths;
  int64_t total = 0;
  for (const WindowAxis& axis : pooling.window().axes) {
    const bool unrolled = needs_unrolling(axis, pooling.type.starts_with("max"));
    total += Shape{axis.output, unrolled ? axis.kernel : 1}.elements();
    lengths.push_back(unrolled ? axis.output * axis.kernel : axis.input);
  }
  const bool maps_indices = pooling.type == MaxUnpool::kType && !is_plain(pooling.window());
  return total + (maps_indices ? Shape(lengths).elements() : 0);
}

std::string write_pool(Writer& writer, const std::string& x, const op::Pooling& pool) {
  switch (pool.kind) {
    case op::PoolKind::Max: write_max(writer, x, pool.window); break;
    case op::PoolKind::Average: write_average(writer, x, pool.window, pool.divisor); break;
    case op::PoolKind::Lp: write_lp(writer, x, pool.window, pool.norm); break;
    case op::PoolKind::StochasticMean: write_stochastic(writer, x, pool.window); break;
    case op::PoolKind::Stochastic: fail("a random draw has no ONNX form");
  }
  return writer.nodes().back().outputs.front();
}

void write_pooling(Writer& writer, const Pooling& pooling) {
  const auto& [type, options, x, sample, values] = pooling;
  const bool* ceil_mode = options["ceil_mode"].get_if<bool>();
  // An average may count its padding.
  const bool may_pad = writer.for_any_size() && ceil_mode != nullptr && *ceil_mode && type != AvgPool::kType;
  const Window window = may_pad ? padded_for_any_size(pooling.window()) : pooling.window();
  if (type == MaxPool::kType) {
    write_max(writer, x, window);
  } else if (type == AvgPool::kType) {
    const auto given = read_options<AvgPoolOptions>(options, type);
    write_average(writer, x, window, {given.count_include_pad, given.divisor_override.value_or(0)});
  } else if (type == LpPool::kType) {
    write_lp(writer, x, window, read_options<LpPoolOptions>(options, type).norm_type);
  } else if (type == StochasticPool::kType) {
    write_stochastic(writer, x, window);
  } else if (type == MaxUnpool::kType) {
    write_unpool(writer, pooling, window);
  } else {
    fail("\"{}\" is no pooling", type);
  }
  Setting note(Setting::Table{{"type", Setting(type)}, {"options", options}, {"input", Setting(x)}});
  if (!values.empty()) note.set("values", Setting(values));
  writer.nodes().back().doc_string = std::string(kPoolingNote) + note.str();
}

}  // namespace tarn::onnx
