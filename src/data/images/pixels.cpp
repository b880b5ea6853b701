#include "data/images/pixels.hpp"

#include <cmath>

#include "tarn/tensor.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Gives each pixel its first `kept` channels, after `change` has seen all of them. Pixels only shrink.
void shrink_pixels(Image& image, int64_t kept, const auto& change) {
  with_numbers(image, [&]<class T>(std::span<T> numbers) {
    T* target = numbers.data();
    for (size_t at = 0; at < numbers.size(); at += to_size(image.channels)) {
      change(&numbers[at]);
      for (size_t c = 0; c < to_size(kept); ++c) *target++ = numbers[at + c];
    }
  });
  image.channels = kept;
  image.has_alpha = false;
  image.pixels.resize(to_size(image.pixel_count() * kept * bytes_of(image.type)));
}

}  // namespace

Image Image::blank(const SpatialSize& sides, int64_t channels, PixelType type) {
  const Shape all{channels, sides[0], sides[1], sides[2]};
  if (all.elements() == 0) fail("an image of {} with {} channels is empty", size_text(sides), channels);
  return {sides[2], sides[1], channels, std::vector<uint8_t>(to_size(all.elements() * bytes_of(type))), type, sides[0]};
}

Image Image::from_frame(std::span<const uint8_t> frame, int64_t width, int64_t height, int64_t channels,
                        int64_t row_bytes) {
  const int64_t used = Shape{channels, width, height}.elements() / std::max<int64_t>(height, 1);
  if (row_bytes == 0) row_bytes = used;
  if (row_bytes < used || row_bytes > INT32_MAX || std::ssize(frame) < row_bytes * (height - 1) + used) {
    fail("a frame of {} bytes cannot hold {} rows of {} bytes, {} apart", frame.size(), height, used, row_bytes);
  }
  Image image = blank({1, height, width}, channels);
  for (int64_t y = 0; y < height; ++y) std::copy_n(frame.data() + y * row_bytes, used, image.pixels.data() + y * used);
  return image;
}

float Image::white() const { return type == PixelType::Bits8 ? 255.0F : type == PixelType::Bits16 ? 65535.0F : 1.0F; }

float Image::at(int64_t position) const {
  return with_numbers(*this, [&](auto numbers) { return static_cast<float>(numbers[to_size(position)]); });
}

void Image::set(int64_t position, float number) {
  with_numbers(*this, [&]<class T>(std::span<T> numbers) { numbers[to_size(position)] = stored_as<T>(number); });
}

int64_t bytes_of(PixelType type) { return type == PixelType::Bits8 ? 1 : type == PixelType::Bits16 ? 2 : 4; }

void check_image(const Image& image) {
  const int64_t bytes =
      Shape{image.channels, image.planes, image.height, image.width}.elements() * bytes_of(image.type);
  if (bytes > 0 && bytes == std::ssize(image.pixels)) return;
  fail("an image of {} with {} channels cannot have {} bytes", size_text(image.size()), image.channels,
       image.pixels.size());
}

std::string size_text(const SpatialSize& sides) {
  return fmt::format("{}x{}{}", sides[2], sides[1], sides[0] == 1 ? "" : fmt::format("x{}", sides[0]));
}

SpatialSize spatial_size(const Shape& sample) {
  SpatialSize sides{1, 1, 1};
  std::copy_backward(sample.begin() + std::max(sample.rank() - 3, std::min(sample.rank(), 1)), sample.end(),
                     sides.end());
  return sides;
}

Shape shape_like(const Shape& model, int64_t channels, const SpatialSize& sides) {
  std::vector sizes{channels};
  sizes.insert(sizes.end(), sides.end() - (model.rank() - 1), sides.end());
  return Shape(sizes);
}

void remove_alpha(Image& image, std::string_view background) {
  const int64_t colors = image.channels - 1;
  const double white = image.white();
  const double behind = background == "white" ? white : 0;
  shrink_pixels(image, colors, [&, blends = background != "ignore"]<class T>(T* pixel) {
    for (int64_t c = 0; blends && c < colors; ++c)
      pixel[c] = stored_as<T>(behind + (pixel[c] - behind) * pixel[colors] / white);
  });
}

Image with_alpha(const Image& image, const Image& alpha) {
  if (alpha.channels != 1 || alpha.planes != image.planes)
    fail("an opacity of {} does not fit an image of {}", size_text(alpha.size()), size_text(image.size()));
  const Image fitted = alpha.size() == image.size() ? alpha : resize(alpha, image.width, image.height);
  Image result = Image::blank(image.size(), image.channels + 1, image.type);
  result.has_alpha = true;
  const float scale = image.white() / alpha.white();
  for (int64_t pixel = 0, at = 0; pixel < image.pixel_count(); ++pixel) {
    for (int64_t c = 0; c < image.channels; ++c) result.set(at++, image.at(pixel * image.channels + c));
    result.set(at++, fitted.at(pixel) * scale);
  }
  return result;
}

Image channel_of(const Image& image, int64_t channel) {
  Image result = Image::blank(image.size(), 1, image.type);
  with_numbers(result, [&]<class T>(std::span<T> numbers) {
    const T* const source = reinterpret_cast<const T*>(image.pixels.data()) + channel;
    for (size_t at = 0; at < numbers.size(); ++at) numbers[at] = source[at * to_size(image.channels)];
  });
  return result;
}

