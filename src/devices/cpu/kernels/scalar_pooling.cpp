// The poolings that have no vector kernel: Lp, stochastic, rare unpoolings, and narrow element types. The loops go over
// samples, positions, channels and the position's taps. The stencil holds all the geometry, so there is no bounds test,
// and the few source rows of a position stay in cache across its channels.

#include <cmath>
#include <utility>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/stencil.hpp"
#include "tensor/elements.hpp"

namespace tarn::cpu {
namespace {

using op::PoolKind;
using Tap = simd::Stencil::Tap;

/// One element of a stencil's result. Indices count from the call's first sample.
struct Place {
  int64_t position;
  int64_t result;
  int64_t base;
  std::span<const Tap> taps;

  int64_t source(const Tap& tap) const { return base + tap.offset; }
};

/// Adds a task that calls `rule(call, at)` for each element of the window's output, or backward of its input.
template <class Rule>
void add_rule(const Node& node, TaskList& list, const op::Pooling& pooling, Direction direction, const Rule& rule) {
  const int64_t channels = list.graph.input(node, 0).shape.channels();
  const int64_t source_elements = channels * (direction == Direction::Forward ? pooling.window.input_positions()
                                                                              : pooling.window.output_positions());
  Task task = list.per_sample(node, "tarn");
  task.run = [=, stencil = make_stencil(pooling, channels, direction)](const Call& call) {
    int64_t result = 0;
    for (int64_t sample = 0; sample < call.count; ++sample) {
      for (int64_t index = 0; index < std::ssize(stencil.positions); ++index) {
        const simd::Stencil::Position& position = stencil.positions[to_size(index)];
        const std::span taps(stencil.taps.data() + position.first_tap, stencil.taps.data() + position.end_tap);
        for (int64_t c = 0; c < channels; ++c) {
          rule(call, Place{index, result++, sample * source_elements + position.base + c, taps});
        }
      }
    }
  };
  list.add(std::move(task));
}

/// The winners' taps, of either width.
struct Mask {
  Mask(const Call& call, size_t operand, DType dtype) : bytes(call.at<uint8_t>(operand)), wide(dtype != DType::UInt8) {}

  int32_t operator[](int64_t index) const { return wide ? reinterpret_cast<int32_t*>(bytes)[index] : bytes[index]; }
  /// Does nothing if the operation has no mask. Without a winner it sets all bits.
  void set(int64_t index, const Tap* winner) const {
    if (bytes == nullptr) return;
    const int32_t number = winner != nullptr ? winner->number : -1;
    if (wide) {
      reinterpret_cast<int32_t*>(bytes)[index] = number;
    } else {
      bytes[index] = static_cast<uint8_t>(number);
    }
  }

