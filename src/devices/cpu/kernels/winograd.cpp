// Winograd's convolution for 3x3 and 5x5 kernels at stride 1, in all three passes.
//
// A tile of 6x6 inputs and a 3x3 kernel are both evaluated at 36 points, where convolving is multiplying. That gives
// 4x4 outputs for 36 products in place of 144. A 5x5 kernel takes 8x8 inputs, and 64 products in place of 400.
// Summed over the source channels, the products at each point are one matrix product. Tiles go through in blocks that
// stay in cache: transform a block, multiply at each point, transform back. The layers of a volume's kernel count as
// further source channels. In int16, each point's factors are rounded after the transforms, with scales of their own.

#include <algorithm>

#include "devices/cpu/kernels/convolution.hpp"
#include "devices/cpu/kernels/spectra.hpp"

namespace tarn::cpu {
namespace {

using simd::Element;

/// So many tiles outweigh loading weights, or sums, from beyond the second-level cache.
constexpr int64_t kTilesPerLoad = 36;

/// As many as keep a block's spectra within the second-level cache, but no fewer than `least`.
int64_t tiles_per_block(const Tiling& tiling, int64_t channels, int64_t least) {
  constexpr int64_t kBlockFloats = 48 << 10;
  return std::clamp(kBlockFloats / (tiling.points() * channels) / 12 * 12, least, Tiling::kMostTiles);
}

/// The transforms of a 5x5 kernel would magnify the rounding of int16 to 2e-3.
Element element_at_points(const Tiling& tiling, simd::Isa isa, int64_t rows, int64_t depth, int64_t columns) {
  return tiling.side() == 6 ? element_for(isa, rows, depth, columns) : Element::Float32;
}

/// Packs each panel's weights at their points, `[point][layer][source][width]`.
Packing point_packing(const ChannelRoles& roles, const Tiling& tiling, const OffsetTable& tap_order,
                      const PanelFormat& format, int64_t point_stride) {
  constexpr int64_t kSources = 16;
  const int64_t width = format.width;
  const int64_t taps = roles.taps / tiling.layers();
  const int64_t depth = tiling.layers() * roles.sources;
  const int64_t panels = ceil_div(roles.results, width);
  // Rounding needs a panel's whole depth.
  const bool rounds = format.element == Element::Int16;
  const int64_t chunks = rounds ? 1 : ceil_div(depth, kSources);
  const int64_t float_stride = rounds ? point_stride_for(depth * width) : point_stride;
  Packing packing{panels * chunks, panels * tiling.points() * point_stride,
                  taps * kSources * width + (rounds ? tiling.points() * float_stride : 0)};
  packing.run = [=](const float* weights, int64_t part, float* packed, float* scratch) {
    const Range results = Part{part / chunks, panels}.of(roles.results, width);
    packed += part / chunks * tiling.points() * point_stride;
    float* const points = rounds ? scratch + taps * kSources * width : packed;
    for_each_run(Part{part % chunks, chunks}.of(depth, kSources), roles.sources, [&](int64_t layer, Range all) {
      for_each_piece(all, kSources, [&](Range sources) {
        const int64_t floats = sources.size() * width;
        for (int64_t tap = 0; tap < taps; ++tap) {
          roles.pack_tap(format.isa, weights, tap_order[to_size(layer * taps + tap)], sources, results, width,
                         scratch + tap * floats);
        }
        simd::transform_kernels(format.isa, tiling.side(), {scratch, taps, floats, floats},
                                {points + (layer * roles.sources + sources.first) * width, float_stride});
      });
    });
    for (int64_t point = 0; rounds && point < tiling.points(); ++point) {
      simd::round_columns(format.isa, format.side, {points + point * float_stride, depth, width, width},
                          {packed + point * point_stride, width});
    }
  };
  return packing;
}

/// A wide layer's weights are four times as large at their points, and few tiles use them. So they are transformed when
/// needed, for a chunk of the source channels at a time.
class WinogradPass {
 public:
  WinogradPass(const op::Convolution& conv, Direction direction, PassLoad load, simd::Isa isa)
      : roles_(conv, direction),
        tiling_(conv.window, direction),
        is_wide_(is_wide(load, isa)),
        format_{isa, choose_element(load, isa), simd::panel_width(isa, load.channels)},
        layers_(is_wide_ ? 1 : tiling_.layers()),
        chunk_(is_wide_ ? std::min(kChunk, roles_.sources) : roles_.sources),
        chunks_(tiling_.layers() / layers_ * ceil_div(roles_.sources, chunk_)),
        block_tiles_(is_wide_
                         ? wide_tiles(load)
                         : tiles_per_block(tiling_, words(chunk_) + format_.width, streams() ? 2 * kTilesPerLoad : 12)),
        inputs_(tiling_, block_tiles_, layers_, chunk_, format_.element, isa),
        products_(tiling_, block_tiles_, 1, format_.width, isa),
        weight_stride_(point_stride_for(is_wide_ ? format_.panel_floats(chunk_) : words(chunk_) * format_.width)) {}

