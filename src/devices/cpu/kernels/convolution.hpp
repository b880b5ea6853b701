#pragma once

#include "devices/cpu/kernels/factors.hpp"
#include "devices/cpu/task.hpp"

/// The methods of convolution. Each turns a geometry into plain functions, which convolution.cpp and weight_grad.cpp
/// make tasks of.
namespace tarn::cpu {

/// Weights in the order that a kernel reads them, made once per step in parts.
struct Packing {
  int64_t parts = 1;
  int64_t floats = 0;
  int64_t scratch_floats = 0;
  std::function<void(const float* weights, int64_t part, float* packed, float* scratch)> run{};
};

/// Adds the task that packs a node's second input, and returns the buffer that it fills.
BufferId add_packing(const Node& node, TaskList& list, const Packing& packing, const std::string& provider);

/// How a direction sees the weights, `[out][tap][in]`: as joining a group's source channels to its result channels.
struct ChannelRoles {
  ChannelRoles(const op::Convolution& conv, Direction direction);

  /// Writes `[source][width]`: one tap's weights between those channels, with zeros past the last result.
  void pack_tap(simd::Isa isa, const float* weights, int64_t tap, Range some_sources, Range some_results, int64_t width,
                float* packed) const;

  bool is_forward;
  int64_t sources;
  int64_t results;
  int64_t taps;
};

/// A stretch of `[tap][source]`, and the row of a panel at which it starts.
struct PanelBlock {
  Range depth;
  int64_t first_row;
};

/// Packs `[group][panel][block][tap][source][width]`, with the taps in that order, in panels of so many rows.
Packing panel_packing(const op::Convolution& conv, const ChannelRoles& roles, const OffsetTable& tap_order,
                      const PanelFormat& format, const std::vector<PanelBlock>& blocks, int64_t panel_rows);

/// What the busiest thread does of a pass.
struct PassLoad {
  int64_t positions;
  int64_t channels;
};

/// The forward pass of a convolution, or its input's gradient.
struct ConvPass {
  /// One call's operands. `region.part` selects a share of the region's positions.
  struct Work {
    Region region;
    Range channels;
    const float* source;
    float* result;
    const float* packed;
    simd::Epilogue epilogue;
    float* scratch;

    simd::Epilogue epilogue_from(int64_t channel) const {
      return {epilogue.bias != nullptr ? epilogue.bias + channel : nullptr, epilogue.ceiling};
    }
  };

  Packing packing{};
  int64_t scratch_floats = 0;
  GrainSize grain{1};
  /// The result channels can be split at multiples of this.
  int64_t channel_step = 1;
  std::function<void(const Work& work)> run{};
  simd::Element element = simd::Element::Float32;
};

/// Keeps a thread's sums of a weight gradient from taking too many terms, by moving them on to a second set.
struct Carry {
  static constexpr int64_t kPositions = 1 << 13;

  /// Notes that the sums took the terms of that many positions.
  void count(int64_t positions) const;

  /// The sums, then the second set, then the count. Null if there are few positions in all.
  float* sums = nullptr;
  int64_t floats = 0;
  simd::Isa isa{};
};

/// How many channels of the gradient, and of x in a group, a weight gradient takes at once. Each divides the whole
/// number.
struct ChannelBlock {
  int64_t outs;
  int64_t ins;
};

/// A weight gradient. Each thread adds its positions into sums of the method's own layout.
struct WeightGrad {
  int64_t sum_floats = 0;
  int64_t scratch_floats = 0;
  GrainSize grain{1};
  /// Forward if a call names rows of the gradient, Backward if rows of x, and none if it takes whole samples.
  std::optional<Direction> slides{};
  /// Reads the call's operands: the gradient and x from the block's first channels on, any further input of the node,
  /// and last the sums.
  std::function<void(const Call& call, const Carry& carry)> add_positions{};
  /// Turns one thread's sums for some of the block's outputs into their weights, whose stride is that of the taps.
  std::function<void(const float* sums, Range outs, const simd::Target& weights)> finish{};
  simd::Element element = simd::Element::Float32;
};

/// The `finish` for sums that are laid out like the weights, with `length` for each output.
decltype(WeightGrad::finish) plain_sums(simd::Isa isa, int64_t length);

/// One way to do all three passes, and what a plan needs to know of it to share them out.
struct Method {
  const char* provider;
  /// The side of a square tile of positions that are computed together.
  int64_t tile_side;
  /// Loading or transforming the weights takes as long as this many tiles.
  double weight_tiles;
  /// Loading or transforming a channel takes as long as its products with this many others.
  double channel_overhead;
  ConvPass (*pass)(const op::Convolution& conv, Direction direction, PassLoad load, simd::Isa isa);
  WeightGrad (*weight_grad)(const op::Convolution& conv, ChannelBlock block, simd::Isa isa);

  int64_t tiles(const Window& window, Direction direction) const;
};

extern const Method kDirect;
extern const Method kDepthwise;
extern const Method kWinograd;

/// Whether Winograd's method applies, and saves more than its transforms cost.
bool suits_winograd(const op::Convolution& conv, int64_t batch, std::optional<Direction> direction, simd::Isa isa);
/// The fastest method for a pass, which for the weight gradient has no direction.
const Method& method_for(const op::Convolution& conv, int64_t batch, std::optional<Direction> direction, simd::Isa isa);

/// Adds the tasks of a weight gradient for which each thread keeps all the sums.
void add_weight_grad(const Node& node, TaskList& list, const WeightGrad& method, const std::string& provider,
                     const Window& window);

}  // namespace tarn::cpu
