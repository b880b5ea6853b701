#pragma once

#include <array>

#include "devices/cpu/simd/winograd.hpp"
#include "devices/cpu/task.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {

/// How the result of a convolution at stride 1 divides into Winograd's tiles, plane by plane.
class Tiling {
 public:
  static constexpr int64_t kMostTiles = 128;
  using Tiles = std::span<const simd::ImageTile>;
  using Room = std::array<simd::ImageTile, kMostTiles>;

  /// The input's gradient is a convolution too: of the output's gradient, with the kernel flipped.
  Tiling(const Window& window, Direction direction);

  int64_t side() const { return simd::kTileOutputs + width_.kernel - 1; }
  int64_t points() const { return side() * side(); }
  /// A volume's kernel is this many flat ones.
  int64_t layers() const { return depth_.kernel; }
  /// For calls of at least so many tiles.
  GrainSize grain_size(int64_t tiles) const;

  /// Calls `visit(result tiles)` for even blocks of at most `most`, in whole register tiles where they can be.
  void for_each_block(const Region& region, int64_t most, const auto& visit) const {
    const Range all = region.part.of({0, count(region)});
    if (all.empty()) return;
    const int64_t size = std::min(most, round_up<int64_t>(ceil_div(all.size(), ceil_div(all.size(), most)), 4));
    Room room;
    for (int64_t first = all.first; first < all.end; first += size)
      visit(list(region, {first, std::min(first + size, all.end)}, room));
  }

  simd::TiledImage results(Tiles tiles, int64_t pitch, int64_t channels) const {
    return {tiles, width_.output, pitch, channels};
  }
  /// What one layer of the kernel reads for them.
  simd::TiledImage sources(Tiles tiles, int64_t layer, int64_t pitch, int64_t channels, Room& room) const;

 private:
  int64_t columns() const { return ceil_div<int64_t>(width_.output, simd::kTileOutputs); }
  /// Calls `visit(plane, its rows)`, with the planes counted through all samples.
  void for_each_plane(const Region& region, const auto& visit) const {
    for_each_run(region.items(depth_.output * height_.output), height_.output, visit);
  }
  int64_t count(const Region& region) const;
  Tiles list(const Region& region, Range wanted, Room& room) const;

  WindowAxis depth_;
  WindowAxis height_;
  WindowAxis width_;
};

}  // namespace tarn::cpu