  ConvPass describe(const op::Convolution& conv) const {
    OffsetTable tap_order = multiples(roles_.taps, 1);
    if (!roles_.is_forward) std::ranges::reverse(tap_order);
    std::vector<PanelBlock> taps;
    for (int64_t first = 0; first < roles_.taps * roles_.sources; first += roles_.sources)
      taps.push_back({{first, first + roles_.sources}, first});
    return {is_wide_ ? panel_packing(conv, roles_, tap_order, {format_.isa, Element::Float32, format_.width}, taps,
                                     roles_.taps * roles_.sources)
                     : point_packing(roles_, tiling_, tap_order, format_, weight_stride_),
            input_floats() + products_.floats +
                std::max(inputs_.scratch_floats(), is_wide_ ? tiling_.points() * weight_stride_ : 0),
            tiling_.grain_size(is_wide_ || streams() ? block_tiles_ * 2 / 3 : 12),
            format_.width,
            *this,
            format_.element};
  }

  void operator()(const ConvPass::Work& work) const {
    float* const products = work.scratch + input_floats();
    float* const scratch = products + products_.floats;
    tiling_.for_each_block(work.region, block_tiles_, [&](Tiling::Tiles tiles) {
      for_each_chunk([&](int64_t layer, Range sources, int64_t inputs) {
        inputs_.transform(work.source, roles_.sources, sources, tiles, layer, work.scratch + inputs, scratch);
      });
      for (int64_t first = work.channels.first; first < work.channels.end; first += format_.width) {
        const int64_t columns = std::min(format_.width, work.channels.end - first);
        for_each_chunk([&](int64_t layer, Range sources, int64_t inputs) {
          simd::multiply(format_.isa,
                         {work.scratch + inputs,
                          part_of(inputs_.layout().rows, {0, std::ssize(tiles)}),
                          inputs_.depth(words(sources.size())),
                          weights_for(work.packed, first / format_.width, layer, sources, scratch),
                          products,
                          products_.rows,
                          round_up(columns, format_.isa.lanes),
                          {},
                          inputs > 0,
                          {tiling_.points(), inputs_.layout().point_stride, weight_stride_, products_.point_stride},
                          format_.element});
        });
        simd::transform_outputs(format_.isa, tiling_.side(), products_.at(products),
                                tiling_.results(tiles, roles_.results, columns), work.epilogue_from(first),
                                work.result + first);
      }
    });
  }

 private:
  /// The source channels and the tiles that a wide layer takes at once.
  static constexpr int64_t kChunk = 128;
  static constexpr int64_t kWideTiles = 48;
  static constexpr int64_t kMostRoundedDepth = 512;