Image with_channels(Image image, int64_t channels) {
  if (image.channels == channels) return image;
  if (image.channels == 3 && channels == 1) {
    // The luma of ITU-R 601, with the weights that Pillow has.
    shrink_pixels(image, 1, []<class T>(T* pixel) {
      pixel[0] = stored_as<T>((pixel[0] * 19595.0 + pixel[1] * 38470.0 + pixel[2] * 7471.0) / 65536);
    });
    return image;
  }
  if (image.channels != 1 || channels != 3) fail("it has {} channels, and {} are needed", image.channels, channels);
  Image color = Image::blank(image.size(), 3, image.type);
  const size_t bytes = to_size(bytes_of(image.type));
  for (size_t at = 0; at < 3 * to_size(image.pixel_count()); ++at)
    std::copy_n(&image.pixels[at / 3 * bytes], bytes, &color.pixels[at * bytes]);
  return color;
}

int64_t needed_channels(const Image& image) {
  return with_numbers(image, [&](auto numbers) {
    bool is_grey = image.channels == 3;
    for (size_t at = 0; is_grey && at < numbers.size(); at += 3)
      is_grey = numbers[at] == numbers[at + 1] && numbers[at] == numbers[at + 2];
    return is_grey ? 1 : image.channels;
  });
}

bool is_grey_palette(const std::vector<uint32_t>& palette) {
  return std::ranges::all_of(palette, [](uint32_t color) { return color == (color & 255) * 0x010101; });
}

Image without_palette(const Image& image) {
  Image color = Image::blank(image.size(), 3);
  uint8_t* target = color.pixels.data();
  for (int64_t pixel = 0; pixel < image.pixel_count(); ++pixel) {
    const size_t number = stored_as<uint16_t>(image.at(pixel));
    const uint32_t shown = number < image.palette.size() ? image.palette[number] : 0;
    for (const int shift : {16, 8, 0}) *target++ = static_cast<uint8_t>(shown >> shift);
  }
  return color;
}

Image upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image result = image;
  if (transposed) std::swap(result.width, result.height);
  const int64_t bytes = image.channels * bytes_of(image.type);
  uint8_t* target = result.pixels.data();
  for (int64_t y = 0; y < result.planes * result.height; ++y) {
    for (int64_t x = 0; x < result.width; ++x) {
      int64_t column = transposed ? y % result.height : x;
      int64_t row = transposed ? x : y % result.height;
      if (from_right) column = image.width - 1 - column;
      if (from_bottom) row = image.height - 1 - row;
      const int64_t pixel = (y / result.height * image.height + row) * image.width + column;
      target = std::copy_n(image.pixels.data() + pixel * bytes, bytes, target);
    }
  }
  return result;
}

Image middle_of(const Image& image, const SpatialSize& most) {
  SpatialSize sides = image.size();
  std::ranges::transform(sides, most, sides.begin(), [](int64_t own, int64_t limit) { return std::min(own, limit); });
  Image part = Image::blank(sides, image.channels, image.type);
  part.palette = image.palette;
  const int64_t bytes = image.channels * bytes_of(image.type);
  for (int64_t y = 0; y < part.planes * part.height; ++y) {
    const int64_t plane = (image.planes - part.planes) / 2 + y / part.height;
    const int64_t row = plane * image.height + (image.height - part.height) / 2 + y % part.height;
    std::copy_n(image.pixels.data() + (row * image.width + (image.width - part.width) / 2) * bytes, part.width * bytes,
                part.pixels.data() + y * part.width * bytes);
  }
  return part;
}

Image image_of(std::span<const float> sample, int64_t channels, const SpatialSize& sides) {
  Image image = Image::blank(sides, channels, PixelType::Float);
  auto* const numbers = reinterpret_cast<float*>(image.pixels.data());
  const float* source = sample.data();
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t pixel = 0; pixel < image.pixel_count(); ++pixel) numbers[pixel * channels + c] = *source++;
  }
  return image;
}

void write_sample(const Image& image, std::span<float> sample) {
  if (std::ssize(sample) != image.pixel_count() * image.channels)
    fail("an image of {} is no sample of {} values", size_text(image.size()), sample.size());
  with_numbers(image, [&, scale = 1 / image.white()](auto numbers) {
    float* target = sample.data();
    for (size_t c = 0; c < to_size(image.channels); ++c) {
      for (size_t at = c; at < numbers.size(); at += to_size(image.channels))
        *target++ = static_cast<float>(numbers[at]) * scale;
    }
  });
}

std::vector<float> sample_of(const Image& image) {
  std::vector<float> sample(to_size(image.pixel_count() * image.channels));
  write_sample(image, sample);
  return sample;
}

Image image_grid(const Tensor& batch, int64_t columns) {
  constexpr int64_t kGap = 2;
  const Shape& shape = batch.shape();
  if (shape.rank() != 4 || (shape[1] != 1 && shape[1] != 3) || shape.elements() == 0)
    fail("a picture needs a batch of [N, 1 or 3, height, width], got {}", shape.str());
  if (columns < 1) columns = std::llround(std::ceil(std::sqrt(shape[0])));
  columns = std::min(columns, shape[0]);
  const int64_t down = shape[2] + kGap;
  const int64_t across = shape[3] + kGap;
  Image grid = Image::blank({1, ceil_div(shape[0], columns) * down - kGap, columns * across - kGap}, shape[1]);
  for (int64_t at = 0; const float value : batch.to_vector()) {
    const int64_t sample = at / shape.sample().elements();
    const int64_t row = sample / columns * down + at / shape[3] % shape[2];
    const int64_t column = sample % columns * across + at % shape[3];
    grid.set((row * grid.width + column) * shape[1] + at / shape.positions() % shape[1], value * grid.white());
    ++at;
  }
  return grid;
}

}  // namespace tarn
