// PNG is written with zlib alone, so that a report has its pictures in every build.
#include <zlib.h>

#include <bit>

#include "config/files.hpp"
#include "config/text.hpp"
#include "data/bad_items.hpp"
#include "data/images/image.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using Bytes = std::vector<uint8_t>;

void append_big_endian(Bytes& bytes, uint64_t number, int count = 4) {
  while (count-- > 0) bytes.push_back(static_cast<uint8_t>(number >> (8 * count)));
}

void append_chunk(Bytes& png, std::string_view type, const Bytes& content) {
  append_big_endian(png, content.size());
  const size_t start = png.size();
  png.insert(png.end(), type.begin(), type.end());
  png.insert(png.end(), content.begin(), content.end());
  append_big_endian(png, crc32_z(0, &png[start], png.size() - start));
}

Bytes compressed_rows(const Image& image) {
  const size_t pitch = image.pixels.size() / to_size(image.height);
  const size_t swap = image.type == PixelType::Bits16 && std::endian::native == std::endian::little ? 1 : 0;
  Bytes rows;
  rows.reserve(image.pixels.size() + to_size(image.height));
  for (size_t start = 0; start < image.pixels.size(); start += pitch) {
    rows.push_back(0);  // no filter
    for (size_t at = start; at < start + pitch; ++at) rows.push_back(image.pixels[at ^ swap]);
  }
  const auto bytes = static_cast<uInt>(rows.size());
  uLongf size = compressBound(bytes);
  const auto result = std::make_unique_for_overwrite<uint8_t[]>(size);
  const int status = compress2(result.get(), &size, rows.data(), bytes, Z_BEST_SPEED);
  if (status != Z_OK) fail("cannot compress a picture: {}", zError(status));
  return {result.get(), result.get() + size};
}

}  // namespace

Bytes encode_png(const Image& image) {
  constexpr std::array<uint8_t, 4> kColorTypes{0, 4, 2, 6};
  constexpr uint8_t kWithPalette = 3;
  if (image.planes > 1 || image.type == PixelType::Float || image.channels > 4)
    fail("PNG holds one plane of whole numbers, with up to four channels. Use TIFF.");
  const bool has_palette = !image.palette.empty() && image.type == PixelType::Bits8;
  Bytes header;
  append_big_endian(header, to_size(image.width));
  append_big_endian(header, to_size(image.height));
  append_big_endian(header, to_size(8 * bytes_of(image.type)), 1);
  header.push_back(has_palette ? kWithPalette : kColorTypes.at(to_size(image.channels - 1)));
  append_big_endian(header, 0, 3);
  Bytes png{0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};
  append_chunk(png, "IHDR", header);
  if (has_palette) {
    Bytes colors;
    const size_t count = std::clamp<size_t>(image.palette.size(), std::ranges::max(image.pixels) + 1U, 256);
    for (size_t i = 0; i < count; ++i) append_big_endian(colors, i < image.palette.size() ? image.palette[i] : 0, 3);
    append_chunk(png, "PLTE", colors);
  }
  append_chunk(png, "IDAT", compressed_rows(image));
  append_chunk(png, "IEND", {});
  return png;
}

void write_image(const std::filesystem::path& path, const Image& image) {
  const Bytes bytes = with_place(path_text(path), [&] {
    check_image(image);
    if (!image.palette.empty() && image.channels != 1) fail("an image with a palette has one channel");
    if (!has_extension(path, {".png", ".tif", ".tiff"})) fail("images are written as .png or .tif");
    return has_extension(path, {".png"}) ? encode_png(image) : encode_tiff(image);
  });
  write_atomically(path, {std::as_bytes(std::span(bytes))});
}

}  // namespace tarn
