// Stands in for the decoders in a build without libjpeg and libpng.
#include "data/images/image.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

[[noreturn]] void refuse() {
  fail("this build cannot read images. Install libjpeg and libpng (see docs/data.md) and build again.");
}

}  // namespace

void require_image_decoders() { refuse(); }
Image decode_jpeg(std::span<const uint8_t> /*file*/) { refuse(); }
Image decode_png(std::span<const uint8_t> /*file*/) { refuse(); }

}  // namespace tarn
