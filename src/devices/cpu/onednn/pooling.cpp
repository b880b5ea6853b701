// Max and average pooling and their gradients, on as many samples at a time as stay in cache.
//
// oneDNN's workspace is the mask, with no conversion. Where its rules differ from Tarn's, a pass over the cached
// samples makes up the difference: NaN and minus infinity, masks that name no winner, and divisors.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "devices/cpu/onednn/geometry.hpp"
#include "devices/cpu/onednn/kernels.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu::onednn {
namespace {

/// In floats. Below it, every byte offset within a sample fits the 32 bits that oneDNN's generated code may give it.
constexpr int64_t kSampleLimit = 1 << 29;

/// One pooling, in either direction.
struct Problem {
  Window window;
  Geometry geometry;
  int64_t channels;
  int64_t chunk;

  /// In one sample.
  int64_t inputs() const { return window.input_positions() * channels; }
  int64_t outputs() const { return window.output_positions() * channels; }

  Layout x(int64_t samples) const { return channels_last({samples}, channels, geometry.input); }
  Layout y(int64_t samples, DataType type = DataType::f32) const {
    return channels_last({samples}, channels, geometry.output, type);
  }

  auto forward(int64_t samples, dnnl::algorithm algorithm, bool training) const {
    return describe_forward<PoolingForward>(
        training ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference, algorithm, x(samples),
        y(samples), geometry.strides, geometry.kernel, geometry.gaps, geometry.before, geometry.after);
  }

  auto backward(int64_t samples, dnnl::algorithm algorithm) const {
    return describe_backward<PoolingBackward>(forward(samples, algorithm, true), algorithm, x(samples), y(samples),
                                              geometry.strides, geometry.kernel, geometry.gaps, geometry.before,
                                              geometry.after);
  }
};

/// The positions that an output reads along each axis.
std::array<Reach, 3> reaches_of(const Window& window, int64_t output) {
  const auto& [depth, height, width] = window.axes;
  return {depth.reach(output / width.output / height.output), height.reach(output / width.output % height.output),
          width.reach(output % width.output)};
}

/// oneDNN starts each window at the lowest finite float, and so overlooks any value that is not greater.
bool has_overlooked_value(const float* values, int64_t count) {
  int found = 0;
  // No early exit, so that the loop is vectorised.
  for (int64_t i = 0; i < count; ++i) found |= values[i] > std::numeric_limits<float>::lowest() ? 0 : -1;
  return found != 0;
}

/// Pools one sample again, by Tarn's rules. `mask` may be null.
template <class Tap>
void repair_maxima(const Problem& problem, const float* x, float* y, Tap* mask) {
  const Window& window = problem.window;
  const int64_t channels = problem.channels;
  for (int64_t output = 0; output < window.output_positions(); ++output) {
    const auto [planes, rows, columns] = reaches_of(window, output);
    for (int64_t i = 0; i < planes.count * rows.count * columns.count; ++i) {
      const int64_t plane = planes.first_tap + i / columns.count / rows.count;
      const int64_t row = plane * window.axes[1].kernel + rows.first_tap + i / columns.count % rows.count;
      const int64_t tap = row * window.axes[2].kernel + columns.first_tap + i % columns.count;
      const float* const values = x + window.input_position(output, tap) * channels;
      for (int64_t c = 0; c < channels; ++c) {
        float& best = y[output * channels + c];
        if (i > 0 && (std::isnan(best) || values[c] <= best)) continue;
        best = values[c];
        if (mask != nullptr) mask[output * channels + c] = static_cast<Tap>(tap);
      }
    }
  }
}

template <class Tap>
void use_max(Task& task, const Problem& problem, int64_t threads) {
  const bool masked = task.uses.size() > 2;
  std::vector arguments{DNNL_ARG_SRC, DNNL_ARG_DST};
  if (masked) arguments.push_back(DNNL_ARG_WORKSPACE);
  const BatchBuckets buckets(
      problem.chunk, [&](int64_t samples) { return problem.forward(samples, dnnl::algorithm::pooling_max, masked); },
      arguments, threads);
  task.scratch_floats = buckets.scratch_floats();
  task.run = [=](const Call& call) {
    const auto x = [&](int64_t sample) { return call.at(0) + sample * problem.inputs(); };
    const auto y = [&](int64_t sample) { return call.at(1) + sample * problem.outputs(); };
    const auto mask = [&](int64_t sample) { return masked ? call.at<Tap>(2) + sample * problem.outputs() : nullptr; };
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t samples) {
      primitive.run({x(first), y(first), mask(first)}, call.scratch);
      for (int64_t i = first; i < first + samples; ++i) {
        if (has_overlooked_value(x(i), problem.inputs())) repair_maxima(problem, x(i), y(i), mask(i));
      }
    });
  };
}

template <class Tap>
void use_max_grad(Task& task, const Problem& problem, int64_t threads) {
  const BatchBuckets buckets(
      problem.chunk, [&](int64_t samples) { return problem.backward(samples, dnnl::algorithm::pooling_max); },
      {DNNL_ARG_DIFF_DST, DNNL_ARG_WORKSPACE, DNNL_ARG_DIFF_SRC}, threads);
  const int64_t copy_floats = floats_of(problem.y(problem.chunk));
  task.scratch_floats = 2 * copy_floats + buckets.scratch_floats();
  task.run = [=](const Call& call) {
    constexpr auto kNoWinner = static_cast<Tap>(op::no_winner(dtype_of<Tap>()));
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t samples) {
      const int64_t count = samples * problem.outputs();
      const float* grad = call.at(0) + first * problem.outputs();
      const Tap* mask = call.at<Tap>(1) + first * problem.outputs();
      // oneDNN takes any number for a tap, so a window without a winner sends zero to its first tap instead.
      if (std::memchr(mask, kNoWinner, to_size(count) * sizeof(Tap)) != nullptr) {
        auto* const taps = reinterpret_cast<Tap*>(call.scratch + copy_floats);
        std::transform(grad, grad + count, mask, call.scratch,
                       [&](float value, Tap tap) { return tap == kNoWinner ? 0 : value; });
        std::replace_copy(mask, mask + count, taps, kNoWinner, Tap{0});
        grad = call.scratch;
        mask = taps;
      }
      primitive.run({grad, mask, call.at(2) + first * problem.inputs()}, call.scratch + 2 * copy_floats);
    });
  };
}