  static int64_t wide_tiles(PassLoad load) {
    return std::min(
        round_up<int64_t>(ceil_div<int64_t>(load.positions, int64_t{simd::kTileOutputs} * simd::kTileOutputs), 4),
        kWideTiles);
  }
  bool rounds() const { return format_.element == Element::Int16; }
  int64_t words(int64_t sources) const { return simd::words_for(format_.element, layers_ * sources); }
  int64_t input_floats() const { return chunks_ * inputs_.layout().floats; }
  int64_t point_floats() const { return tiling_.points() * tiling_.layers() * roles_.sources * roles_.results; }
  /// Whether the transformed weights outgrow the second-level cache.
  bool streams() const { return point_floats() > (rounds() ? 384 << 10 : 192 << 10); }
  /// If there are more weights at their points than inputs at theirs, several times. Or if one scale for the whole
  /// depth would leave int16 too few digits.
  bool is_wide(PassLoad load, simd::Isa isa) const {
    const int64_t depth = tiling_.layers() * roles_.sources;
    return (roles_.results * 8 > load.positions && point_floats() > (1000 << 10)) ||
           (depth > kMostRoundedDepth &&
            element_at_points(tiling_, isa, kPrepared, depth, load.channels) == Element::Int16);
  }

  Element choose_element(PassLoad load, simd::Isa isa) const {
    return is_wide_ ? element_at_points(tiling_, isa, wide_tiles(load), std::min(kChunk, roles_.sources), load.channels)
                    : element_at_points(tiling_, isa, kPrepared, tiling_.layers() * roles_.sources, load.channels);
  }

  /// Calls `visit(first layer, source channels, where their spectra start)` for the depth of each product.
  void for_each_chunk(const auto& visit) const {
    int64_t inputs = 0;
    for (int64_t layer = 0; layer < tiling_.layers(); layer += layers_) {
      for (int64_t first = 0; first < roles_.sources; first += chunk_, inputs += inputs_.layout().floats)
        visit(layer, Range{first, std::min(first + chunk_, roles_.sources)}, inputs);
    }
  }

  simd::Panels weights_for(const float* packed, int64_t panel, int64_t layer, Range sources, float* scratch) const {
    const int64_t width = format_.width;
    if (!is_wide_) return {packed + panel * tiling_.points() * weight_stride_, width, width, 0, streams()};
    const int64_t taps = roles_.taps / tiling_.layers();
    const int64_t tap_floats = roles_.sources * width;
    packed += (panel * roles_.taps + layer * taps) * tap_floats + sources.first * width;
    simd::transform_kernels(format_.isa, tiling_.side(), {packed, taps, sources.size() * width, tap_floats},
                            {scratch, weight_stride_});
    for (int64_t point = 0; rounds() && point < tiling_.points(); ++point) {
      float* const weights = scratch + point * weight_stride_;
      simd::round_columns(format_.isa, format_.side, {weights, sources.size(), width, width}, {weights, width});
    }
    return {scratch, width, width, 0};
  }

