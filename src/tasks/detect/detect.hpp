#pragma once

#include "tarn/task.hpp"

namespace tarn {

// Between boxes, in the pixels of the model's input, and the channels that DetectionLoss describes.

/// Gives each box a warm spot around its middle, in whose positions it is the box to predict.
void write_heat_maps(const OutputSpec& spec, std::span<const Box> boxes, std::span<float> target);

/// A box for each peak of at least `min_score`, within `image`, without duplicates and with the most confident first.
std::vector<Box> find_boxes(const OutputSpec& spec, std::span<const float> output, const SpatialSize& image,
                            double min_score);

/// The same as a graph, in the pixels of the image as it was given.
void find_boxes_in_onnx(const OutputSpec& spec, double min_score, onnx::Decoding& decoding);

/// COCO's average precision, as pycocotools takes it for boxes of all sizes.
class BoxPrecision {
 public:
  explicit BoxPrecision(int64_t classes) : wanted_(static_cast<size_t>(classes)) {}

  /// Takes one image. The boxes that were found come with the most confident first.
  void add(std::span<const Box> found, std::span<const Box> annotated);
  void merge(ProcessGroup& processes);

  /// For each class, the mean over the first `overlaps` of 0.5, 0.55, ..., 0.95. NaN for one without boxes.
  std::vector<double> each_class(int overlaps) const;

  /// As the function of that name, at an overlap of 0.5.
  Setting add_curves(double threshold, Evaluation& scores) const;

  static constexpr int kOverlaps = 10;

 private:
  /// For each box that was found: its class and score, and a bit for each overlap at which it is right, and ignored.
  std::vector<std::array<double, 4>> found_;
  /// The boxes of each class.
  std::vector<double> wanted_;
};

}  // namespace tarn
