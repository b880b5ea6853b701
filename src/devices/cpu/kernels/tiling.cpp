#include "devices/cpu/kernels/tiling.hpp"

#include <utility>

namespace tarn::cpu {
namespace {

constexpr int64_t kTileSide = simd::kTileOutputs;

WindowAxis turned(WindowAxis axis, Direction direction) {
  if (direction == Direction::Backward) {
    std::swap(axis.input, axis.output);
    axis.before = axis.kernel - 1 - axis.before;
  }
  return axis;
}

simd::ImageTile image_tile(int64_t position, Range rows, Range columns) {
  if (rows.empty() || columns.empty()) return {};
  const auto narrow = [](int64_t value) { return static_cast<int16_t>(value); };
  return {position, narrow(rows.first), narrow(rows.end), narrow(columns.first), narrow(columns.end)};
}

}  // namespace

Tiling::Tiling(const Window& window, Direction direction)
    : depth_(turned(window.axes[0], direction)),
      height_(turned(window.axes[1], direction)),
      width_(turned(window.axes[2], direction)) {}

GrainSize Tiling::grain_size(int64_t tiles) const {
  const int64_t per_sample = depth_.output * ceil_div(height_.output, kTileSide) * columns();
  return {std::max<int64_t>(tiles / per_sample, 1), kTileSide * ceil_div(tiles, columns()), kTileSide};
}

int64_t Tiling::count(const Region& region) const {
  int64_t strips = 0;
  for_each_plane(region, [&](int64_t /*plane*/, Range rows) { strips += ceil_div(rows.size(), kTileSide); });
  return strips * columns();
}

Tiling::Tiles Tiling::list(const Region& region, Range wanted, Room& room) const {
  int64_t passed = 0;
  auto tile = room.begin();
  for_each_plane(region, [&](int64_t plane, Range rows) {
    const int64_t count = ceil_div(rows.size(), kTileSide) * columns();
    for_each_run(
        Range{wanted.first - passed, wanted.end - passed}.within({0, count}), columns(), [&](int64_t strip, Range own) {
          const int64_t y = rows.first + strip * kTileSide;
          for (int64_t x = own.first * kTileSide; x < own.end * kTileSide; x += kTileSide) {
            *tile++ = image_tile((plane * height_.output + y) * width_.output + x,
                                 {0, std::min(kTileSide, rows.end - y)}, {0, std::min(kTileSide, width_.output - x)});
          }
        });
    passed += count;
  });
  return {room.begin(), tile};
}

simd::TiledImage Tiling::sources(Tiles tiles, int64_t layer, int64_t pitch, int64_t channels, Room& room) const {
  std::ranges::transform(tiles, room.begin(), [&](const simd::ImageTile& result) {
    const int64_t row = result.position / width_.output;
    const int64_t plane = row / height_.output;
    const int64_t sample = plane / depth_.output;
    const int64_t z = plane - sample * depth_.output + layer - depth_.before;
    const int64_t y = row - plane * height_.output - height_.before;
    const int64_t x = result.position - row * width_.output - width_.before;
    if (z < 0 || z >= depth_.input) return simd::ImageTile{};
    return image_tile(((sample * depth_.input + z) * height_.input + y) * width_.input + x,
                      Range{-y, height_.input - y}.within({0, result.bottom + height_.kernel - 1}),
                      Range{-x, width_.input - x}.within({0, result.right + width_.kernel - 1}));
  });
  return {std::span(room).first(tiles.size()), width_.input, pitch, channels};
}

}  // namespace tarn::cpu
