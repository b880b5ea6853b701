#pragma once

#include <functional>
#include <string>

#include "tarn/image.hpp"

namespace tarn {

/// Draws on a copy of a picture in 8-bit colour, or of a volume's middle plane. Colours are 0xRRGGBB, and lines grow
/// with the picture.
class Painter {
 public:
  explicit Painter(const Image& picture);

  /// Lays a colour over the pixel at a position among all pixels.
  void blend(int64_t pixel, uint32_t color, double opacity);
  /// Just outside the box.
  void outline(const Box& box, uint32_t color);
  /// Above or below it, as `caption`. It is left out where it would hide one of `others`, or an earlier caption.
  void caption(const Box& box, std::span<const Box> others, std::span<const std::string> names, uint32_t color);
  /// Around a place, with pixel 0 reaching from 0 to 1.
  void mark(double x, double y, uint32_t color);
  /// Above a place: a class's name, or else its number, and below 1 its score.
  void caption(double x, double y, std::span<const std::string> names, int64_t label, double score, uint32_t color);
  int64_t caption_height() const { return 7 * dot_; }

  Image image;

 private:
  void fill(int64_t left, int64_t top, int64_t width, int64_t height, uint32_t color);

  int64_t dot_;
  std::vector<Box> captions_;
};

/// Whether a pixel of a mask has a neighbour with another number.
bool is_on_edge(const Image& mask, int64_t pixel);

/// The input with the pixels for which `is_wrong(wanted, predicted)` holds: orange if the prediction is 0, else pink.
Image marked_errors(const Image& wanted, const Image& predicted, const Image& input,
                    const std::function<bool(float, float)>& is_wrong);

}  // namespace tarn
