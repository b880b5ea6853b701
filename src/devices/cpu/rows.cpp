#include "devices/cpu/rows.hpp"

#include <utility>

#include "tensor/numbers.hpp"

namespace tarn::cpu {

int64_t Rows::next_multiple(int64_t row, int64_t step) const {
  return row - row % height + std::min(round_up(row % height, step), height);
}

Rows rows_of(const Shape& shape) {
  if (shape.rank() < 4) return {1, shape.rank() == 3 ? shape.positions() : 1};
  const int64_t height = shape[shape.rank() - 2];
  return {shape.positions() / height / shape[shape.rank() - 1], height};
}

Window upright(Window window) {
  if (window.rank == 1) std::swap(window.axes[1], window.axes[2]);
  window.rank = std::max(window.rank, 2);
  return window;
}

Footprint::Footprint(const Window& window, Direction direction)
    : depth_(window.axes[0]), height_(upright(window).axes[1]), direction_(direction) {}

Rows Footprint::side(bool input) const {
  return input ? Rows{depth_.input, height_.input} : Rows{depth_.output, height_.output};
}

Range Footprint::along(const WindowAxis& axis, int64_t index) const {
  if (direction_ == Direction::Forward) {
    return Range{axis.origin(index), axis.origin(index) + axis.span()}.within({0, axis.input});
  }
  if (axis.adaptive) return {index * axis.output / axis.input, ceil_div((index + 1) * axis.output, axis.input)};
  const auto windows_before = [&](int64_t position) {
    return ceil_div(std::max<int64_t>(position + axis.before, 0), axis.stride);
  };
  return Range{windows_before(index + 1 - axis.span()), windows_before(index + 1)}.within({0, axis.output});
}

Range Footprint::of(Range rows) const {
  if (rows.empty()) return {};
  const int64_t height = result().height;
  const int64_t pitch = source().height;
  const auto of_row = [&](int64_t row) {
    const Range planes = along(depth_, row / height);
    const Range within_plane = along(height_, row % height);
    return Range{planes.first * pitch + within_plane.first, (planes.end - 1) * pitch + within_plane.end};
  };
  // The next plane may go back to the top of the same source plane, and the last but one reach further down.
  const int64_t second_plane = std::min(round_up(rows.first + 1, height), rows.end - 1);
  const int64_t before_last_plane = std::max((rows.end - 1) / height * height - 1, rows.first);
  return Range{std::min(of_row(rows.first).first, of_row(second_plane).first),
               std::max(of_row(rows.end - 1).end, of_row(before_last_plane).end)}
      .within({0, source().count()});
}

double imbalance(int64_t items, int64_t threads) {
  return static_cast<double>(round_up(items, threads)) / static_cast<double>(items);
}

Division::Division(int64_t all_units, Rows unit_rows, int64_t threads, double tolerated)
    : units(all_units), workers(std::min(all_units, threads)) {
  if (unit_rows.count() == 1 || imbalance(units, threads) <= tolerated) return;
  rows = unit_rows;
  for (const int64_t band_rows : {kBandRows, int64_t{1}}) {
    grain = band_rows;
    workers = std::min(units * rows.planes * ceil_div(rows.height, grain), threads);
    if (largest_share() * static_cast<double>(threads) <= 1.1) break;
  }
}

Range Division::share(int64_t worker) const {
  const int64_t per_plane = ceil_div(rows.height, grain);
  const Range bands = Part{worker, workers}.of({0, units * rows.planes * per_plane});
  const auto first_row = [&](int64_t band) { return band / per_plane * rows.height + band % per_plane * grain; };
  return {first_row(bands.first), first_row(bands.end)};
}

double Division::largest_share() const {
  int64_t most = 0;
  for (int64_t worker = 0; worker < workers; ++worker) most = std::max(most, share(worker).size());
  return static_cast<double>(most) / static_cast<double>(units * rows.count());
}

}  // namespace tarn::cpu
