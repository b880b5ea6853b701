#include <webp/decode.h>

#include <cstring>

#include "data/images/image.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// libwebp's decoder passes over the chunk with the EXIF data.
int webp_orientation(std::span<const uint8_t> file) {
  constexpr size_t kHeaderBytes = 8;
  for (size_t at = 12; at + kHeaderBytes <= file.size();) {
    const std::span<const uint8_t> rest = file.subspan(at + kHeaderBytes);
    size_t bytes = 0;
    for (size_t i = kHeaderBytes; i-- > 4;) bytes = bytes << 8 | file[at + i];
    if (std::memcmp(&file[at], "EXIF", 4) == 0) return exif_orientation(rest.first(std::min(bytes, rest.size())));
    at += kHeaderBytes + round_up<size_t>(bytes, 2);
  }
  return 1;
}

}  // namespace

Decoded decode_webp(std::span<const uint8_t> file, ImageUse /*use*/) {
  constexpr int kLossless = 2;
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(file.data(), file.size(), &features) != VP8_STATUS_OK) fail("damaged WebP: bad header");
  if (features.has_animation != 0) fail("an animated WebP is no single image");
  Decoded image;
  image.set_size(features.width, features.height, features.has_alpha != 0 ? 4 : 3);
  image.orientation = webp_orientation(file);
  image.is_lossy = features.format != kLossless;
  image.pixels.resize(image.row_bytes() * to_size(image.height));
  const auto decode = image.has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(file.data(), file.size(), image.pixels.data(), image.pixels.size(), static_cast<int>(image.row_bytes())) ==
      nullptr) {
    fail("damaged WebP: its pixels cannot be decoded");
  }
  return image;
}

}  // namespace tarn
