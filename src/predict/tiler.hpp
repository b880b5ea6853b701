#pragma once

#include "data/normalization.hpp"
#include "predict/pass.hpp"
#include "predict/receptive_field.hpp"

namespace tarn {

/// Runs a model over images of any size, in bounded memory. An image is mirrored up to a size that the strides divide,
/// and a large one is cut into tiles that overlap by all that the model can see. A model that sees the whole image gets
/// it whole.
class Tiler {
 public:
  /// `tile` is the longest side, or 0.
  Tiler(const Job& job, int64_t tile);

  /// Plans for images of this size.
  void prepare(const SpatialSize& image) { plan(cut(image)); }
  /// Hands `take` tiles that cover the image once.
  void run(const Image& input, const std::function<void(const Tile&)>& take);

 private:
  /// Along one axis: where a tile starts, and the part of the image that it predicts.
  struct Cut {
    int64_t start;
    int64_t first;
    int64_t end;
  };
  struct Axis {
    int64_t side;
    std::vector<Cut> cuts;
  };

  void check_fits_whole(const SpatialSize& image) const;
  std::array<Axis, 3> cut(const SpatialSize& image) const;
  /// Returns the shape of a tile's input.
  Shape plan(const std::array<Axis, 3>& axes);

  const Job& job_;
  Normalizer normalizer_;
  ReceptiveField field_;
  int64_t tile_;
  Pass pass_;
};

}  // namespace tarn