  ChannelRoles roles_;
  Tiling tiling_;
  bool is_wide_;
  /// Of the weights at one point.
  PanelFormat format_;
  /// The layers and source channels in one product, and how many products that makes.
  int64_t layers_;
  int64_t chunk_;
  int64_t chunks_;
  int64_t block_tiles_;
  SourceSpectra inputs_;
  SpectraLayout products_;
  /// The floats between the weights of two points.
  int64_t weight_stride_;
};

ConvPass winograd_pass(const op::Convolution& conv, Direction direction, PassLoad load, simd::Isa isa) {
  return WinogradPass(conv, direction, load, isa).describe(conv);
}

// The sums stay at the points, as [point][out][layer][in], until all tiles are in.
WeightGrad winograd_weight_grad(const op::Convolution& conv, ChannelBlock block, simd::Isa isa) {
  const Tiling tiling(conv.window, Direction::Forward);
  // The tiles are the depth here, which has to outweigh loading and storing the sums.
  const Element element = element_at_points(tiling, isa, block.outs, 2 * kTilesPerLoad, tiling.layers() * block.ins);
  const int64_t least_tiles = element == Element::Int16 ? 2 * kTilesPerLoad : kTilesPerLoad;
  const int64_t block_tiles = tiles_per_block(tiling, tiling.layers() * block.ins + block.outs, least_tiles);
  const SpectraLayout inputs(tiling, block_tiles, tiling.layers(), block.ins, isa);
  const SpectraLayout grads(tiling, block_tiles, 1, block.outs, isa);
  const SpectraLayout sums(tiling, block.outs, tiling.layers(), block.ins, isa);
  const int64_t width = simd::panel_width(isa, sums.pitch);

  WeightGrad method{sums.floats, inputs.floats + grads.floats, tiling.grain_size(least_tiles * 2 / 3),
                    Direction::Forward};
  method.element = element;
  method.add_positions = [=, outs = multiples(block.outs, 1)](const Call& call, const Carry& carry) {
    float* const grad_values = call.scratch + inputs.floats;
    tiling.for_each_block(call, block_tiles, [&](Tiling::Tiles tiles) {
      Tiling::Room room;
      for (int64_t layer = 0; layer < tiling.layers(); ++layer) {
        simd::transform_inputs(isa, tiling.side(), call.at(1),
                               tiling.sources(tiles, layer, conv.in_channels, block.ins, room),
                               inputs.at(call.scratch, layer));
      }
      simd::transform_grads(isa, tiling.side(), call.at(0), tiling.results(tiles, conv.out_channels, block.outs),
                            grads.at(grad_values));
      for (int64_t point = 0; point < tiling.points(); ++point) {
        float* const left = grad_values + point * grads.point_stride;
        float* const right = call.scratch + point * inputs.point_stride;
        if (element == Element::Int16) {
          simd::round_columns(isa, simd::Side::Left, {left, std::ssize(tiles), grads.pitch, grads.pitch},
                              {left, grads.pitch});
          simd::round_columns(isa, simd::Side::Right, {right, std::ssize(tiles), inputs.pitch, inputs.pitch},
                              {right, inputs.pitch});
        }
        simd::multiply(isa, {.a = left,
                             .a_rows = outs,
                             .a_columns = part_of(grads.rows, {0, simd::words_for(element, std::ssize(tiles))}),
                             .b = {right, width, inputs.pitch, width},
                             .c = call.at(2) + point * sums.point_stride,
                             .c_rows = sums.rows,
                             .columns = sums.pitch,
                             .accumulate = true,
                             .element = element});
      }
      carry.count(std::ssize(tiles) * simd::kTileOutputs * simd::kTileOutputs);
    });
  };
  method.finish = [=, taps = conv.window.taps() / tiling.layers()](const float* values, Range outs,
                                                                   simd::Target weights) {
    for (int64_t row = outs.first * tiling.layers(); row < outs.end * tiling.layers(); ++row) {
      simd::transform_kernel_grads(isa, tiling.side(),
                                   {values + row * sums.layer_floats, tiling.points(), block.ins, sums.point_stride},
                                   weights);
      weights.values += taps * weights.stride;
    }
  };
  return method;
}

}  // namespace

const Method kWinograd{"tarn winograd", simd::kTileOutputs, 6, 4, winograd_pass, winograd_weight_grad};

bool suits_winograd(const op::Convolution& conv, int64_t batch, std::optional<Direction> direction, simd::Isa isa) {
  const auto& [depth, height, width] = conv.window.axes;
  const auto is_dense = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (conv.groups != 1 || (width.kernel != 3 && width.kernel != 5) || height.kernel != width.kernel ||
      !std::ranges::all_of(conv.window.axes, is_dense))
    return false;
  // In multiply-adds of vectors. Transforming one at one point, with its loads and stores, costs as much as six.
  const auto vectors = [&](int64_t channels) { return ceil_div(channels, isa.lanes); };
  const int64_t forward = conv.in_channels * vectors(conv.out_channels);
  const int64_t backward = conv.out_channels * vectors(conv.in_channels);
  const int64_t products = direction == Direction::Forward ? forward : backward;
  const int64_t direct = direction ? products : std::min(forward, backward);
  const int64_t per_point =
      depth.kernel * products + 6 * (depth.kernel * vectors(conv.in_channels) + vectors(conv.out_channels));
  const int64_t points = Tiling(conv.window, Direction::Forward).points();
  // The weights' transform is as much work as four tiles, which counts where a batch has few.
  const int64_t tiles = batch * kWinograd.tiles(conv.window, Direction::Forward);
  return 5 * points * (tiles * per_point + 4 * depth.kernel * products) <
         4 * batch * conv.window.output_positions() * conv.window.taps() * direct;
}

}  // namespace tarn::cpu
