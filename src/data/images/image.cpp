// From an image file to a sample: decode, merge the channels, turn upright, fit.
#include "data/images/image.hpp"

#include <algorithm>
#include <fstream>

#include "config/files.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;
constexpr size_t kSignatureBytes = 18;

using Decoder = Image (*)(std::span<const uint8_t>);

/// By content, since extensions are often wrong.
Decoder decoder_for(std::string_view start) {
  if (start.starts_with("\xff\xd8\xff")) return decode_jpeg;
  if (start.starts_with("\x89PNG")) return decode_png;
  // Text may start with BM too, but does not go on with the small size of a header.
  if (start.starts_with("BM") && start.size() >= kSignatureBytes && start[16] == 0 && start[17] == 0) return decode_bmp;
  return nullptr;
}

Image decode_image(std::string_view file) {
  if (file.empty()) fail("the file is empty");
  const Decoder decoder = decoder_for(file);
  if (decoder == nullptr) fail("not a JPEG, PNG or BMP image");
  return decoder({reinterpret_cast<const uint8_t*>(file.data()), file.size()});
}

/// Lays the image over its background, and makes it grey if only one channel is wanted. Pixels only shrink.
void merge_channels(Image& image, int64_t wanted, std::string_view alpha) {
  const size_t given = to_size(image.channels);
  const size_t colours = given < 3 ? 1 : 3;
  const size_t kept = std::min(colours, to_size(wanted));
  if (kept == given) return;
  const bool blend = given > colours && alpha != "ignore";
  const int background = alpha == "white" ? 255 : 0;
  uint8_t* target = image.pixels.data();
  for (size_t at = 0; at < image.pixels.size(); at += given) {
    const int opacity = blend ? image.pixels[at + colours] : 255;
    std::array<int, 3> colour{};
    for (size_t c = 0; c < colours; ++c) {
      colour[c] = (image.pixels[at + c] * opacity + background * (255 - opacity) + 127) / 255;
    }
    // The luma of ITU-R 601, in 16-bit fixed point.
    if (kept < colours) colour[0] = (colour[0] * 19595 + colour[1] * 38470 + colour[2] * 7471 + 0x8000) >> 16;
    for (size_t c = 0; c < kept; ++c) *target++ = static_cast<uint8_t>(colour[c]);
  }
  image.channels = static_cast<int64_t>(kept);
  image.pixels.resize(image.row_bytes() * to_size(image.height));
}

Image upright(Image image) {
  const int turn = image.orientation;
  if (turn == 1) return image;
  const bool transposed = turn >= 5;
  const bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  Image result{transposed ? image.height : image.width, transposed ? image.width : image.height, image.channels};
  result.pixels.resize(image.pixels.size());
  uint8_t* target = result.pixels.data();
  for (int64_t y = 0; y < result.height; ++y) {
    for (int64_t x = 0; x < result.width; ++x) {
      int64_t column = transposed ? y : x;
      int64_t row = transposed ? x : y;
      if (from_right) column = image.width - 1 - column;
      if (from_bottom) row = image.height - 1 - row;
      const uint8_t* source = &image.pixels[to_size((row * image.width + column) * image.channels)];
      for (int64_t c = 0; c < image.channels; ++c) *target++ = source[c];
    }
  }
  return result;
}

}  // namespace

void Image::set_size(int64_t new_width, int64_t new_height, int64_t new_channels) {
  if (new_width < 1 || new_height < 1) fail("its size, {}x{}, is not valid", new_width, new_height);
  if (new_width > kMaxSide || new_height > kMaxSide || new_width * new_height > kMaxPixels) {
    fail("its size, {}x{}, is past the limit of {} million pixels or {} a side", new_width, new_height,
         kMaxPixels / 1'000'000, kMaxSide);
  }
  width = new_width;
  height = new_height;
  channels = new_channels;
}

uint8_t* Image::add_row() {
  pixels.reserve(row_bytes() * to_size(height));
  pixels.resize(pixels.size() + row_bytes());
  return &pixels[pixels.size() - row_bytes()];
}

int exif_orientation(std::span<const uint8_t> exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number_at = [&](size_t at, size_t bytes) {
    size_t number = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      number = number << 8 | exif[exif[0] == 'M' ? at + i : at + bytes - 1 - i];
    }
    return number;
  };
  const size_t directory = number_at(4, 4);
  for (size_t entry = 0, count = number_at(directory, 2); entry < count; ++entry) {
    const size_t at = directory + 2 + entry * kEntryBytes;
    const size_t value = number_at(at + 8, 2);
    if (number_at(at, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

bool has_image_extension(const std::filesystem::path& path) {
  return has_extension(path, {".png", ".jpg", ".jpeg", ".bmp"});
}

bool is_image_file(const std::filesystem::path& path) {
  if (has_image_extension(path)) return true;
  std::string start(kSignatureBytes, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), kSignatureBytes);
  return decoder_for(start) != nullptr;
}

Shape image_shape(const DataOptions& options) {
  const Shape shape(options.shape);
  if (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3)) {
    fail("images need model.input, or else data.shape, to be [1 or 3, height, width], but it is {}", shape.str());
  }
  require_image_decoders();
  return shape;
}

void read_image(const std::filesystem::path& path, const DataOptions& options, std::span<uint8_t> sample) {
  const Shape shape = image_shape(options);
  InputFile file = open_input(path);
  try {
    if (file.size > kMaxFileBytes) fail("an image file is limited to 1 GiB");
    std::string content(file.size, 0);
    if (!file.stream.read(content.data(), std::ssize(content))) fail("cannot read all of it");
    Image image = decode_image(content);
    merge_channels(image, shape[0], options.alpha);
    const size_t fitted = sample.size() / to_size(shape[0] / image.channels);
    const Shape fitted_shape = shape.with(0, image.channels);
    fit_image(upright(std::move(image)), fitted_shape, options, sample.first(fitted));
    for (size_t at = fitted; at < sample.size(); at += fitted) std::copy_n(sample.data(), fitted, &sample[at]);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace tarn
