// TIFF, through libtiff. Reading chooses the pages that hold the image, and takes their numbers.
#include <charconv>
#include <cstdlib>
#include <optional>

#include "data/array_view.hpp"
#include "data/images/codecs/tiff_file.hpp"
#include "data/images/image.hpp"

namespace tarn {
namespace {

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
  bool is_plain(ImageUse use) const {
    const bool is_whole = bits == 8 || bits == 16 || bits == 32 || bits == 64;
    const bool is_packed = bits < 16 && (bits > 8 || use == ImageUse::Mask);
    const bool is_known =
        format == SAMPLEFORMAT_IEEEFP ? is_whole && bits > 8 : format <= SAMPLEFORMAT_INT && (is_whole || is_packed);
    return is_known && (photometric <= PHOTOMETRIC_RGB || (photometric == PHOTOMETRIC_PALETTE && samples == 1));
  }
  PixelType type() const {
    return format != SAMPLEFORMAT_UINT || bits > 16 ? PixelType::Float
                                                    : (bits <= 8 ? PixelType::Bits8 : PixelType::Bits16);
  }
  NumberType number() const {
    using enum NumberType::Kind;
    return {format == SAMPLEFORMAT_IEEEFP ? Float : (format == SAMPLEFORMAT_INT ? Signed : Unsigned),
            to_size(ceil_div<int64_t>(bits, 8))};
  }
  double area() const { return static_cast<double>(width) * static_cast<double>(height); }
  /// Whether it is `whole` at half the size or less, to within a pixel.
  bool is_preview_of(const TiffPage& whole) const {
    return whole.width <= Image::kMaxSide && whole.height <= Image::kMaxSide && 2 * width <= whole.width + 1 &&
           2 * height <= whole.height + 1 &&
           std::abs(width * whole.height - height * whole.width) <= std::max(whole.width, whole.height);
  }
  bool operator==(const TiffPage&) const = default;

