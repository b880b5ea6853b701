// Masks as other tools write them.
#include <cmath>

#include "data/files.hpp"
#include "data/images/image.hpp"
#include "data/images/pixels.hpp"
#include "data/pairs/masks.hpp"
#include "support/blobs.hpp"

namespace tarn::test {
namespace {

using Masks = std::vector<Image>;

/// Takes masks through the steps of training.
struct ReadMasks {
  explicit ReadMasks(const Masks& masks, const DataOptions& given = {}, std::optional<int64_t> ignored = std::nullopt,
                     const std::string& file = "mask.png")
      : options(given) {
    MaskSurvey survey;
    for (const Image& mask : masks) survey.merge(MaskSurvey(as_mask(mask), file));
    Names notes;
    adopt_mask_classes(survey, ignored, options, notes);
    const MaskClasses classes(options, ignored);
    classes.check(survey);
    for (const Image& mask : masks) labels.push_back(classes.apply(as_mask(mask), file).pixels);
  }

  Preprocessing options;
  std::vector<std::vector<uint8_t>> labels;
};

/// Gives each class of a mask these numbers as its pixel.
Image painted(const Image& mask, const std::vector<Floats>& paints, PixelType type = PixelType::Bits8,
              bool has_alpha = false) {
  Image image = Image::blank(mask.size(), std::ssize(paints.front()), type);
  image.has_alpha = has_alpha;
  for (int64_t at = 0; at < image.pixel_count() * image.channels; ++at)
    image.set(
        at, paints.at(static_cast<size_t>(mask.at(at / image.channels))).at(static_cast<size_t>(at % image.channels)));
  return image;
}

/// A square for each value, in rows of eight. With a `side` of 6 they touch.
Image squares_of(const std::vector<int>& values, int side = 4) {
  Image mask = Image::blank({1, 48, 48}, 1);
  for (int at = 0; at < std::ssize(values) * side * side; ++at) {
    const int square = at / (side * side);
    mask.set((square / 8 * 6 + at / side % side) * 48 + square % 8 * 6 + at % side,
             static_cast<float>(values[static_cast<size_t>(square)]));
  }
  return mask;
}

std::vector<int> counted_to(int last, int step = 1) {
  std::vector<int> values;
  for (int value = 1; value <= last; value += step) values.push_back(value);
  return values;
}

}  // namespace

TEST_CASE("masks that number their objects are refused, or are one class on request") {
  for (const Masks& masks : {Masks{squares_of({1}), squares_of({2, 1}), squares_of({1, 3, 2})},
                             Masks{squares_of(counted_to(40), 6), squares_of(counted_to(50), 6)},
                             Masks{squares_of(counted_to(30))}, Masks{squares_of(counted_to(60, 3))}}) {
    CHECK_FAILS("as instance masks do", ReadMasks(masks));
    const ReadMasks merged(masks, {.classes = {"background", "instances"}});
    std::vector<uint8_t> expected = masks.back().pixels;
    for (uint8_t& label : expected) label = label > 0 ? 1 : 0;
    CHECK(merged.labels.back() == expected);
  }
  Masks colored;
  for (const float blue : {10.0F, 20.0F, 30.0F, 40.0F})
    colored.push_back(painted(squares_of({1, 2, 3}), {{0, 0, 0}, {1, 0, blue}, {2, 0, blue}, {3, 0, blue}}));
  CHECK_FAILS("as instance masks do", ReadMasks(colored));
  CHECK(ReadMasks(colored, {.classes = {"background", "instances"}}, 0x03000a).labels.at(0) ==
        squares_of({1, 1, 255}).pixels);
  const Image organs = squares_of(counted_to(8));
  CHECK(ReadMasks({organs}, {.classes = Names(9, "organ")}).labels.at(0) == organs.pixels);
}

TEST_CASE("masks of many classes keep them") {
  std::mt19937 random(1);
  Image noise = Image::blank({1, 32, 32}, 1);
  for (uint8_t& label : noise.pixels) label = static_cast<uint8_t>(random() % 19);
  Image ramp = Image::blank({1, 20, 20}, 1);
  for (int at = 0; at < 400; ++at) ramp.pixels[static_cast<size_t>(at)] = static_cast<uint8_t>(at % 20);
  for (const Masks& masks :
       {Masks{squares_of({1, 2, 3}), squares_of({15}), squares_of({1, 7}), squares_of({1, 2})},
        Masks{squares_of({1}), squares_of({1, 2})},
        Masks{squares_of({1, 1}), squares_of({1, 2, 1, 2}), squares_of({1, 2, 3, 3, 2, 1})},
        Masks{squares_of(counted_to(33), 6), squares_of(counted_to(33), 6)},
        Masks{squares_of(counted_to(150, 3), 6), squares_of(counted_to(150, 4), 6)}, Masks{noise}, Masks{ramp}})
    CHECK(ReadMasks(masks).labels.back() == masks.back().pixels);
}

TEST_CASE("smoothed masks are refused, in grey and in colour") {
  for (const Floats& paint : {Floats{255}, Floats{40}, Floats{255, 0, 0}}) {
    const Floats black(paint.size());
    const Image sharp = painted(blob_mask({1, 40, 40}, 1), {black, black, paint});
    CHECK_FAILS("the masks were smoothed", ReadMasks({resize(sharp, 31, 31)}));
    CHECK_FAILS("the masks were smoothed", ReadMasks({resize(sharp, 100, 100, Filter::Bicubic)}, {}, 255));
  }
  // The speckles that JPEG leaves.
  std::mt19937 random(1);
  Image speckled = squares_of(std::vector(16, 40), 6);
  for (size_t at = 0; at < 400; ++at) speckled.pixels[600 + at] = static_cast<uint8_t>(random() % 16);
  CHECK_FAILS("the masks were smoothed", ReadMasks({speckled}));
}

TEST_CASE("the channels of a one-hot mask are its classes") {
  const Image mask = blob_mask({1, 12, 14}, 1);
  const auto labels = [&](const std::vector<Floats>& paints, PixelType type, bool has_alpha = false) {
    return ReadMasks({painted(mask, paints, type, has_alpha)}, {}, std::nullopt, "mask.npy").labels.at(0);
  };
  for (const PixelType type : {PixelType::Bits8, PixelType::Float}) {
    CHECK(labels({{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, type) == mask.pixels);
    CHECK(labels({{255, 0, 0}, {0, 255, 0}, {0, 0, 255}}, type) == mask.pixels);
    CHECK(labels({{0, 0, 0}, {1, 0, 0}, {0, 1, 0}}, type) == mask.pixels);
    CHECK(labels({{1, 0}, {0, 1}, {0, 1}}, type) == painted(mask, {{0}, {1}, {1}}).pixels);
    CHECK(labels({{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 0, 1}}, type, true) == painted(mask, {{0}, {1}, {3}}).pixels);
    CHECK_FAILS("neither 8-bit colour nor one-hot", labels({{1, 0}, {0, 1}, {1, 1}}, type));
  }
}

TEST_CASE("what is transparent in a mask is its background") {
  const Image mask = blob_mask({1, 12, 14}, 1);
  const auto labels = [&](const std::vector<Floats>& paints) {
    const Image empty = painted(mask, {paints[0], paints[0], paints[0]}, PixelType::Bits8, true);
    const ReadMasks read({painted(mask, paints, PixelType::Bits8, true), empty});
    CHECK(std::ranges::max(read.labels.at(1)) == 0);
    return read.labels.at(0);
  };
  for (const float shade : {0.0F, 255.0F}) {
    CHECK(labels({{shade, 0}, {shade, 255}, {shade, 255}}) == painted(mask, {{0}, {1}, {1}}).pixels);
    CHECK(labels({{shade, 0, 0, 0}, {shade, 0, 0, 128}, {shade, 0, 0, 128}}) == painted(mask, {{0}, {1}, {1}}).pixels);
  }
  CHECK(labels({{9, 0, 0, 0}, {0, 9, 0, 255}, {9, 0, 0, 255}}) == mask.pixels);
  CHECK_FAILS("both transparent and black", labels({{0, 0, 0, 0}, {0, 0, 0, 255}, {9, 0, 0, 255}}));
}

TEST_CASE("binary masks may have 1 in some files and 255 in others") {
  const Image ones = squares_of({1, 1});
  const Image white = squares_of({255, 255});
  CHECK(ReadMasks({ones, white}).labels == std::vector{ones.pixels, ones.pixels});
  CHECK(ReadMasks({ones, white}, {}, 255).labels == std::vector{ones.pixels, white.pixels});
  CHECK_FAILS("Set loss.ignore_index = 255", ReadMasks({white, squares_of({1, 255})}));
}

TEST_CASE("a mask's pixels with no data are no class") {
  const Image mask = blob_mask({1, 12, 14}, 1);
  const Image gaps = painted(mask, {{0}, {1}, {NAN}}, PixelType::Float);
  CHECK_FAILS("has pixels with no data", ReadMasks({gaps}));
  CHECK(ReadMasks({gaps}, {}, -1).labels.at(0) == painted(mask, {{0}, {1}, {255}}).pixels);
}

}  // namespace tarn::test
