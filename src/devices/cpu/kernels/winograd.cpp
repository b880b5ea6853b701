// Winograd's convolution for 3x3 and 5x5 kernels at stride 1, in all three passes.
//
// A tile of 6x6 inputs and a 3x3 kernel are both evaluated at 36 points, where convolving is multiplying. That gives
// 4x4 outputs for 36 products in place of 144. A 5x5 kernel takes 8x8 inputs, and 64 products in place of 400.
// Summed over the source channels, the products at each point are one matrix product. Tiles go through in blocks that
// stay in cache: transform a block, multiply at each point, transform back. The layers of a volume's kernel count as
// further source channels.

#include <algorithm>

#include "devices/cpu/kernels/convolution.hpp"
#include "devices/cpu/kernels/tiling.hpp"

namespace tarn::cpu {
namespace {

/// So many tiles outweigh loading weights, or sums, from beyond the second-level cache.
constexpr int64_t kTilesPerLoad = 36;

/// An odd number of cache lines spreads the points over all sets.
int64_t point_stride_for(int64_t floats) { return round_up<int64_t>(floats, 32) + 16; }

/// The layout of a block of transformed tiles: `[point][tile][layer][channel]`.
struct SpectraLayout {
  SpectraLayout(const Tiling& tiling, int64_t tiles, int64_t layers, int64_t channels, simd::Isa isa)
      : layer_floats(round_up(channels, isa.lanes)),
        pitch(layers * layer_floats),
        point_stride(point_stride_for(tiles * pitch)),
        floats(tiling.points() * point_stride),
        rows(multiples(tiles, pitch)) {}

  simd::Spectra at(float* values, int64_t layer = 0) const {
    return {values + layer * layer_floats, point_stride, pitch};
  }

  int64_t layer_floats;
  int64_t pitch;
  int64_t point_stride;
  int64_t floats;
  OffsetTable rows;
};

/// As many as keep a block's spectra within the second-level cache, but no fewer than `least`.
int64_t tiles_per_block(const Tiling& tiling, int64_t channels, int64_t least) {
  constexpr int64_t kBlockFloats = 48 << 10;
  return std::clamp(kBlockFloats / (tiling.points() * channels) / 12 * 12, least, Tiling::kMostTiles);
}

/// Packs each panel's weights at their points, `[point][layer][source][width]`.
Packing point_packing(const ChannelRoles& roles, const Tiling& tiling, const OffsetTable& tap_order, int64_t width,
                      simd::Isa isa) {
  constexpr int64_t kSources = 16;
  const int64_t taps = roles.taps / tiling.layers();
  const int64_t chunks = ceil_div(roles.sources, kSources);
  const int64_t layers = ceil_div(roles.results, width) * tiling.layers();
  const int64_t point_stride = point_stride_for(tiling.layers() * roles.sources * width);
  Packing packing{layers * chunks, layers / tiling.layers() * tiling.points() * point_stride, taps * kSources * width};
  packing.run = [=](const float* weights, int64_t part, float* packed, float* scratch) {
    const int64_t panel = part / chunks / tiling.layers();
    const int64_t layer = part / chunks % tiling.layers();
    const Range sources = Part{part % chunks, chunks}.of(roles.sources, kSources);
    const int64_t floats = sources.size() * width;
    for (int64_t tap = 0; tap < taps; ++tap) {
      roles.pack_tap(isa, weights, tap_order[to_size(layer * taps + tap)], sources,
                     {panel * width, std::min((panel + 1) * width, roles.results)}, width, scratch + tap * floats);
    }
    packed += panel * tiling.points() * point_stride + (layer * roles.sources + sources.first) * width;
    simd::transform_kernels(isa, tiling.side(), {scratch, taps, floats, floats}, {packed, point_stride});
  };
  return packing;
}

/// A wide layer's weights are four times as large at their points, and few tiles use them. So they are transformed when
/// needed, for a chunk of the source channels at a time, and so is the source.
class WinogradSweep {
 public:
  WinogradSweep(const op::Convolution& conv, Direction direction, SweepLoad load, simd::Isa isa)
      : isa_(isa),
        roles_(conv, direction),
        tiling_(conv.window, direction),
        is_wide_(is_wide(load)),
        width_(simd::panel_width(isa, load.channels)),
        layers_(is_wide_ ? 1 : tiling_.layers()),
        chunk_(is_wide_ ? std::min<int64_t>(kChunk, roles_.sources) : roles_.sources),
        block_tiles_(is_wide_
                         ? kWideTiles
                         : tiles_per_block(tiling_, layers_ * chunk_ + width_, is_streamed() ? kTilesPerLoad : 12)),
        inputs_(tiling_, block_tiles_, layers_, chunk_, isa),
        products_(tiling_, block_tiles_, 1, width_, isa),
        depth_(nest(multiples(layers_, inputs_.layer_floats), multiples(chunk_, 1))),
        weight_stride_(point_stride_for(layers_ * chunk_ * width_)) {}

