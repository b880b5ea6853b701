#pragma once

#include "devices/cpu/kernels/canvas.hpp"
#include "devices/cpu/task.hpp"

/// The methods of convolution. Each turns a geometry into plain functions, which convolution.cpp makes tasks of.
namespace tarn::cpu {

enum class Direction : uint8_t {
  /// From the input to the output.
  Forward,
  /// From the output's gradient to the input's.
  Backward,
};

/// Weights in the order that a kernel reads them, made once per step in equal parts.
struct Packing {
  int64_t parts = 1;
  int64_t part_floats = 0;
  int64_t scratch_floats = 0;
  std::function<void(const float* weights, int64_t part, float* packed, float* scratch)> run{};
};

/// Adds the task that packs a node's second input, and returns the buffer that it fills.
BufferId add_packing(const Node& node, TaskList& list, const Packing& packing, const std::string& provider);

struct Samples {
  const float* source;
  float* result;
  int64_t count;
  Part part{};
};

/// A convolution in either direction.
struct Sweep {
  std::string provider;
  Packing packing{};
  int64_t scratch_floats = 0;
  int64_t wanted_samples = 1;

  std::function<void(const Samples& samples, const float* packed, simd::Epilogue epilogue, float* scratch)> run{};
};

/// Keeps a thread's sums of a weight gradient from taking too many terms, by moving them on to a second set.
struct Carry {
  static constexpr int64_t kCells = 1 << 13;

  /// Notes that the sums took the terms of that many cells.
  void count(int64_t cells) const;

  /// The sums, then the second set, then the count. Null if there are few cells in all.
  float* sums = nullptr;
  int64_t floats = 0;
};

/// A weight gradient. Each thread adds its samples into sums of the method's own layout.
struct WeightGrad {
  std::string provider;
  int64_t sum_floats = 0;
  int64_t scratch_floats = 0;
  int64_t wanted_samples = 1;
  /// Reads the call's operands: the gradient, x, the sums, and any further input of the node.
  std::function<void(const Call& call, const Carry& carry)> add_samples{};
  /// Adds one thread's sums for an output channel to that channel's weights, `[tap][in]`.
  std::function<void(const float* sums, int64_t channel, float* weights)> add_channel{};
  /// Whether `add_samples` can do a part of a sample.
  bool heeds_part = true;
};

void add_weight_grad(const Node& node, TaskList& list, const WeightGrad& method);

bool is_dense_or_depthwise(const op::Convolution& conv);

/// The best method for a convolution with one group.
Sweep dense_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa);

Sweep direct_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa);
WeightGrad direct_weight_grad(const op::Convolution& conv, simd::Isa isa);

Sweep depthwise_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa);
WeightGrad depthwise_weight_grad(const op::Convolution& conv, simd::Isa isa);

/// Whether Winograd's method applies, and saves more than its transforms cost.
bool suits_winograd(const op::Convolution& conv);
Sweep winograd_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa);
WeightGrad winograd_weight_grad(const op::Convolution& conv, simd::Isa isa);

/// How a direction sees the weights, `[out][tap][in]`: as joining source channels to result channels.
struct ChannelRoles {
  ChannelRoles(const op::Convolution& conv, Direction direction);

  /// Writes `[source][width]`: one tap's weights for `width` result channels from `first` on, with zeros past the last.
  void pack_tap(const float* weights, int64_t tap, int64_t first, int64_t width, float* packed) const;

  int64_t sources;
  int64_t results;
  int64_t source_stride;
  int64_t result_stride;
  int64_t tap_stride;
};

}  // namespace tarn::cpu