  uint8_t* bytes;
  bool wide;
};

template <class T, class Term>
double sum_over(const T* x, const Place& at, Term term) {
  double sum = 0;
  for (const Tap& tap : at.taps) sum += term(static_cast<double>(x[at.source(tap)]));
  return sum;
}

double positive_part(double value) { return value > 0 ? value : 0; }

/// `std::pow`, with short cuts for the exponents of the usual norms.
double power(double base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  return exponent == 0.5 ? std::sqrt(base) : std::pow(base, exponent);
}

/// The stencil's reciprocals would not do here: an integer average that is exactly half way must be seen as a tie.
std::vector<double> divisors_of(const op::Pooling& pool) {
  if (pool.divisor.fixed != 0) {
    return std::vector(to_size(pool.window.output_positions()), static_cast<double>(pool.divisor.fixed));
  }
  std::vector<double> divisors{1};
  for (const WindowAxis& axis : pool.window.axes) {
    for (const double outer : std::exchange(divisors, {})) {
      for (int64_t index = 0; index < axis.output; ++index) {
        const Reach reach = axis.reach(index);
        divisors.push_back(outer *
                           static_cast<double>(pool.divisor.count_include_pad ? reach.padded_count : reach.count));
      }
    }
  }
  return divisors;
}

/// Max, average or Lp pooling.
template <class T>
void add_typed(const op::Pool& pool, const Node& node, TaskList& list) {
  const auto add = [&](const auto& rule) { add_rule(node, list, pool, Direction::Forward, rule); };
  if (pool.kind == PoolKind::Average) {
    add([divisors = divisors_of(pool)](const Call& call, const Place& at) {
      const double sum = sum_over(call.at<T>(0), at, std::identity());
      call.at<T>(1)[at.result] = round_to<T>(sum / divisors[to_size(at.position)]);
    });
  } else if (pool.kind == PoolKind::Lp) {
    add([norm = pool.norm](const Call& call, const Place& at) {
      const double sum = sum_over(call.at<T>(0), at, [&](double value) { return power(std::abs(value), norm); });
      call.at<T>(1)[at.result] = round_to<T>(power(sum, 1 / norm));
    });
  } else {
    add([mask_type = op::mask_type(pool.window)](const Call& call, const Place& at) {
      const T* x = call.at<T>(0);
      const Tap& winner = *std::ranges::max_element(
          at.taps, [](float a, float b) { return !std::isnan(a) && !(b <= a); },
          [&](const Tap& tap) { return static_cast<float>(x[at.source(tap)]); });
      call.at<T>(1)[at.result] = x[at.source(winner)];
      Mask(call, 2, mask_type).set(at.result, &winner);
    });
  }
}

/// Null if no value is positive. The sums are float32 and in order, so that every device draws the same position.
const Tap* draw(const float* x, const Place& at, float uniform) {
  float total = 0;
  for (const Tap& tap : at.taps) total += x[at.source(tap)] > 0 ? x[at.source(tap)] : 0;
  const float threshold = uniform * total;
  const Tap* drawn = nullptr;
  float running = 0;
  for (const Tap& tap : at.taps) {
    if (!(x[at.source(tap)] > 0)) continue;
    drawn = &tap;
    running += x[at.source(tap)];
    if (running > threshold) break;
  }
  return drawn;
}

/// The last window whose mask names the at, as an index into the pooled tensor.
std::optional<int64_t> owner_of(const Place& at, const Mask& mask) {
  for (auto tap = at.taps.rbegin(); tap != at.taps.rend(); ++tap) {
    if (mask[at.source(*tap)] == tap->number) return at.source(*tap);
  }
  return std::nullopt;
}

}  // namespace

void add_scalar_pooling(const op::Pool& pool, const Node& node, TaskList& list) {
  if (pool.kind == PoolKind::Stochastic) {
    add_rule(node, list, pool, Direction::Forward,
             [mask_type = op::mask_type(pool.window)](const Call& call, const Place& at) {
               const Tap* drawn = draw(call.at(0), at, call.at(1)[at.result]);
               call.at(2)[at.result] = drawn != nullptr ? call.at(0)[at.source(*drawn)] : 0;
               Mask(call, 3, mask_type).set(at.result, drawn);
             });
    return;
  }
  if (pool.kind == PoolKind::StochasticMean) {
    add_rule(node, list, pool, Direction::Forward, [](const Call& call, const Place& at) {
      const double total = sum_over(call.at(0), at, positive_part);
      const double squares = sum_over(call.at(0), at, [](double value) { return power(positive_part(value), 2); });
      call.at(1)[at.result] = total > 0 ? static_cast<float>(squares / total) : 0;
    });
    return;
  }
  switch (list.graph.input(node, 0).dtype) {
    case DType::Float16: return add_typed<Eigen::half>(pool, node, list);
    case DType::BFloat16: return add_typed<Eigen::bfloat16>(pool, node, list);
    case DType::Int8: return add_typed<int8_t>(pool, node, list);
    case DType::UInt8: return add_typed<uint8_t>(pool, node, list);
    default: return add_typed<float>(pool, node, list);
  }
}

void add_lp_grad(const op::PoolGrad& pool, const Node& node, TaskList& list) {
  add_rule(node, list, pool, Direction::Backward, [norm = pool.norm](const Call& call, const Place& at) {
    const double x = call.at(1)[at.result];
    double sum = 0;
    for (const Tap& tap : at.taps) {
      const double y = call.at(2)[at.source(tap)];
      const double share = x == 0 || y == 0 ? 0 : std::copysign(power(std::abs(x) / y, norm - 1), x);
      sum += call.at(0)[at.source(tap)] * share;
    }
    call.at(3)[at.result] = static_cast<float>(sum);
  });
}

void add_scalar_unpooling(const op::Unpool& unpool, const Node& node, TaskList& list) {
  const Window& window = unpool.window;
  add_rule(node, list, {.window = window}, Direction::Backward,
           [mask_type = op::mask_type(window)](const Call& call, const Place& at) {
             const auto owner = owner_of(at, Mask(call, 1, mask_type));
             call.at(2)[at.result] = owner ? call.at(0)[*owner] : 0;
           });
}

/// Scatters: a window owns at most one position, and one that owns none keeps its zero.
void add_scalar_unpooling(const op::UnpoolGrad& unpool, const Node& node, TaskList& list) {
  const Window& window = unpool.window;
  add_rule(node, list, {.window = window}, Direction::Backward,
           [mask_type = op::mask_type(window), sample_floats = list.graph.output(node, 0).shape.sample().elements()](
               const Call& call, const Place& at) {
             if (at.result == 0) std::fill_n(call.at(2), call.count * sample_floats, 0.0F);
             const auto owner = owner_of(at, Mask(call, 1, mask_type));
             if (owner) call.at(2)[*owner] = call.at(0)[at.result];
           });
}

}  // namespace tarn::cpu