/// False if the workspace, which oneDNN does not document, is not laid out as the mask is.
template <class Tap>
bool use_max_or_grad(Task& task, const Problem& problem, bool forward, int64_t threads) {
  const Layout mask = problem.y(problem.chunk, sizeof(Tap) == 1 ? DataType::u8 : DataType::s32);
  if (problem.forward(problem.chunk, dnnl::algorithm::pooling_max, true).workspace_desc() != mask) return false;
  (forward ? use_max<Tap> : use_max_grad<Tap>)(task, problem, threads);
  return true;
}

/// oneDNN's nearest average, and what turns it into the one that is asked for.
class Average {
 public:
  Average(const Problem& problem, ops::Divisor divisor) : channels_(problem.channels) {
    // oneDNN refuses some dilated windows if it has to count their taps.
    const bool dilated = std::ranges::max(problem.geometry.gaps) > 0;
    if (divisor == ops::Divisor{.count_include_pad = false} && !dilated) return;
    algorithm_ = dnnl::algorithm::pooling_avg_include_padding;
    for (int64_t output = 0; output < problem.window.output_positions(); ++output) {
      int64_t count = 1;
      for (const Reach& reach : reaches_of(problem.window, output)) {
        count *= divisor.count_include_pad ? reach.padded_count : reach.count;
      }
      factors_.push_back(static_cast<float>(problem.window.taps()) /
                         static_cast<float>(divisor.fixed != 0 ? divisor.fixed : count));
    }
    if (std::ranges::count(factors_, 1.0F) == std::ssize(factors_)) factors_.clear();
  }

  dnnl::algorithm algorithm() const { return algorithm_; }
  bool needs_scaling() const { return !factors_.empty(); }

  /// Scales outputs or their gradients, in place if asked.
  void scale(const float* from, float* to, int64_t samples) const {
    for (int64_t sample = 0; sample < samples; ++sample) {
      for (const float factor : factors_) {
        to = std::transform(from, from + channels_, to, [factor](float value) { return value * factor; });
        from += channels_;
      }
    }
  }

 private:
  int64_t channels_;
  dnnl::algorithm algorithm_ = dnnl::algorithm::pooling_avg_exclude_padding;
  /// One for each output position, or none.
  std::vector<float> factors_;
};

void use_average(Task& task, const Problem& problem, const Average& average, int64_t threads) {
  const BatchBuckets buckets(
      problem.chunk, [&](int64_t samples) { return problem.forward(samples, average.algorithm(), false); },
      {DNNL_ARG_SRC, DNNL_ARG_DST}, threads);
  task.scratch_floats = buckets.scratch_floats();
  task.run = [=](const Call& call) {
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t samples) {
      float* const y = call.at(1) + first * problem.outputs();
      primitive.run({call.at(0) + first * problem.inputs(), y}, call.scratch);
      average.scale(y, y, samples);
    });
  };
}

void use_average_grad(Task& task, const Problem& problem, const Average& average, int64_t threads) {
  const BatchBuckets buckets(
      problem.chunk, [&](int64_t samples) { return problem.backward(samples, average.algorithm()); },
      {DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC}, threads);
  const int64_t copy_floats = average.needs_scaling() ? floats_of(problem.y(problem.chunk)) : 0;
  task.scratch_floats = copy_floats + buckets.scratch_floats();
  task.run = [=](const Call& call) {
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t samples) {
      const float* const grad = call.at(0) + first * problem.outputs();
      average.scale(grad, call.scratch, samples);
      primitive.run({average.needs_scaling() ? call.scratch : grad, call.at(1) + first * problem.inputs()},
                    call.scratch + copy_floats);
    });
  };
}

}  // namespace

bool add_pooling(const Node& node, TaskList& list) {
  const op::Pooling* pooling = node.as<op::Pool>();
  const bool forward = pooling != nullptr;
  if (!forward) pooling = node.as<op::PoolGrad>();
  if (pooling == nullptr || (pooling->kind != op::PoolKind::Max && pooling->kind != op::PoolKind::Average))
    return false;
  const GraphValue& source = list.graph.input(node, 0);
  const auto geometry = geometry_of(pooling->window);
  if (!geometry || source.dtype != DType::Float32) return false;

  const int64_t channels = source.shape.channels();
  if (std::max(pooling->window.input_positions(), pooling->window.output_positions()) * channels >= kSampleLimit)
    return false;
  const int64_t wanted = kChunkFloats / (pooling->window.input_positions() * channels);
  const Problem problem{pooling->window, *geometry, channels, chunk_size(wanted, source.shape.batch(), list.threads)};
  Task task = list.per_sample(node, kProvider);
  if (pooling->kind == op::PoolKind::Average) {
    (forward ? use_average : use_average_grad)(task, problem, Average(problem, pooling->divisor), list.threads);
  } else {
    const auto use =
        op::mask_type(pooling->window) == DType::UInt8 ? use_max_or_grad<uint8_t> : use_max_or_grad<int32_t>;
    if (!use(task, problem, forward, list.threads)) return false;
  }
  list.add(std::move(task));
  return true;
}

}  // namespace tarn::cpu::onednn
