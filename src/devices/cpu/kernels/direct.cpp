// Direct convolution of any geometry, as matrix products over a sample's patches, one for each group of channels.
//
// The patches are never copied out: the product finds each value through two offset tables. Result channels lie across
// the lanes and source values are broadcast, so one input channel runs as well as sixty-four. Only in bfloat16
// are a few patches at a time copied, since they have to be rounded.

#include <algorithm>

#include "devices/cpu/kernels/patches.hpp"
#include "devices/cpu/simd/pairs.hpp"

namespace tarn::cpu {
namespace {

/// For each group of patches, where all the values of one lie.
std::vector<OffsetTable> patch_values(const Patches& patches, int64_t channels) {
  std::vector<OffsetTable> tables;
  for (const PatchGroup& group : patches.groups()) tables.push_back(nest(group.taps, multiples(channels, 1)));
  return tables;
}

/// Does a product with paired weights, and rounds its patches on the way.
class PairedPatches {
 public:
  explicit PairedPatches(const ChannelRoles& roles)
      : channels_(roles.sources),
        depth_(multiples(roles.taps * simd::pairs_in(channels_), 1)),
        rows_(multiples(kCells, std::ssize(depth_))) {}

  int64_t scratch_floats() const { return whole_lines(kCells * std::ssize(depth_) + 16); }

  void multiply(simd::Isa isa, const simd::Product& whole, simd::Offsets taps, float* scratch) const {
    simd::Product some = whole;
    some.a = scratch;
    some.a_columns = part_of(depth_, 0, std::ssize(taps) * simd::pairs_in(channels_));
    some.paired = true;
    for (size_t first = 0; first < whole.a_rows.size(); first += kCells) {
      const size_t cells = std::min<size_t>(kCells, whole.a_rows.size() - first);
      simd::pair_runs(whole.a, whole.a_rows.subspan(first, cells), taps, channels_, std::ssize(depth_), scratch);
      some.a_rows = simd::Offsets(rows_).first(cells);
      some.c_rows = whole.c_rows.subspan(first, cells);
      simd::multiply(isa, some);
    }
  }

 private:
  static constexpr int64_t kCells = 48;

