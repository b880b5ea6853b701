// Depthwise convolution of any geometry, a result row at a time and with no padded copy. Weights are packed as
// [tap][channel], so that their channels lie across the lanes as the input's do.

#include "devices/cpu/simd/depthwise.hpp"

#include "devices/cpu/kernels/convolution.hpp"

namespace tarn::cpu {
namespace {

using simd::TapPlace;

/// Along one axis, the source position and the tap of each product of a result position. Sources may lie in padding.
std::vector<TapPlace> products_of(const WindowAxis& axis, Direction direction, int64_t position) {
  std::vector<TapPlace> products;
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t back = position + axis.before - tap * axis.dilation;
    if (direction == Direction::Forward) {
      products.push_back({axis.origin(position) + tap * axis.dilation, tap});
    } else if (back % axis.stride == 0) {
      products.insert(products.begin(), {back / axis.stride, tap});
    }
  }
  return products;
}

class DepthwiseRows {
 public:
  DepthwiseRows(const op::Convolution& conv, Direction direction, simd::Isa isa)
      : footprint_(conv.window, direction),
        is_signal_(conv.window.rank == 1),
        channels_(conv.groups),
        pitch_(round_up(channels_, isa.lanes)) {
    const bool forward = direction == Direction::Forward;
    const auto source = forward ? &WindowAxis::input : &WindowAxis::output;
    const auto result = forward ? &WindowAxis::output : &WindowAxis::input;
    const auto& [depth, height, width] = conv.window.axes;
    source_width_ = width.*source;
    width_ = width.*result;
    source_floats_ = depth.*source * height.*source * source_width_ * channels_;
    for (int64_t row = 0; row < depth.*result * height.*result; ++row) {
      std::vector<TapPlace>& lines = rows_.emplace_back();
      for (const auto [z, z_tap] : products_of(depth, direction, row / height.*result)) {
        for (const auto [y, y_tap] : products_of(height, direction, row % height.*result)) {
          if (z < 0 || z >= depth.*source || y < 0 || y >= height.*source) continue;
          lines.push_back({(z * height.*source + y) * source_width_ * channels_,
                           (z_tap * height.kernel + y_tap) * width.kernel * pitch_});
        }
      }
    }
    stride_ = forward ? width.stride : 1;
    period_ = forward ? 1 : width.stride;
    for (int64_t first = 0; first < std::min(period_, width_); ++first)
      phases_.push_back(phase_for(products_of(width, direction, first), width.dilation == 1 && stride_ <= 2));
  }

  /// The floats between the weights of two taps.
  int64_t pitch() const { return pitch_; }

  /// Calls `visit(row, where its position 0 is in the result)` for the rows of a region.
  void for_each(const Region& region, Range channels, const float* source, const auto& visit) const {
    const int64_t rows = std::ssize(rows_);
    const Range positions = region.part.of(region.items(rows * width_));
    // A signal has its bands along the width.
    const Range columns = is_signal_ && region.count == 1 ? footprint_.of(region.rows) : Range{0, source_width_};
    for_each_run(positions, width_, [&](int64_t row, Range own) {
      for (int64_t first = 0; const Phase& phase : phases_) {
        const Range of_phase{ceil_div(own.first + period_ - first, period_) - 1,
                             ceil_div(own.end + period_ - first, period_) - 1};
        for_each_piece(of_phase, Carry::kPositions, [&](Range some) {
          visit(simd::DepthwiseRow{source + row / rows * source_floats_ + channels.first, rows_[to_size(row % rows)],
                                   phase.runs, phase.run_length, stride_, phase.tap_step, columns, some, channels_,
                                   period_ * channels_, channels.size()},
                (row * width_ + first) * channels_ + channels.first);
        });
        ++first;
      }
    });
  }

 private:
  /// The positions of a row that meet the same taps. Backward, a row has one such set per remainder of the stride.
  struct Phase {
    std::vector<TapPlace> runs;
    int64_t run_length = 1;
    int64_t tap_step = 0;
  };

  Phase phase_for(const std::vector<TapPlace>& products, bool are_adjacent) const {
    Phase phase;
    for (const int64_t length : {2, 3, 5, 7}) {
      if (are_adjacent && std::ssize(products) % length == 0) phase.run_length = length;
    }
    if (products.size() > 1) phase.tap_step = (products[1].weights - products[0].weights) * pitch_;
    for (size_t i = 0; i < products.size(); i += to_size(phase.run_length))
      phase.runs.push_back({products[i].source, products[i].weights * pitch_});
    return phase;
  }

  Footprint footprint_;
  bool is_signal_;
  int64_t channels_;
  int64_t pitch_;
  int64_t source_width_;
  int64_t source_floats_;
  int64_t width_;
  int64_t stride_;
  int64_t period_;
  /// For each result row, the source rows that it reads.
  std::vector<std::vector<TapPlace>> rows_;
  std::vector<Phase> phases_;
};

ConvPass depthwise_pass(const op::Convolution& conv, Direction direction, PassLoad /*load*/, simd::Isa isa) {
  const DepthwiseRows rows(conv, direction, isa);
  const int64_t taps = conv.window.taps();
  constexpr int64_t kPackedChannels = 64;
  const int64_t parts = ceil_div(conv.groups, kPackedChannels);
  ConvPass pass{.packing = {parts, taps * rows.pitch()}, .channel_step = isa.lanes};
  pass.packing.run = [=, pitch = rows.pitch()](const float* weights, int64_t part, float* packed, float* /*scratch*/) {
    const Range own = Part{part, parts}.of(conv.groups, kPackedChannels);
    for (int64_t tap = 0; own.end == conv.groups && tap < taps; ++tap)
      std::fill(packed + tap * pitch + own.end, packed + (tap + 1) * pitch, 0.0F);
    simd::transpose(isa, {weights + own.first * taps, own.size(), taps, taps}, {packed + own.first, pitch});
  };
  pass.run = [=](const ConvPass::Work& work) {
    rows.for_each(work.region, work.channels, work.source, [&](const simd::DepthwiseRow& row, int64_t start) {
      simd::depthwise(isa, row, work.packed + work.channels.first, work.epilogue_from(work.channels.first),
                      work.result + start);
    });
  };
  return pass;
}

WeightGrad depthwise_weight_grad(const op::Convolution& conv, ChannelBlock block, simd::Isa isa) {
  const DepthwiseRows rows(conv, Direction::Forward, isa);
  const int64_t taps = conv.window.taps();
  WeightGrad method{.sum_floats = taps * rows.pitch(), .slides = Direction::Forward};
  method.add_positions = [=](const Call& call, const Carry& carry) {
    rows.for_each(call, {0, block.outs}, call.at(1), [&](const simd::DepthwiseRow& row, int64_t start) {
      simd::depthwise_weight_grad(isa, row, call.at(0) + start, call.at(2));
      carry.count(row.positions.size());
    });
  };
  method.finish = [=, pitch = rows.pitch()](const float* sums, Range outs, const simd::Target& weights) {
    simd::transpose(isa, {sums + outs.first, taps, outs.size(), pitch}, {weights.values, taps, weights.accumulate});
  };
  return method;
}

}  // namespace

const Method kDepthwise{"tarn depthwise", 1, 1, 0, depthwise_pass, depthwise_weight_grad};

}  // namespace tarn::cpu