  Sweep describe(const op::Convolution& conv) const {
    OffsetTable tap_order = multiples(roles_.taps, 1);
    if (!roles_.is_forward) std::ranges::reverse(tap_order);
    return {is_wide_ ? panel_packing(conv, roles_, tap_order, width_, isa_)
                     : point_packing(roles_, tiling_, tap_order, width_, isa_),
            inputs_.floats + products_.floats + (is_wide_ ? tiling_.points() * weight_stride_ : 0),
            tiling_.appetite(is_wide_ || is_streamed() ? block_tiles_ * 2 / 3 : 12), width_, *this};
  }

  void operator()(const Sweep::Work& work) const {
    tiling_.for_each_block(work.region, block_tiles_, [&](Tiling::Tiles tiles) {
      for (int64_t first = work.channels.first; first < work.channels.end; first += width_) {
        const int64_t columns = std::min(width_, work.channels.end - first);
        is_wide_ ? multiply_by_chunk(work, tiles, first, columns) : multiply_at_once(work, tiles, first, columns);
        simd::transform_outputs(isa_, tiling_.side(), products_.at(work.scratch + inputs_.floats),
                                tiling_.results(tiles, roles_.results, columns), work.epilogue_from(first),
                                work.result + first);
      }
    });
  }

 private:
  /// The source channels and the tiles that a wide layer takes at once.
  static constexpr int64_t kChunk = 32;
  static constexpr int64_t kWideTiles = 48;

  int64_t point_floats() const { return tiling_.points() * tiling_.layers() * roles_.sources * roles_.results; }
  /// Whether the transformed weights outgrow the second-level cache.
  bool is_streamed() const { return point_floats() > (192 << 10); }
  /// If there are more weights at their points than inputs at theirs, several times.
  bool is_wide(SweepLoad load) const {
    return is_streamed() && roles_.results * 8 > load.cells && point_floats() > (1000 << 10);
  }

  void transform_sources(const Sweep::Work& work, Tiling::Tiles tiles, int64_t layer, Range channels) const {
    Tiling::Room room;
    simd::transform_inputs(isa_, tiling_.side(), work.source + channels.first,
                           tiling_.sources(tiles, layer, roles_.sources, channels.size(), room),
                           inputs_.at(work.scratch, layer % layers_));
  }

  void multiply(const Sweep::Work& work, Tiling::Tiles tiles, const float* weights, int64_t depth, int64_t columns,
                bool accumulate) const {
    simd::multiply(isa_, {work.scratch,
                          part_of(inputs_.rows, 0, std::ssize(tiles)),
                          part_of(depth_, 0, depth),
                          {weights, width_, width_, 0},
                          work.scratch + inputs_.floats,
                          products_.rows,
                          round_up(columns, isa_.lanes),
                          {},
                          accumulate,
                          {tiling_.points(), inputs_.point_stride, weight_stride_, products_.point_stride}});
  }

  void multiply_at_once(const Sweep::Work& work, Tiling::Tiles tiles, int64_t first, int64_t columns) const {
    for (int64_t layer = 0; layer < layers_ && first == work.channels.first; ++layer)
      transform_sources(work, tiles, layer, {0, roles_.sources});
    multiply(work, tiles, work.packed + first / width_ * tiling_.points() * weight_stride_, std::ssize(depth_), columns,
             false);
  }

