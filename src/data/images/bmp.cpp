// Windows and OS/2 bitmaps: with a palette, plain or run-length coded, or with 16, 24 or 32 bits a pixel.
#include <array>

#include "data/images/image.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

enum Compression : uint8_t { kPlain, kRuns8, kRuns4, kMasks };

constexpr size_t kFileHeaderBytes = 14;
constexpr size_t kOs2HeaderBytes = 12;
constexpr size_t kMasksOffset = 54;

class BmpReader {
 public:
  BmpReader(std::span<const uint8_t> file, ImageUse use) : file_(file), start_(number(10, 4)) {
    const size_t header_bytes = number(kFileHeaderBytes, 4);
    const bool os2 = header_bytes == kOs2HeaderBytes;
    const auto side = [&](size_t axis) -> int64_t {
      return static_cast<int32_t>(os2 ? number(18 + 2 * axis, 2) : number(18 + 4 * axis, 4));
    };
    bits_ = number(os2 ? 24 : 28, 2);
    compression_ = os2 ? 0 : number(30, 4);
    top_down_ = side(1) < 0;
    const bool indexed = bits_ == 1 || bits_ == 4 || bits_ == 8;
    const bool whole_words = bits_ == 16 || bits_ == 32;
    const std::array supported{indexed || whole_words || bits_ == 24, bits_ == 8, bits_ == 4, whole_words};
    if (compression_ > kMasks || !supported[compression_]) {
      fail("a BMP with {} bits a pixel and compression {} is not supported", bits_, compression_);
    }
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
    // Only the longer headers have a mask for alpha.
    for (size_t c = 0; compression_ == kMasks && c < (header_bytes >= 56 ? 4 : 3); ++c) {
      masks_[c] = number(kMasksOffset + 4 * c, 4);
    }
    image_.set_size(side(0), std::abs(side(1)), masks_[3] != 0 ? 4 : 3);
    const size_t entry_bytes = os2 ? 3 : 4;
    for (size_t at = kFileHeaderBytes + header_bytes; indexed && at + entry_bytes <= start_ && palette_.size() < 256;
         at += entry_bytes) {
      palette_.push_back(number(at, 3));
    }
    // Grey levels are a mask's numbers already, but colours only show them.
    if (use == ImageUse::Mask && !is_grey_palette(palette_)) {
      image_.set_size(image_.width, image_.height, 1);
      image_.palette = palette_;
    }
  }

  Decoded read() && {
    if (compression_ == kRuns8 || compression_ == kRuns4) {
      follow_runs([](int64_t, int64_t, uint32_t) {});  // finds a damaged file before memory is spent on it
      image_.pixels.resize(image_.row_bytes() * to_size(image_.height));
      follow_runs([&](int64_t x, int64_t y, uint32_t value) { put(x, y, value); });
      return std::move(image_);
    }
    const size_t stride = round_up<size_t>(to_size(image_.width) * bits_, 32) / 8;
    require(start_ + stride * to_size(image_.height - 1) + ceil_div<size_t>(to_size(image_.width) * bits_, 8));
    image_.pixels.resize(image_.row_bytes() * to_size(image_.height));
    for (int64_t y = 0; y < image_.height; ++y) {
      for (int64_t x = 0; x < image_.width; ++x) put(x, y, value_in(start_ + stride * to_size(y), to_size(x)));
    }
    return std::move(image_);
  }

 private:
  void require(size_t bytes) const {
    if (bytes > file_.size()) fail("truncated: at least {} bytes are missing", bytes - file_.size());
  }

  uint32_t number(size_t at, size_t bytes) const {
    require(at + bytes);
    uint32_t value = 0;
    while (bytes-- > 0) value = value << 8 | file_[at + bytes];
    return value;
  }

  /// Pixel `index` of those packed from `at` on.
  uint32_t value_in(size_t at, size_t index) const {
    const size_t bit = index * bits_;
    if (bits_ >= 8) return number(at + bit / 8, bits_ / 8);
    return number(at + bit / 8, 1) >> (8 - bits_ - bit % 8) & ((1U << bits_) - 1);
  }

  void put(int64_t x, int64_t y, uint32_t value) {
    if (bits_ <= 8) {
      if (value >= palette_.size()) fail("damaged: colour {} is not in its palette", value);
      value = image_.palette.empty() ? palette_[value] : value * 0x010101;
    }
    const size_t first = to_size(((top_down_ ? y : image_.height - 1 - y) * image_.width + x) * image_.channels);
    for (size_t c = 0; c < to_size(image_.channels); ++c) {
      if (masks_[c] != 0)
        image_.pixels[first + c] = static_cast<uint8_t>(uint64_t{value & masks_[c]} * 255 / masks_[c]);
    }
  }

  /// Pairs of a count and a value. After a count of zero, the value is a command or the length of a plain stretch.
  template <class Visit>
  void follow_runs(Visit visit) const {
    int64_t x = 0;
    int64_t y = 0;
    for (size_t at = start_; y < image_.height;) {
      const size_t count = number(at, 1);
      const size_t command = number(at + 1, 1);
      at += 2;
      if (count > 0 || command > 2) {
        for (size_t i = 0; i < (count > 0 ? count : command); ++i, ++x) {
          if (x < image_.width) visit(x, y, count > 0 ? value_in(at - 1, i % (8 / bits_)) : value_in(at, i));
        }
        if (count == 0) at += round_up<size_t>(command * bits_, 16) / 8;
      } else if (command == 0) {
        x = 0;
        ++y;
      } else if (command == 1) {
        return;
      } else {
        x += number(at++, 1);
        y += number(at++, 1);
      }
    }
  }

  std::span<const uint8_t> file_;
  size_t start_;
  size_t bits_ = 0;
  uint32_t compression_ = kPlain;
  bool top_down_ = false;
  /// Red, green, blue and alpha.
  std::array<uint32_t, 4> masks_{0xff0000, 0xff00, 0xff, 0};
  std::vector<uint32_t> palette_;
  Decoded image_;
};

}  // namespace

Decoded decode_bmp(std::span<const uint8_t> file, ImageUse use) { return BmpReader(file, use).read(); }

}  // namespace tarn
