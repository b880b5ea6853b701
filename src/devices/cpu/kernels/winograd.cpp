// Winograd's convolution for 3x3 and 5x5 kernels at stride 1, in all three passes.
//
// A tile of 6x6 inputs and a 3x3 kernel are both evaluated at 36 points, where convolving is multiplying. That gives
// 4x4 outputs for 36 products in place of 144. A 5x5 kernel takes 8x8 inputs, and 64 products in place of 400.
// Summed over the source channels, the products at each point are one matrix product. Tiles go through in blocks that
// stay in cache: transform a block, multiply at each point, transform back.

#include "devices/cpu/simd/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/convolution.hpp"

namespace tarn::cpu {
namespace {

constexpr int64_t kTileOutputs = simd::kTileOutputs;

constexpr const char* kWinogradProvider = "tarn winograd";

int64_t tile_side(int64_t kernel) { return kTileOutputs + kernel - 1; }

/// `[point][tap]`: what each weight of the kernel contributes to each point of a tile.
std::vector<float> kernel_transform(int64_t kernel) {
  const int64_t side = tile_side(kernel);
  std::vector<double> points{0};
  for (int64_t i = 0; i < side - 2; ++i)
    points.push_back((i % 2 == 0 ? 1.0 : -1.0) * simd::winograd_point(side, i / 2));
  const auto along_axis = [&](int64_t point, int64_t tap) {
    if (point == side - 1) return tap == kernel - 1 ? 1.0 : 0.0;
    const double x = points[to_size(point)];
    double value = std::pow(x, tap);
    for (const double other : points) value /= other == x ? 1 : x - other;
    return value;
  };
  std::vector<float> matrix;
  for (int64_t point = 0; point < side * side; ++point) {
    for (int64_t tap = 0; tap < kernel * kernel; ++tap) {
      matrix.push_back(
          static_cast<float>(along_axis(point / side, tap / kernel) * along_axis(point % side, tap % kernel)));
    }
  }
  return matrix;
}

/// The input's gradient is a convolution too: of the output's gradient, with the kernel flipped.
Window window_for(const Window& forward, Direction direction) {
  Window window = forward;
  for (WindowAxis& axis : window.axes) {
    if (direction == Direction::Forward) break;
    std::swap(axis.input, axis.output);
    axis.before = axis.kernel - 1 - axis.before;
  }
  return window;
}

/// How the outputs of a window divide into tiles.
struct Tiling {
  explicit Tiling(const Window& window)
      : height(window.axes[1]),
        width(window.axes[2]),
        side(tile_side(width.kernel)),
        rows(ceil_div(height.output, kTileOutputs)),
        columns(ceil_div(width.output, kTileOutputs)) {}

  int64_t points() const { return side * side; }
  int64_t count() const { return rows * columns; }

  Canvas input_canvas(int64_t channels, int64_t pitch) const {
    return {{{{1, 0, 1},
              {height.input, height.before, rows * kTileOutputs + height.kernel - 1},
              {width.input, width.before, columns * kTileOutputs + width.kernel - 1}}},
            channels,
            pitch};
  }

  Canvas output_canvas(int64_t channels, int64_t pitch) const {
    return {{{{1, 0, 1}, {height.output, 0, rows * kTileOutputs}, {width.output, 0, columns * kTileOutputs}}},
            channels,
            pitch};
  }

  OffsetTable origins(const Canvas& canvas) const {
    return nest(multiples(rows, kTileOutputs * canvas.stride(1)), multiples(columns, kTileOutputs * canvas.stride(2)));
  }

  std::vector<simd::OutputTile> output_tiles(int64_t channels) const {
    std::vector<simd::OutputTile> tiles;
    for (int64_t y = 0; y < height.output; y += kTileOutputs) {
      for (int64_t x = 0; x < width.output; x += kTileOutputs) {
        tiles.push_back({static_cast<int32_t>((y * width.output + x) * channels),
                         static_cast<int16_t>(std::min(kTileOutputs, height.output - y)),
                         static_cast<int16_t>(std::min(kTileOutputs, width.output - x))});
      }
    }
    return tiles;
  }

  WindowAxis height;
  WindowAxis width;
  int64_t side;
  int64_t rows;
  int64_t columns;
};

/// The layout of a block of transformed tiles.
struct Block {
  Block(const Tiling& tiling, int64_t tiles, int64_t channels, simd::Isa isa)
      : points(tiling.points()),
        pitch(round_up(channels, isa.lanes)),
        point_stride(round_up<int64_t>(tiles * pitch, 32) + 16),  // an odd number of cache lines spreads over all sets
        rows(multiples(tiles, pitch)) {}

  int64_t floats() const { return points * point_stride; }
  simd::Spectra from_tile(float* values, int64_t tile) const { return {values + tile * pitch, point_stride, pitch}; }