  int64_t width;
  int64_t height;
  int64_t samples;
  int64_t bits;
  uint16_t format;
  uint16_t photometric;
};

void turn_to(const TiffFile& file, uint64_t offset) { file.check(TIFFSetSubDirectory(file.get(), offset) != 0); }

/// The offsets of the pages, without previews and the levels of a pyramid.
std::vector<uint64_t> find_full_pages(const TiffFile& file) {
  const uint64_t first = TIFFCurrentDirOffset(file.get());
  uint16_t count = 0;
  const uint64_t* start = nullptr;
  TIFFGetField(file.get(), TIFFTAG_SUBIFD, &count, &start);
  const std::vector<uint64_t> below_first(start, start + count);

  std::vector<std::pair<uint64_t, TiffPage>> pages;
  const auto look = [&] {
    if ((file.field<uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0)
      pages.emplace_back(TIFFCurrentDirOffset(file.get()), TiffPage(file));
  };
  for (look(); TIFFLastDirectory(file.get()) == 0; look()) file.check(TIFFReadDirectory(file.get()) != 0);
  // Scanners and cameras keep the picture below its preview.
  for (size_t at = 0; pages.empty() && at < below_first.size(); ++at) {
    turn_to(file, below_first[at]);
    look();
  }
  if (pages.empty()) return {first};

  const TiffPage largest = std::ranges::max(pages, {}, [](const auto& entry) { return entry.second.area(); }).second;
  std::vector<uint64_t> offsets;
  for (const auto& [offset, page] : pages) {
    if (page == largest) {
      offsets.push_back(offset);
    } else if (!page.is_preview_of(largest)) {
      fail("its pages differ in size or type: {}x{} of {} bits, and {}x{} of {}. Save a file for each.", largest.width,
           largest.height, largest.samples * largest.bits, page.width, page.height, page.samples * page.bits);
    }
  }
  return offsets;
}

/// Reads numbers of up to 15 bits, which follow each other without gaps, the highest bit first.
void unpack_row(const std::byte* row, const TiffPage& page, std::span<float> numbers) {
  uint32_t held = 0;
  int64_t held_bits = 0;
  for (float& number : numbers) {
    for (; held_bits < page.bits; held_bits += 8) held = held << 8 | std::to_integer<uint32_t>(*row++);
    held_bits -= page.bits;
    const auto value = static_cast<int32_t>(held >> held_bits & ((1U << page.bits) - 1));
    const bool is_negative = page.format == SAMPLEFORMAT_INT && value >> (page.bits - 1) != 0;
    number = static_cast<float>(is_negative ? value - (1 << page.bits) : value);
  }
}

/// Strips are tiles as wide as the page. Channels may lie together, or each in tiles of its own.
void add_plain_page(const TiffFile& file, const TiffPage& page, int64_t plane, int64_t first_channel, Decoded& image) {
  constexpr int64_t kMaxSpareTile = 8192;
  const bool tiled = TIFFIsTiled(file.get()) != 0;
  const int64_t width = tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
  const int64_t height = tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
                               : std::min<int64_t>(file.field(TIFFTAG_ROWSPERSTRIP, UINT32_MAX), page.height);
  const int64_t together = file.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : page.samples;
  const auto fits = [&](int64_t side, int64_t whole) {
    return side > 0 && side <= std::max(2 * whole, +kMaxSpareTile);
  };
  if (!fits(width, page.width) || !fits(height, page.height))
    fail("its tiles, {}x{}, are empty or past the limit of {} a side", width, height, kMaxSpareTile);
  const auto row_bytes = ceil_div<int64_t>(width * together * page.bits, 8);
  if (row_bytes * height > kMaxTiffBytes) fail("its tiles are past the limit of 2 GiB");
  const auto block = std::make_unique_for_overwrite<std::byte[]>(to_size(row_bytes * height));
  std::optional<ArrayView> rows;
  if (page.bits % 8 == 0)
    rows = ArrayView(nullptr, {block.get(), to_size(row_bytes * height)}, page.number(), {height, width * together});
  std::vector<float> numbers;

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
      if (left == 0 && first_channel + channel == 0) image.add_row();
      rows ? rows->read(row, numbers) : unpack_row(block.get() + row * row_bytes, page, numbers);
      const int64_t start =
          ((plane * page.height + top + row) * page.width + left) * image.channels + first_channel + channel;
      for (int64_t at = 0; at < std::min(width, page.width - left) * together; ++at)
        image.set(start + at * (image.channels / together), numbers[to_size(at)]);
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

/// A valid file that libtiff cannot decode is not to be called damaged.
void check_readable(const TiffFile& file, const TiffPage& page, ImageUse use) {
  const uint16_t compression = file.field(TIFFTAG_COMPRESSION, uint16_t{COMPRESSION_NONE});
  if (TIFFIsCODECConfigured(compression) == 0)
    fail("libtiff lacks its compression, number {}. Save it with Deflate or LZW.", compression);
  std::array<char, 1024> cause{};
  if (!page.is_plain(use) && TIFFRGBAImageOK(file.get(), cause.data()) == 0)
    fail("this kind of TIFF is not read ({}). Save it as grey or RGB, of 8 or 16 bits or floats.", cause.data());
}

std::vector<uint32_t> tiff_palette(const TiffFile& file, const TiffPage& page) {
  std::array<const uint16_t*, 3> maps{};
  if (page.photometric != PHOTOMETRIC_PALETTE || page.bits > 8 ||
      TIFFGetField(file.get(), TIFFTAG_COLORMAP, maps.data(), &maps[1], &maps[2]) == 0)
    return {};
  std::vector<uint32_t> palette(size_t{1} << page.bits);
  // Some programs write bytes where 16 bits belong.
  const bool has_bytes = std::ranges::all_of(
      maps, [&](const uint16_t* map) { return *std::max_element(map, map + palette.size()) < 256; });
  for (const uint16_t* map : maps) {
    for (size_t i = 0; i < palette.size(); ++i) palette[i] = palette[i] << 8 | map[i] >> (has_bytes ? 0 : 8);
  }
  return palette;
}

/// Whether a palette only tints counts: it has colour, and is a microscopy program's or rises evenly from black.
bool is_lookup_table(const std::vector<uint32_t>& palette, bool from_microscopy) {
  if (is_grey_palette(palette)) return false;
  bool is_ramp = palette.size() == 256;
  for (int i = 0; is_ramp && i < 256; ++i) {
    for (const int shift : {0, 8, 16}) {
      const auto level = [&](int at) { return static_cast<int>(palette[to_size(at)] >> shift & 255); };
      is_ramp = is_ramp && std::abs(level(i) - level(255) * i / 255) <= 1;
    }
  }
  return is_ramp || from_microscopy;
}

bool is_from_tifffile(const TiffFile& file) {
  return file.text(TIFFTAG_SOFTWARE).starts_with("tifffile") ||
         file.text(TIFFTAG_IMAGEDESCRIPTION).starts_with(R"({"shape")");
}

void describe_alpha(const TiffFile& file, const TiffPage& page, Decoded& image) {
  constexpr uint32_t kGeoKeyDirectory = 34735;
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  image.has_alpha = image.has_alpha && extras == 1 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
  if (!image.has_alpha) return;
  image.is_premultiplied = kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  // tifffile, GDAL and OpenCV mark any fourth band so, while a painting program means it.
  image.alpha_may_be_data = is_from_tifffile(file) || is_ome(file.text(TIFFTAG_IMAGEDESCRIPTION)) ||
                            TIFFFindField(file.get(), kGeoKeyDirectory, TIFF_ANY) != nullptr ||
                            (page.bits > 8 && file.text(TIFFTAG_SOFTWARE).empty());
}

std::optional<double> no_data_of(const TiffFile& file) {
  const std::string_view text = file.text(TIFFTAG_GDAL_NODATA);
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return std::nullopt;
  return value;
}

/// Turns numbers for which 0 is white into the usual ones, and spreads a single bit up to white.
void orient_levels(Decoded& image, const TiffPage& page, bool inverted) {
  const bool is_bilevel = page.bits == 1 && image.palette.empty();
  if (image.type == PixelType::Float || (!inverted && !is_bilevel)) return;
  const auto top = static_cast<float>((1 << page.bits) - 1);
  for (int64_t at = 0; at < image.pixel_count() * image.channels; at += image.has_alpha ? image.channels : 1)
    image.set(at, (inverted ? top - image.at(at) : image.at(at)) * (is_bilevel ? 255.0F : 1.0F));
}

}  // namespace

Decoded decode_tiff(std::span<const uint8_t> content, ImageUse use) {
  const TiffFile file(content);
  const std::vector<uint64_t> offsets = find_full_pages(file);
  turn_to(file, offsets.front());
  const TiffPage page(file);
  check_readable(file, page, use);
  const bool is_plain = page.is_plain(use);
  const std::string description(file.text(TIFFTAG_IMAGEDESCRIPTION));
  const TiffStack stack(description, std::ssize(offsets), page.samples,
                        (page.width > 1 ? 1 : 0) + (page.height > 1 ? 1 : 0) + (page.samples > 1 ? 1 : 0));
  const double claimed_bytes = stack.claimed * page.area() * static_cast<double>(page.samples * page.bits) / 8;
  if (offsets.size() == 1 && stack.claimed > 1 && !is_ome(description) &&
      claimed_bytes <= static_cast<double>(content.size()))
    fail("it is a stack of {} images with only one page, as ImageJ writes huge ones. Save it as OME-TIFF.",
         stack.claimed);
  if (!is_plain && stack.channels > 1) fail("its pages are channels, which need 8 bits or more");

  Decoded image;
  image.planes = std::ssize(offsets) / stack.channels;
  image.is_no_volume = stack.has_several_volumes || (stack.channels > 1 && image.planes == 1);
  image.type = is_plain ? page.type() : PixelType::Bits8;
  image.set_size(page.width, page.height,
                 is_plain ? page.samples * stack.channels : (page.photometric <= PHOTOMETRIC_MINISBLACK ? 1 : 3));
  if (image.pixel_count() * image.channels * bytes_of(image.type) >= kMaxTiffBytes)
    fail("it is past the limit of 2 GiB");
  image.orientation = std::clamp<int>(file.field(TIFFTAG_ORIENTATION), 1, 8);
  const uint16_t compression = file.field(TIFFTAG_COMPRESSION);
  image.is_lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
  image.no_data = no_data_of(file);
  describe_alpha(file, page, image);
  if (is_plain && image.channels == 1) image.palette = tiff_palette(file, page);
  image.has_lookup_table = is_lookup_table(image.palette, is_imagej(description) || is_ome(description));
  // In a mask, "0 is white" only says how to show the labels. A scanned bitmap means it, but tifffile's booleans do
  // not.
  const bool inverted = page.photometric == PHOTOMETRIC_MINISWHITE &&
                        (use == ImageUse::Picture || (page.bits == 1 && !is_from_tifffile(file)));

  for (int64_t plane = 0; plane < image.planes; ++plane) {
    for (int64_t channel = 0; channel < stack.channels; ++channel) {
      turn_to(file, offsets[to_size(stack.page_of(plane, channel))]);
      is_plain ? add_plain_page(file, page, plane, channel, image) : add_rgba_page(file, page, image);
    }
  }
  if (is_plain) orient_levels(image, page, inverted);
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
  const int64_t colors = image.channels == (image.has_alpha ? 4 : 3) ? 3 : 1;
  std::vector<uint16_t> extras(to_size(image.channels - colors), EXTRASAMPLE_UNSPECIFIED);
  if (image.has_alpha && !extras.empty()) extras.back() = EXTRASAMPLE_UNASSALPHA;
  std::vector<uint8_t> row(to_size(image.width * image.channels * bytes_of(image.type)));
  const uint8_t* source = image.pixels.data();
  for (int64_t plane = 0; plane < image.planes; ++plane) {
    set(TIFFTAG_IMAGEWIDTH, static_cast<uint32_t>(image.width));
    set(TIFFTAG_IMAGELENGTH, static_cast<uint32_t>(image.height));
    set(TIFFTAG_SAMPLESPERPIXEL, static_cast<int>(image.channels));
    set(TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * bytes_of(image.type)));
    set(TIFFTAG_SAMPLEFORMAT, image.type == PixelType::Float ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    set(TIFFTAG_PHOTOMETRIC,
        has_palette ? PHOTOMETRIC_PALETTE : (colors == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK));
    set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    set(TIFFTAG_ROWSPERSTRIP, TIFFDefaultStripSize(file.get(), 0));
    set(TIFFTAG_SOFTWARE, "Tarn");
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