  int64_t channels_;
  OffsetTable depth_;
  OffsetTable rows_;
};

template <bool Paired>
Sweep direct_sweep(const op::Convolution& conv, Direction direction, SweepLoad load, simd::Isa isa) {
  const ChannelRoles roles(conv, direction);
  const Patches patches(conv, direction, roles.sources * conv.groups, isa);
  const int64_t width = simd::panel_width(isa, std::min(roles.results, load.channels));
  const int64_t panels = ceil_div(roles.results, width);
  const int64_t tap_floats = (Paired ? simd::pairs_in(roles.sources) : roles.sources) * width;
  const PairedPatches pairs(roles);
  OffsetTable tap_order;
  std::vector<int64_t> group_starts;
  for (const PatchGroup& group : patches.groups()) {
    group_starts.push_back(std::ssize(tap_order) * tap_floats);
    tap_order.insert(tap_order.end(), group.tap_numbers.begin(), group.tap_numbers.end());
  }
  const int64_t panel_floats = roles.taps * tap_floats;

  Sweep sweep{panel_packing(conv, roles, tap_order, width, isa, Paired),
              patches.scratch_floats() + (Paired ? pairs.scratch_floats() : 0), patches.appetite(48),
              conv.groups > 1 ? roles.results : width};
  sweep.run = [=, values = patch_values(patches, roles.sources)](const Sweep::Work& work) {
    patches.for_each_piece(work.region, work.source, work.scratch, [&](const Patches::Piece& piece) {
      for_each_run(work.channels, roles.results, [&](int64_t group, Range own) {
        const int64_t channel = group * roles.results + own.first;
        const float* weights =
            work.packed + (group * panels + own.first / width) * panel_floats + group_starts[piece.group];
        const simd::Product product{piece.canvas + group * roles.sources,
                                    piece.origins,
                                    values[piece.group],
                                    {weights, width, width, panel_floats},
                                    work.result + piece.result_start + channel,
                                    piece.targets,
                                    own.size(),
                                    work.epilogue_from(channel)};
        Paired
            ? pairs.multiply(isa, product, patches.groups()[piece.group].taps, work.scratch + patches.scratch_floats())
            : simd::multiply(isa, product);
      });
    });
  };
  return sweep;
}

/// A weight's gradient is a sum over the patches of x, or just as well over those of the output's gradient. The other
/// tensor's channels lie across the lanes, so the way that fills them better wins. On a tie, the second needs no
/// transposing at the end.
Direction patches_for_weight_grad(const op::Convolution& conv, int64_t outs, int64_t ins, simd::Isa isa) {
  const auto cost = [&](int64_t sources, int64_t results, int64_t cells, int64_t packed_cells) {
    return static_cast<double>(round_up(results, isa.lanes)) *
           (static_cast<double>(cells * sources) * static_cast<double>(conv.window.taps()) +
            3 * static_cast<double>(packed_cells));
  };
  const Window& window = conv.window;
  const int64_t strides = window.axes[0].stride * window.axes[1].stride * window.axes[2].stride;
  const double backward = cost(outs, ins, ceil_div(window.input_cells(), strides), window.input_cells());
  return backward <= 1.03 * cost(ins, outs, window.output_cells(), window.output_cells()) ? Direction::Backward
                                                                                          : Direction::Forward;
}

// The same product with the tables swapped: a row for each value of a patch, and the cells as the depth. The sums are
// [group][tap][source][result].
template <bool Paired>
WeightGrad direct_weight_grad(const op::Convolution& conv, ChannelBlock block, simd::Isa isa) {
  const int64_t outs = block.outs / conv.groups;
  const int64_t ins = block.ins;
  const Direction direction = patches_for_weight_grad(conv, outs, ins, isa);
  const bool forward = direction == Direction::Forward;
  const int64_t sources = forward ? ins : outs;
  const int64_t results = forward ? outs : ins;
  const Patches patches(conv, direction, sources * conv.groups, isa);
  const int64_t taps = conv.window.taps();
  const int64_t width = simd::panel_width(isa, results);
  const int64_t pitch = round_up(results, isa.lanes);
  const int64_t group_floats = Shape{taps, sources, pitch}.elements();
  // A panel of that many rows stays in the first-level cache.
  const int64_t depth = std::max<int64_t>(4096 / width, 96);
  // Rounded patches are [tap][pair of cells][source], with an odd number of cache lines for each pair.
  const int64_t pair_floats = Paired ? round_up<int64_t>(sources + 16, 32) - 16 : 0;
  const OffsetTable paired_values = nest(multiples(taps, depth * pair_floats), multiples(sources, 1));
  const OffsetTable paired_cells = multiples(depth, pair_floats);
  std::vector<OffsetTable> sum_rows;
  for (OffsetTable rows; const PatchGroup& group : patches.groups()) {
    rows = group.tap_numbers;
    for (int32_t& row : rows) row *= static_cast<int32_t>(sources * pitch);
    sum_rows.push_back(nest(rows, multiples(sources, pitch)));
  }

  WeightGrad method{conv.groups * group_floats, patches.scratch_floats() + depth * (width + taps * pair_floats),
                    patches.appetite(96), direction};
  method.add_cells = [=, values = patch_values(patches, sources)](const Call& call, const Carry& carry) {
    float* const panel = call.scratch + patches.scratch_floats();
    float* const rounded = panel + depth * width;
    patches.for_each_piece(call, call.at(forward ? 1 : 0), call.scratch, [&](const Patches::Piece& piece) {
      if (values[piece.group].empty()) return;
      for_each_piece({0, std::ssize(piece.origins)}, Paired ? 2 * depth : depth, [&](Range cells) {
        const auto some = [&](simd::Offsets all) { return all.subspan(to_size(cells.first), to_size(cells.size())); };
        for (int64_t group = 0; group < conv.groups; ++group) {
          simd::Product product{piece.canvas + group * sources,
                                values[piece.group],
                                some(piece.origins),
                                {panel, width, width, 0},
                                nullptr,
                                sum_rows[piece.group],
                                0,
                                {},
                                true,
                                {},
                                Paired};
          if constexpr (Paired) {
            for (int64_t at = 0; const int64_t tap : patches.groups()[piece.group].taps)
              simd::pair_rows(product.a + tap, product.a_columns, sources, pair_floats,
                              rounded + at++ * depth * pair_floats);
            product.a = rounded;
            product.a_rows = part_of(paired_values, 0, std::ssize(product.a_rows));
            product.a_columns = part_of(paired_cells, 0, simd::pairs_in(cells.size()));
          }
          for (int64_t first = 0; first < results; first += width) {
            const int64_t columns = std::min(width, results - first);
            const float* const other = call.at(forward ? 0 : 1) + piece.result_start + group * results + first;
            if constexpr (Paired) {
              simd::pair_rows(other, some(piece.targets), columns, width, panel);
            } else {
              simd::pack_panels(isa, other, some(piece.targets), columns, width, panel);
            }
            product.c = call.at(2) + group * group_floats + first;
            product.columns = round_up(columns, isa.lanes);
            simd::multiply(isa, product);
          }
        }
        carry.count(cells.size());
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

const Method kDirect{"tarn direct", 1, 6, 2, direct_sweep<false>, direct_weight_grad<false>};
const Method kPaired{"tarn bfloat16", 1, 6, 6, direct_sweep<true>, direct_weight_grad<true>};

}  // namespace tarn::cpu
