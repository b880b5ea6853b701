// Direct convolution of any geometry, as matrix products over a sample's patches, one for each group of channels.
//
// This is an implicit im2col: the product finds each value through two offset tables. Result channels lie across
// the lanes and source values are broadcast, so one input channel runs as well as sixty-four. Only where they are
// rounded to int16, or in a wide layer's weight gradient, is a block of patches copied out at a time.

#include <algorithm>
#include <utility>

#include "devices/cpu/kernels/patches.hpp"

namespace tarn::cpu {
namespace {

/// Where all the values of a patch lie.
OffsetTable patch_values(const PatchGroup& group, int64_t channels) { return nest(group.taps, multiples(channels, 1)); }

ConvPass direct_pass(const op::Convolution& conv, Direction direction, PassLoad load, simd::Isa isa) {
  const ChannelRoles roles(conv, direction);
  const Patches patches(conv, direction, roles.sources * conv.groups, isa);
  const int64_t columns = std::min(roles.results, load.channels);
  const int64_t mean_depth = roles.taps * roles.sources / std::ssize(patches.groups());
  const PanelFormat format{isa, element_for(isa, kPrepared, mean_depth, columns), simd::panel_width(isa, columns)};
  const int64_t width = format.width;
  const int64_t panels = ceil_div(roles.results, width);

  // With no more, the rows that share a panel stay in the second-level cache.
  const int64_t most_depth = format.element == simd::Element::Int16 ? 768 : 384;

  // A panel has the weights of each group of patches in turn.
  std::vector<RowFactor> factors;
  std::vector<int64_t> group_rows;
  std::vector<PanelBlock> blocks;
  OffsetTable tap_order;
  int64_t panel_rows = 0;
  int64_t rounded_floats = 0;
  for (const PatchGroup& group : patches.groups()) {
    const RowFactor& factor = factors.emplace_back(isa, format.element, patch_values(group, roles.sources), most_depth);
    const int64_t start = std::ssize(tap_order) * roles.sources;
    for (const RowFactor::Block& block : factor.blocks())
      blocks.push_back({{start + block.depth.first, start + block.depth.end}, panel_rows + block.first_word});
    group_rows.push_back(std::exchange(panel_rows, panel_rows + factor.words()));
    tap_order.insert(tap_order.end(), group.tap_numbers.begin(), group.tap_numbers.end());
    rounded_floats = std::max(rounded_floats, factor.scratch_floats());
  }
  const int64_t panel_floats = panel_rows * width;
  const bool streams = is_streamed(panel_rows * columns);

  ConvPass pass{panel_packing(conv, roles, tap_order, format, blocks, panel_rows),
                patches.scratch_floats() + rounded_floats, patches.grain_size(streams ? 96 : 48),
                conv.groups > 1 ? roles.results : width};
  pass.element = format.element;
  pass.run = [=](const ConvPass::Work& work) {
    patches.for_each_piece(work.region, work.source, work.scratch, [&](const Patches::Piece& piece) {
      for_each_run(work.channels, roles.results, [&](int64_t group, Range own) {
        const int64_t channel = group * roles.results + own.first;
        const float* const weights =
            work.packed + (group * panels + own.first / width) * panel_floats + group_rows[piece.group] * width;
        const RowFactor& factor = factors[piece.group];
        for_each_piece(std::ssize(piece.origins), RowFactor::kRows, simd::kTileRows, [&](Range some) {
          for (const RowFactor::Block& block : factor.blocks()) {
            factor.multiply(
                block.share_of({.a = piece.padded + group * roles.sources,
                                .a_rows = part_of(piece.origins, some),
                                .b = {weights + block.first_word * width, width, width, panel_floats, streams},
                                .c = work.result + piece.result_start + channel,
                                .c_rows = part_of(piece.targets, some),
                                .columns = own.size(),
                                .epilogue = work.epilogue_from(channel)}),
                block, work.scratch + patches.scratch_floats());
          }
        });
      });
    });
  };
  return pass;
}

/// A weight's gradient is a sum over the patches of x, or just as well over those of the output's gradient. The other
/// tensor's channels lie across the lanes, so the way that fills them better wins. On a tie, the second needs no
/// transposing at the end.
Direction patches_for_weight_grad(const op::Convolution& conv, int64_t outs, int64_t ins, simd::Isa isa) {
  const auto cost = [&](int64_t sources, int64_t results, int64_t positions, int64_t packed_positions) {
    return static_cast<double>(round_up(results, isa.lanes)) *
           (static_cast<double>(positions * sources) * static_cast<double>(conv.window.taps()) +
            3 * static_cast<double>(packed_positions));
  };
  const Window& window = conv.window;
  const int64_t strides = window.axes[0].stride * window.axes[1].stride * window.axes[2].stride;
  const double backward = cost(outs, ins, ceil_div(window.input_positions(), strides), window.input_positions());
  return backward <= 1.03 * cost(ins, outs, window.output_positions(), window.output_positions()) ? Direction::Backward
                                                                                                  : Direction::Forward;
}

/// The fewest positions that outweigh loading and storing the sums.
constexpr int64_t kWeightGradDepth = 96;

// The same product with the tables swapped: a row for each value of a patch, and the positions as the depth. The sums
// are [group][tap][source][result].
WeightGrad direct_weight_grad(const op::Convolution& conv, ChannelBlock block, simd::Isa isa) {
  const int64_t outs = block.outs / conv.groups;
  const int64_t ins = block.ins;
  const Direction direction = patches_for_weight_grad(conv, outs, ins, isa);
  const bool forward = direction == Direction::Forward;
  const int64_t sources = forward ? ins : outs;
  const int64_t results = forward ? outs : ins;
  const Patches patches(conv, direction, sources * conv.groups, isa);
  const int64_t taps = conv.window.taps();
  const int64_t pitch = round_up(results, isa.lanes);
  const int64_t group_floats = Shape{taps, sources, pitch}.elements();
  const int64_t rows = taps * sources / std::ssize(patches.groups());
  const PanelFormat format{isa, element_for(isa, rows, kWeightGradDepth, results), simd::panel_width(isa, results)};
  const ColumnFactor factor(format, sources, results);
  const int64_t panel_floats = format.floats(format.most_depth(), results);
  std::vector<OffsetTable> values;
  std::vector<OffsetTable> sum_rows;
  for (const PatchGroup& group : patches.groups()) {
    OffsetTable starts = group.tap_numbers;
    for (int32_t& start : starts) start *= static_cast<int32_t>(sources * pitch);
    sum_rows.push_back(nest(starts, multiples(sources, pitch)));
    values.push_back(patch_values(group, sources));
  }

  WeightGrad method{conv.groups * group_floats, patches.scratch_floats() + panel_floats + factor.scratch_floats(),
                    patches.grain_size(is_streamed(group_floats) ? 2 * kWeightGradDepth : kWeightGradDepth), direction};
  method.element = format.element;
  method.add_positions = [=](const Call& call, const Carry& carry) {
    float* const panels = call.scratch + patches.scratch_floats();
    patches.for_each_piece(call, call.at(forward ? 1 : 0), call.scratch, [&](const Patches::Piece& piece) {
      if (values[piece.group].empty()) return;
      const float* const other = call.at(forward ? 0 : 1) + piece.result_start;
      for_each_piece({0, std::ssize(piece.origins)}, format.most_depth(), [&](Range some) {
        for (int64_t group = 0; group < conv.groups; ++group) {
          factor.multiply({.a = piece.padded + group * sources,
                           .a_rows = values[piece.group],
                           .a_columns = part_of(piece.origins, some),
                           .b = format.pack(other + group * results, part_of(piece.targets, some), results, panels),
                           .c = call.at(2) + group * group_floats,
                           .c_rows = sum_rows[piece.group],
                           .columns = pitch,
                           .accumulate = true},
                          panels + panel_floats);
        }
        carry.count(some.size());
      });
    });
  };
  method.finish = [=](const float* sums, Range all_outs, simd::Target weights) {
    const int64_t length = taps * weights.stride;
    for_each_run(all_outs, outs, [&](int64_t group, Range own) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const float* const from = sums + group * group_floats + tap * sources * pitch;
        const simd::Target to{weights.values + tap * weights.stride, length, weights.accumulate};
        forward ? simd::transpose(isa, {from + own.first, ins, own.size(), pitch}, to)
                : simd::copy_matrix(isa, {from + own.first * pitch, own.size(), ins, pitch}, to);
      }
      weights.values += own.size() * length;
    });
  };
  return method;
}

}  // namespace

const Method kDirect{"tarn direct", 1, 6, 2, direct_pass, direct_weight_grad};

}  // namespace tarn::cpu
