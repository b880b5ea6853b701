// Augmentation goes row by row: each row is filled, and then the run of pixels that have a source is copied over it.

#include <algorithm>

#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {
namespace {

/// Writes one channel of a sample, whose pixels lie `pitch` floats apart in `to`.
void augment_plane(const float* from, const ops::SampleChange& change, const std::array<int64_t, 3>& sizes, float fill,
                   float* to, int64_t pitch) {
  const auto [depth, height, width] = sizes;
  const auto in_hole = [&](size_t axis, int64_t pixel) {
    return pixel >= change.hole_first[axis] && pixel < change.hole_end[axis];
  };
  const auto clear = [&](int64_t first, int64_t end) {
    for (int64_t x = std::max<int64_t>(first, 0); x < std::min(end, sizes[2]); ++x) to[x * pitch] = fill;
  };
  const int64_t shift = change.shift[2];
  for (int64_t z = 0; z < depth; ++z) {
    for (int64_t y = 0; y < height; ++y, to += width * pitch) {
      clear(0, width);
      const int64_t source_z = z - change.shift[0];
      const int64_t source_y = y - change.shift[1];
      if (source_z < 0 || source_z >= depth || source_y < 0 || source_y >= height) continue;
      const float* row = from + (source_z * height + source_y) * width;
      for (int64_t x = std::max<int64_t>(shift, 0); x < std::min(width, width + shift); ++x) {
        to[x * pitch] = row[change.flip != 0 ? width - 1 - (x - shift) : x - shift];
      }
      if (in_hole(0, z) && in_hole(1, y)) clear(change.hole_first[2], change.hole_end[2]);
    }
  }
}

}  // namespace

void add(const op::Augment& augment, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.uses[2] = read_whole(node.inputs[augment.kFill]);
  task.run = [sizes = augment.sizes, shape = list.graph.output(node, 0).shape](const Call& call) {
    const int64_t channels = shape.channels();
    const int64_t pixels = shape.positions();
    for (int64_t sample = 0; sample < call.count; ++sample) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        augment_plane(call.at(0) + (sample * channels + channel) * pixels, call.at<ops::SampleChange>(1)[sample], sizes,
                      call.at(2)[channel], call.at(3) + sample * channels * pixels + channel, channels);
      }
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
