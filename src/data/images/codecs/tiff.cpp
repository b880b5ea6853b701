#include <tiffio.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

#include "data/array_view.hpp"
#include "data/images/image.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr int64_t kMaxTiffBytes = int64_t{1} << 31;

/// A TIFF file in memory, whose errors become exceptions.
class TiffFile {
 public:
  /// Writes a new file if `content` is empty.
  explicit TiffFile(std::span<const uint8_t> content) : content_(content) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxTiffBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", content.empty() ? "w" : "rm", this, read, write, seek, [](thandle_t) { return 0; },
        [](thandle_t file) -> toff_t { return self(file).content_.size(); }, nullptr, nullptr, options.get()));
    check(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  void check(bool good) const {
    if (!good) fail("damaged TIFF: {}", message_.data());
  }
  bool has_failed() const { return message_.front() != 0; }

  template <class T = uint16_t>
  T field(uint32_t tag, T absent = 0) const {
    TIFFGetField(get(), tag, &absent);
    return absent;
  }

  std::vector<uint8_t> finish() {
    tiff_.reset();
    return std::move(written_);
  }

 private:
  static TiffFile& self(thandle_t file) { return *static_cast<TiffFile*>(file); }

  static int keep_message(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format, va_list values) {
    std::vsnprintf(self(file).message_.data(), self(file).message_.size(), format, values);
    return 1;
  }

  static tmsize_t read(thandle_t handle, void* target, tmsize_t bytes) {
    TiffFile& file = self(handle);
    const auto rest = file.content_.subspan(std::min<size_t>(file.position_, file.content_.size()));
    const size_t count = std::min(to_size(bytes), rest.size());
    std::copy_n(rest.data(), count, static_cast<uint8_t*>(target));
    file.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static tmsize_t write(thandle_t handle, void* source, tmsize_t bytes) try {
    TiffFile& file = self(handle);
    file.written_.resize(std::max<size_t>(file.written_.size(), file.position_ + to_size(bytes)));
    std::copy_n(static_cast<const uint8_t*>(source), bytes, file.written_.data() + file.position_);
    file.position_ += to_size(bytes);
    file.content_ = file.written_;
    return bytes;
  } catch (const std::bad_alloc&) {
    return -1;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    TiffFile& file = self(handle);
    return file.position_ = offset + (from == SEEK_SET ? 0 : from == SEEK_CUR ? file.position_ : file.content_.size());
  }

  std::span<const uint8_t> content_;
  std::vector<uint8_t> written_;
  toff_t position_ = 0;
  std::array<char, 200> message_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// How the current page stores its pixels.
struct TiffPage {
  explicit TiffPage(const TiffFile& file)
      : width(file.field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(file.field<uint32_t>(TIFFTAG_IMAGELENGTH)),
        samples(file.field(TIFFTAG_SAMPLESPERPIXEL, uint16_t{1})),
        bits(file.field(TIFFTAG_BITSPERSAMPLE, uint16_t{1})),
        format(file.field(TIFFTAG_SAMPLEFORMAT, uint16_t{SAMPLEFORMAT_UINT})),
        photometric(file.field(TIFFTAG_PHOTOMETRIC, uint16_t{PHOTOMETRIC_MINISBLACK})) {}

  /// Whether its numbers can be taken as they are. libtiff turns all others into RGBA.
  bool is_plain() const {
    const bool is_known = format == SAMPLEFORMAT_IEEEFP ? bits > 8 : format <= SAMPLEFORMAT_INT;
    return is_known && (bits == 8 || bits == 16 || bits == 32 || bits == 64) &&
           (photometric <= PHOTOMETRIC_RGB || (photometric == PHOTOMETRIC_PALETTE && bits == 8 && samples == 1));
  }
  PixelType type() const {
    if (!is_plain()) return PixelType::Bits8;
    return format != SAMPLEFORMAT_UINT || bits > 16 ? PixelType::Float
                                                    : (bits == 8 ? PixelType::Bits8 : PixelType::Bits16);
  }
  NumberType number() const {
    using enum NumberType::Kind;
    return {format == SAMPLEFORMAT_IEEEFP ? Float : (format == SAMPLEFORMAT_INT ? Signed : Unsigned),
            to_size(bits / 8)};
  }
  bool operator==(const TiffPage&) const = default;

  int64_t width;
  int64_t height;
  int64_t samples;
  int64_t bits;
  uint16_t format;
  uint16_t photometric;
};

bool is_thumbnail(const TiffFile& file) {
  return (file.field<uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
}

/// Strips are tiles as wide as the page. Channels may lie together, or each in tiles of its own.
void add_plain_page(const TiffFile& file, const TiffPage& page, Decoded& image) {
  const bool tiled = TIFFIsTiled(file.get()) != 0;
  const int64_t width = tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
  const int64_t height = tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
                               : std::min<int64_t>(file.field(TIFFTAG_ROWSPERSTRIP, UINT32_MAX), page.height);
  const int64_t together = file.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : page.samples;
  const auto fits = [](int64_t side, int64_t whole) { return side > 0 && side <= std::max<int64_t>(2 * whole, 1024); };
  if (!fits(width, page.width) || !fits(height, page.height)) fail("damaged TIFF: its tiles are {}x{}", width, height);
  const int64_t row_bytes = width * together * page.bits / 8;
  if (row_bytes * height > kMaxTiffBytes) fail("its tiles are past the limit of 2 GiB");
  const auto block = std::make_unique_for_overwrite<std::byte[]>(to_size(row_bytes * height));
  const ArrayView rows(nullptr, {block.get(), to_size(row_bytes * height)}, page.number(), {height, width * together});
  std::vector<float> numbers;
  const bool inverted = page.photometric == PHOTOMETRIC_MINISWHITE && image.type != PixelType::Float;
  const int64_t first_row = std::ssize(image.pixels) / static_cast<int64_t>(image.row_bytes());

  const auto copy_block = [&](int64_t top, int64_t left, int64_t channel) {
    const auto [x, y, sample] =
        std::tuple(static_cast<uint32_t>(left), static_cast<uint32_t>(top), static_cast<uint16_t>(channel));
    const int64_t used = std::min(height, page.height - top);
    const tmsize_t got = tiled ? TIFFReadEncodedTile(file.get(), TIFFComputeTile(file.get(), x, y, 0, sample),
                                                     block.get(), row_bytes * height)
                               : TIFFReadEncodedStrip(file.get(), TIFFComputeStrip(file.get(), y, sample), block.get(),
                                                      row_bytes * used);
    file.check(got >= row_bytes * used);
    numbers.resize(to_size(width * together));  // only now, since a header alone can claim gigabytes
    for (int64_t row = 0; row < used; ++row) {
      if (left == 0 && channel == 0) image.add_row();
      rows.read(row, numbers);
      const int64_t start = ((first_row + top + row) * page.width + left) * page.samples + channel;
      for (int64_t at = 0; at < std::min(width, page.width - left) * together; ++at) {
        const float number = numbers[to_size(at)];
        image.set(start + at * (page.samples / together), inverted ? image.white() - number : number);
      }
    }
  };
  for (int64_t top = 0; top < page.height; top += height) {
    for (int64_t left = 0; left < page.width; left += width) {
      for (int64_t channel = 0; channel < page.samples; channel += together) copy_block(top, left, channel);
    }
  }
}

void add_rgba_page(const TiffFile& file, const TiffPage& page, Decoded& image) {
  const auto raster = std::make_unique_for_overwrite<uint32_t[]>(to_size(page.width * page.height));
  // Asking for the file's own orientation leaves the rows as they are.
  file.check(TIFFReadRGBAImageOriented(file.get(), static_cast<uint32_t>(page.width),
                                       static_cast<uint32_t>(page.height), raster.get(), image.orientation, 1) != 0);
  for (const uint32_t* pixel = raster.get(); pixel < raster.get() + page.width * page.height;) {
    uint8_t* target = image.add_row();
    for (int64_t x = 0; x < page.width; ++x, ++pixel) {
      for (int64_t c = 0; c < image.channels; ++c) *target++ = static_cast<uint8_t>(*pixel >> (8 * c));
    }
  }
}

/// All but the pixels, from the first page.
void describe_tiff(const TiffFile& file, const TiffPage& page, Decoded& image) {
  image.type = page.type();
  image.set_size(page.width, page.height,
                 page.is_plain() ? page.samples : (page.photometric <= PHOTOMETRIC_MINISBLACK ? 1 : 3));
  if (image.cells() * image.channels * bytes_of(image.type) >= kMaxTiffBytes) fail("it is past the limit of 2 GiB");
  image.orientation = std::clamp<int>(file.field(TIFFTAG_ORIENTATION), 1, 8);
  const uint16_t compression = file.field(TIFFTAG_COMPRESSION);
  image.is_lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  image.has_alpha = image.has_alpha && extras == 1 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
  std::array<const uint16_t*, 3> maps{};
  if (!page.is_plain() || page.photometric != PHOTOMETRIC_PALETTE) return;
  if (TIFFGetField(file.get(), TIFFTAG_COLORMAP, maps.data(), &maps[1], &maps[2]) == 0) return;
  image.palette.resize(256);
  for (const uint16_t* map : maps) {
    for (size_t i = 0; i < 256; ++i) image.palette[i] = image.palette[i] << 8 | map[i] >> 8;
  }
}

/// ImageJ keeps channels and times as further pages, which would be taken for planes.
void refuse_hyperstack(const TiffFile& file) {
  const std::string_view text = file.field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const auto has = [&](std::string_view key) { return text.find(key) != std::string_view::npos; };
  if (text.starts_with("ImageJ") && (has("\nchannels=") || (has("\nframes=") && has("\nslices="))))
    fail("its pages are ImageJ's channels or times, not planes. Save it as RGB, or as a .npy array.");
}

}  // namespace

Decoded decode_tiff(std::span<const uint8_t> content) {
  const TiffFile file(content);
  const TiffPage first(file);
  Decoded image;
  while (TIFFLastDirectory(file.get()) == 0) {
    file.check(TIFFReadDirectory(file.get()) != 0);
    if (is_thumbnail(file)) continue;
    if (TiffPage(file) != first) fail("page {} differs from the first in size or type", image.planes + 1);
    ++image.planes;
  }
  file.check(TIFFSetDirectory(file.get(), 0) != 0);
  if (image.planes > 1) refuse_hyperstack(file);
  describe_tiff(file, first, image);
  for (int64_t plane = 0; plane < image.planes; ++plane) {
    for (bool moves_on = plane > 0; moves_on; moves_on = is_thumbnail(file))
      file.check(TIFFReadDirectory(file.get()) != 0);
    (first.is_plain() ? add_plain_page : add_rgba_page)(file, first, image);
  }
  return image;
}

std::vector<uint8_t> encode_tiff(const Image& image) {
  TiffFile file({});
  const auto set = [&](uint32_t tag, auto... values) { TIFFSetField(file.get(), tag, values...); };
  const bool has_palette = !image.palette.empty() && image.type == PixelType::Bits8;
  std::array<std::array<uint16_t, 256>, 3> maps{};
  for (size_t i = 0; has_palette && i < std::min<size_t>(image.palette.size(), 256); ++i) {
    for (size_t c = 0; c < 3; ++c) maps[c][i] = static_cast<uint16_t>((image.palette[i] >> (16 - 8 * c) & 255) * 257);
  }
  const std::vector<uint16_t> extras(to_size(image.channels == 3 ? 0 : image.channels - 1), EXTRASAMPLE_UNSPECIFIED);
  std::vector<uint8_t> row(to_size(image.width * image.channels * bytes_of(image.type)));
  const uint8_t* source = image.pixels.data();
  for (int64_t plane = 0; plane < image.planes; ++plane) {
    set(TIFFTAG_IMAGEWIDTH, static_cast<uint32_t>(image.width));
    set(TIFFTAG_IMAGELENGTH, static_cast<uint32_t>(image.height));
    set(TIFFTAG_SAMPLESPERPIXEL, static_cast<int>(image.channels));
    set(TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * bytes_of(image.type)));
    set(TIFFTAG_SAMPLEFORMAT, image.type == PixelType::Float ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    set(TIFFTAG_PHOTOMETRIC,
        has_palette ? PHOTOMETRIC_PALETTE : (image.channels == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK));
    set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    set(TIFFTAG_ROWSPERSTRIP, TIFFDefaultStripSize(file.get(), 0));
    if (has_palette) set(TIFFTAG_COLORMAP, maps[0].data(), maps[1].data(), maps[2].data());
    if (!extras.empty()) set(TIFFTAG_EXTRASAMPLES, static_cast<int>(extras.size()), extras.data());
    for (uint32_t y = 0; y < image.height; ++y, source += row.size()) {
      std::copy_n(source, row.size(), row.data());  // libtiff may change what it is given
      TIFFWriteScanline(file.get(), row.data(), y, 0);
    }
    TIFFWriteDirectory(file.get());
    file.check(!file.has_failed());
  }
  return file.finish();
}

}  // namespace tarn
