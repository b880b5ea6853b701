#pragma once

#include "data/normalization.hpp"
#include "predict/job.hpp"
#include "predict/pass.hpp"

namespace tarn {

/// What it takes to cut an image into tiles that a model cannot tell from the whole.
struct ReceptiveField {
  /// The pixels that all strides together make one.
  SpatialSize stride{1, 1, 1};
  /// How far beyond such a block its outputs read.
  SpatialSize reach{};
  /// The floats in the largest tensor, for each pixel of the input.
  double widest = 1;
  /// Whether an output depends on the whole image, as through instance norm, global pooling or attention.
  bool is_global = false;
};

/// Follows the recorded operations, so it holds for a program's own layers too.
ReceptiveField receptive_field(const Job& job);

/// Gives a tile its part of one sample's output, which covers a `frame` of the input that starts `halo` before it.
void add_output(Tile& tile, const std::string& name, Array output, const SpatialSize& frame,
                const SpatialSize& halo = {});

/// Runs a model over images of any size, in bounded memory. An image is mirrored up to a size that the strides divide,
/// and a large one is cut into tiles that overlap by all that the model can see. A model that sees the whole image gets
/// it whole.
class Tiler {
 public:
  explicit Tiler(const Job& job);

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
  Pass pass_;
};

}  // namespace tarn