  void multiply_by_chunk(const Sweep::Work& work, Tiling::Tiles tiles, int64_t first, int64_t columns) const {
    const int64_t taps = roles_.taps / tiling_.layers();
    const int64_t tap_floats = roles_.sources * width_;
    float* const weights = work.scratch + inputs_.floats + products_.floats;
    for (int64_t layer = 0; layer < tiling_.layers(); ++layer) {
      const float* const kernels = work.packed + (first / width_ * roles_.taps + layer * taps) * tap_floats;
      for (int64_t source = 0; source < roles_.sources; source += chunk_) {
        const int64_t depth = std::min(chunk_, roles_.sources - source);
        transform_sources(work, tiles, layer, {source, source + depth});
        simd::transform_kernels(isa_, tiling_.side(), {kernels + source * width_, taps, depth * width_, tap_floats},
                                {weights, weight_stride_});
        multiply(work, tiles, weights, depth, columns, layer + source > 0);
      }
    }
  }

  simd::Isa isa_;
  ChannelRoles roles_;
  Tiling tiling_;
  bool is_wide_;
  /// Of a panel of result channels.
  int64_t width_;
  /// The layers and source channels in one product.
  int64_t layers_;
  int64_t chunk_;
  int64_t block_tiles_;
  SpectraLayout inputs_;
  SpectraLayout products_;
  OffsetTable depth_;
  /// The floats between the weights of two points.
  int64_t weight_stride_;
};

Sweep winograd_sweep(const op::Convolution& conv, Direction direction, SweepLoad load, simd::Isa isa) {
  return WinogradSweep(conv, direction, load, isa).describe(conv);
}

// The sums stay at the points, as [point][out][layer][in], until all tiles are in.
WeightGrad winograd_weight_grad(const op::Convolution& conv, ChannelBlock block, simd::Isa isa) {
  const Tiling tiling(conv.window, Direction::Forward);
  // The tiles are the depth here, which has to outweigh loading and storing the sums.
  const int64_t block_tiles = tiles_per_block(tiling, tiling.layers() * block.ins + block.outs, kTilesPerLoad);
  const SpectraLayout inputs(tiling, block_tiles, tiling.layers(), block.ins, isa);
  const SpectraLayout grads(tiling, block_tiles, 1, block.outs, isa);
  const SpectraLayout sums(tiling, block.outs, tiling.layers(), block.ins, isa);
  const int64_t width = simd::panel_width(isa, sums.pitch);

  WeightGrad method{sums.floats, inputs.floats + grads.floats, tiling.appetite(kTilesPerLoad * 2 / 3),
                    Direction::Forward};
  method.add_cells = [=, outs = multiples(block.outs, 1)](const Call& call, const Carry& carry) {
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
      simd::multiply(isa, {grad_values,
                           outs,
                           part_of(grads.rows, 0, std::ssize(tiles)),
                           {call.scratch, width, inputs.pitch, width},
                           call.at(2),
                           sums.rows,
                           sums.pitch,
                           {},
                           true,
                           {tiling.points(), grads.point_stride, inputs.point_stride, sums.point_stride}});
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

const Method kWinograd{"tarn winograd", simd::kTileOutputs, 6, 4, winograd_sweep, winograd_weight_grad};

bool suits_winograd(const op::Convolution& conv, std::optional<Direction> direction, simd::Isa isa) {
  const auto& [depth, height, width] = conv.window.axes;
  const auto is_dense = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (conv.groups != 1 || (width.kernel != 3 && width.kernel != 5) || height.kernel != width.kernel ||
      !std::ranges::all_of(conv.window.axes, is_dense))
    return false;
  // In multiply-adds of vectors. Transforming one at one point, with its loads and stores, costs as much as four.
  const auto vectors = [&](int64_t channels) { return ceil_div(channels, isa.lanes); };
  const int64_t forward = conv.in_channels * vectors(conv.out_channels);
  const int64_t backward = conv.out_channels * vectors(conv.in_channels);
  const int64_t products = direction == Direction::Forward ? forward : backward;
  const int64_t direct = direction ? products : std::min(forward, backward);
  const int64_t per_point =
      depth.kernel * products + 4 * (depth.kernel * vectors(conv.in_channels) + vectors(conv.out_channels));
  const int64_t points = Tiling(conv.window, Direction::Forward).points();
  // The points need more digits than bfloat16 has, which halves the time of the direct products.
  return (isa.pairs ? 10 : 5) * kWinograd.tiles(conv.window, Direction::Forward) * points * per_point <
         4 * conv.window.output_cells() * conv.window.taps() * direct;
}

}  // namespace tarn::cpu