  int64_t points;
  int64_t pitch;
  int64_t point_stride;
  OffsetTable rows;
};

/// As many as keep a block's two sides within the second-level cache, but no fewer than `least`.
int64_t tiles_per_block(const Tiling& tiling, const op::Convolution& conv, int64_t least) {
  constexpr int64_t kBlockFloats = 48 << 10;
  return std::max(kBlockFloats / (tiling.points() * (conv.in_channels + conv.out_channels)) / 6 * 6, least);
}

/// The tiles of one sample that fall into a block.
struct Piece {
  int64_t sample;
  int64_t first_tile;
  int64_t count;
  int64_t place_in_block;
};

/// Calls `visit` for the pieces of the `count` tiles from `first` on, counted through all samples.
void for_each_piece(int64_t first, int64_t count, int64_t tiles_per_sample, auto visit) {
  for (int64_t done = 0; done < count;) {
    const int64_t tile = (first + done) % tiles_per_sample;
    const Piece piece{(first + done) / tiles_per_sample, tile, std::min(count - done, tiles_per_sample - tile), done};
    visit(piece);
    done += piece.count;
  }
}

/// Calls `visit(first, count)` for even blocks of at most `most` tiles, in whole register tiles where they can be.
void for_each_block(int64_t all_tiles, Part part, int64_t most, auto visit) {
  const int64_t tiles = part.size(all_tiles);
  if (tiles == 0) return;
  const int64_t size = std::min(most, round_up<int64_t>(ceil_div(tiles, ceil_div(tiles, most)), 6));
  for (int64_t first = 0; first < tiles; first += size)
    visit(part.first(all_tiles) + first, std::min(size, tiles - first));
}

/// Reads tiles from the samples of a call, in order.
class TileReader {
 public:
  TileReader(const Canvas& canvas, const OffsetTable& origins, const float* samples, float* scratch)
      : canvas_(canvas), origins_(origins), samples_(samples), scratch_(scratch) {}

  simd::ImageTiles read(const Piece& piece) {
    if (piece.first_tile == 0 || image_ == nullptr)
      image_ = canvas_.view(samples_ + piece.sample * canvas_.sample_floats(), scratch_);
    return {image_, part_of(origins_, piece.first_tile, piece.count), canvas_.stride(1)};
  }

 private:
  const Canvas& canvas_;
  const OffsetTable& origins_;
  const float* samples_;
  float* scratch_;
  const float* image_ = nullptr;
};

/// Each panel is `[point][source][width]`.
Packing pack_points(const ChannelRoles& roles, int64_t kernel, Direction direction, int64_t width, simd::Isa isa) {
  const int64_t taps = kernel * kernel;
  const int64_t points = tile_side(kernel) * tile_side(kernel);
  const int64_t length = roles.sources * width;
  Packing packing{ceil_div(roles.results, width), points * length, taps * length};
  packing.run = [=, transform = kernel_transform(kernel), transform_rows = multiples(points, taps),
                 transform_columns = multiples(taps, 1), point_rows = multiples(points, length)](
                    const float* weights, int64_t panel, float* packed, float* scratch) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      roles.pack_tap(weights, direction == Direction::Forward ? tap : taps - 1 - tap, panel * width, width,
                     scratch + tap * length);
    }
    const int64_t step = simd::panel_width(isa, length);
    simd::multiply(isa, {transform.data(),
                         transform_rows,
                         transform_columns,
                         {scratch, step, length, step},
                         packed,
                         point_rows,
                         length});
  };
  return packing;
}

}  // namespace

bool suits_winograd(const op::Convolution& conv) {
  const auto& [depth, height, width] = conv.window.axes;
  const auto fits = [kernel = width.kernel](const WindowAxis& axis) {
    return (kernel == 3 || kernel == 5) && axis.kernel == kernel && axis.stride == 1 && axis.dilation == 1;
  };
  if (conv.window.rank != 2 || !fits(height) || !fits(width)) return false;
  // In multiply-adds. Transforming one channel at one point, with its loads and stores, costs as much as about ten.
  const Tiling tiling(conv.window);
  const int64_t pairs = conv.in_channels * conv.out_channels;
  const int64_t per_point =
      pairs + 10 * (round_up<int64_t>(conv.in_channels, 8) + round_up<int64_t>(conv.out_channels, 8));
  return pairs <= (1 << 20) &&
         5 * tiling.count() * tiling.points() * per_point < 4 * conv.window.output_cells() * conv.window.taps() * pairs;
}

