#pragma once

#include "devices/cpu/range.hpp"
#include "tarn/window.hpp"

/// A sample is a run of rows in memory. Bands of them are what threads share out and what fits a cache.
namespace tarn::cpu {

/// The rows of an image, of all planes of a volume, or the positions of a signal.
struct Rows {
  int64_t planes = 1;
  int64_t height = 1;

  int64_t count() const { return planes * height; }
  /// The nearest row at or after `row` that is a multiple of `step` within its plane, or starts the next plane.
  int64_t next_multiple(int64_t row, int64_t step) const;
  auto operator<=>(const Rows&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this
};

Rows rows_of(const Shape& shape);

enum class Direction : uint8_t {
  /// From a window's input to its output.
  Forward,
  /// From the output's gradient to the input's.
  Backward,
};

/// The same window with a signal along the height, where its positions are rows.
Window upright(Window window);

/// Which rows of its source a convolution or a pooling reads for some rows of its result.
class Footprint {
 public:
  Footprint(const Window& window, Direction direction);

  Rows source() const { return side(direction_ == Direction::Forward); }
  Rows result() const { return side(direction_ != Direction::Forward); }
  /// From the first row that is read to the last.
  Range of(Range rows) const;

 private:
  Rows side(bool input) const;
  Range along(const WindowAxis& axis, int64_t index) const;

  WindowAxis depth_;
  WindowAxis height_;
  Direction direction_;
};

/// How much longer the busiest thread takes than the mean, if they share out equal items.
double imbalance(int64_t items, int64_t threads);

/// How threads share out the units of a task: whole, or in bands of rows.
struct Division {
  /// Bands keep to multiples of this where they can, since Winograd's tiles are as high.
  static constexpr int64_t kBandRows = 4;

  /// Cuts units only if whole ones leave more than the `tolerated` imbalance.
  Division(int64_t all_units, Rows unit_rows, int64_t threads, double tolerated);

  bool cuts_units() const { return rows.count() > 1; }
  /// A worker's rows, counted through all units.
  Range share(int64_t worker) const;
  /// The busiest worker's part of all rows.
  double largest_share() const;
  auto operator<=>(const Division&) const = default;  // NOLINT(modernize-use-nullptr): as above

  int64_t units;
  /// Just one if units stay whole.
  Rows rows{};
  /// The rows in a band.
  int64_t grain = 1;
  /// The threads that get a share.
  int64_t workers;
};

}  // namespace tarn::cpu
