// Stands in for the decoders in a build without the image libraries.
#include "data/images/image.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

[[noreturn]] void refuse() {
  fail("this build cannot read images. Install their libraries (see docs/reference/data.md) and build again.");
}

}  // namespace

void require_image_decoders() { refuse(); }
Decoded decode_jpeg(std::span<const uint8_t> /*file*/, ImageUse /*use*/) { refuse(); }
Decoded decode_png(std::span<const uint8_t> /*file*/, ImageUse /*use*/) { refuse(); }
Decoded decode_tiff(std::span<const uint8_t> /*file*/, ImageUse /*use*/) { refuse(); }
Decoded decode_webp(std::span<const uint8_t> /*file*/, ImageUse /*use*/) { refuse(); }
std::vector<uint8_t> encode_tiff(const Image& /*image*/) { refuse(); }

}  // namespace tarn