Sweep winograd_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa) {
  const ChannelRoles roles(conv, direction);
  const Tiling tiling(window_for(conv.window, direction));
  const int64_t block_tiles = tiles_per_block(tiling, conv, 12);
  const Block inputs(tiling, block_tiles, roles.sources, isa);
  const Block products(tiling, block_tiles, roles.results, isa);
  const Canvas canvas = tiling.input_canvas(roles.sources, inputs.pitch);
  const int64_t width = simd::panel_width(isa, roles.results);
  const int64_t row_floats = tiling.width.output * roles.results;

  Sweep sweep{kWinogradProvider, pack_points(roles, tiling.width.kernel, direction, width, isa),
              inputs.floats() + products.floats() + canvas.scratch_floats(),
              std::max<int64_t>(block_tiles / tiling.count(), 1)};
  sweep.run = [=, origins = tiling.origins(canvas), output_tiles = tiling.output_tiles(roles.results),
               sources = multiples(roles.sources, 1)](const Samples& samples, const float* packed,
                                                      simd::Epilogue epilogue, float* scratch) {
    float* const product_values = scratch + inputs.floats();
    TileReader reader(canvas, origins, samples.source, product_values + products.floats());
    for_each_block(samples.count * tiling.count(), samples.part, block_tiles, [&](int64_t first, int64_t count) {
      for_each_piece(first, count, tiling.count(), [&](const Piece& piece) {
        simd::transform_inputs(isa, tiling.side, reader.read(piece), inputs.from_tile(scratch, piece.place_in_block));
      });
      for (int64_t point = 0; point < tiling.points(); ++point) {
        const simd::Panels weights{packed + point * roles.sources * width, width, width,
                                   tiling.points() * roles.sources * width};
        simd::multiply(isa, {scratch + point * inputs.point_stride, part_of(inputs.rows, 0, count), sources, weights,
                             product_values + point * products.point_stride, products.rows, products.pitch});
      }
      for_each_piece(first, count, tiling.count(), [&](const Piece& piece) {
        simd::transform_outputs(isa, tiling.side, products.from_tile(product_values, piece.place_in_block),
                                {samples.result + piece.sample * tiling.height.output * row_floats,
                                 {&output_tiles[to_size(piece.first_tile)], to_size(piece.count)},
                                 row_floats,
                                 roles.results,
                                 epilogue});
      });
    });
  };
  return sweep;
}

// The sums stay at the 36 points, as [point][out][in], until all samples are in.
WeightGrad winograd_weight_grad(const op::Convolution& conv, simd::Isa isa) {
  const Tiling tiling(conv.window);
  // The tiles are the depth here, which has to outweigh loading and storing the sums.
  const int64_t block_tiles = tiles_per_block(tiling, conv, 36);
  const Block inputs(tiling, block_tiles, conv.in_channels, isa);
  const Block grads(tiling, block_tiles, conv.out_channels, isa);
  const Block sums(tiling, conv.out_channels, conv.in_channels, isa);
  const Canvas input_canvas = tiling.input_canvas(conv.in_channels, inputs.pitch);
  const Canvas grad_canvas = tiling.output_canvas(conv.out_channels, grads.pitch);
  const int64_t width = simd::panel_width(isa, conv.in_channels);
  const int64_t taps = conv.window.taps();

  WeightGrad method{kWinogradProvider, sums.floats(),
                    inputs.floats() + grads.floats() + input_canvas.scratch_floats() + grad_canvas.scratch_floats(),
                    std::max<int64_t>(block_tiles / tiling.count(), 1)};
  method.add_samples = [=, input_origins = tiling.origins(input_canvas), grad_origins = tiling.origins(grad_canvas),
                        out_channels = multiples(conv.out_channels, 1)](const Call& call, const Carry& carry) {
    float* const grad_values = call.scratch + inputs.floats();
    float* const canvases = grad_values + grads.floats();
    TileReader grad_reader(grad_canvas, grad_origins, call.at(0), canvases);
    TileReader input_reader(input_canvas, input_origins, call.at(1), canvases + grad_canvas.scratch_floats());
    for_each_block(call.count * tiling.count(), call.part, block_tiles, [&](int64_t first, int64_t count) {
      for_each_piece(first, count, tiling.count(), [&](const Piece& piece) {
        simd::transform_inputs(isa, tiling.side, input_reader.read(piece),
                               inputs.from_tile(call.scratch, piece.place_in_block));
        simd::transform_grads(isa, tiling.side, grad_reader.read(piece),
                              grads.from_tile(grad_values, piece.place_in_block));
      });
      for (int64_t point = 0; point < tiling.points(); ++point) {
        simd::multiply(isa, {grad_values + point * grads.point_stride,
                             out_channels,
                             part_of(grads.rows, 0, count),
                             {call.scratch + point * inputs.point_stride, width, inputs.pitch, width},
                             call.at(2) + point * sums.point_stride,
                             sums.rows,
                             sums.pitch,
                             {},
                             true});
      }
      carry.count(count * kTileOutputs * kTileOutputs);
    });
  };
  method.add_channel = [=, transform = kernel_transform(tiling.width.kernel), transform_rows = multiples(taps, 1),
                        transform_columns = multiples(tiling.points(), taps),
                        tap_rows = multiples(taps, conv.in_channels)](const float* values, int64_t channel,
                                                                      float* weights) {
    simd::multiply(isa, {transform.data(),
                         transform_rows,
                         transform_columns,
                         {values + channel * sums.pitch, width, sums.point_stride, width},
                         weights,
                         tap_rows,
                         conv.in_channels,
                         {},
                         true});
  };
  return method;
}

}  // namespace tarn::cpu
