// From an image file to pixels: decode, merge the channels, turn upright.
#include "data/images/image.hpp"

#include <algorithm>
#include <fstream>

#include "config/files.hpp"
#include "config/text.hpp"
#include "data/bad_items.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;
constexpr size_t kSignatureBytes = 18;

using Decode = Decoded (*)(std::span<const uint8_t> file, ImageUse use);

/// By content, since extensions are often wrong. Null if it is no image.
Decode decoder_for(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xff\xd8\xff")) return decode_jpeg;
  if (start.starts_with("\x89PNG")) return decode_png;
  for (const std::string_view mark : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(mark)) return decode_tiff;
  }
  if (start.size() < kSignatureBytes) return nullptr;
  if (start.starts_with("RIFF") && start.substr(8).starts_with("WEBP")) return decode_webp;
  // Text may start with BM too, but does not go on with the small size of a header.
  return start.starts_with("BM") && start[16] == 0 && start[17] == 0 ? decode_bmp : nullptr;
}

Decoded read_upright(const std::filesystem::path& path, ImageUse use, const std::function<void(Decoded&)>& prepare) {
  InputFile file = open_input(path);
  return with_place(path_text(path), [&] {
    if (file.size > kMaxFileBytes) fail("an image file is limited to 1 GiB");
    std::vector<uint8_t> content(file.size);
    if (!file.stream.read(reinterpret_cast<char*>(content.data()), std::ssize(content))) fail("cannot read all of it");
    Decoded image = decode_image(content, use);
    content = std::vector<uint8_t>();
    prepare(image);
    Image& pixels = image;
    pixels = upright(std::move(pixels), image.orientation);
    if (image.removed_alpha) image.removed_alpha = upright(std::move(*image.removed_alpha), image.orientation);
    return image;
  });
}

}  // namespace

void Decoded::set_size(int64_t new_width, int64_t new_height, int64_t new_channels) {
  if (new_width < 1 || new_height < 1) fail("its size, {}x{}, is not valid", new_width, new_height);
  if (new_width > kMaxSide || new_height > kMaxSide || new_width * new_height * planes > kMaxPixels) {
    fail("its size, {}, is past the limit of {} million pixels or {} a side",
         size_text({planes, new_height, new_width}), kMaxPixels / 1'000'000, kMaxSide);
  }
  width = new_width;
  height = new_height;
  channels = new_channels;
  has_alpha = channels == 2 || channels == 4;
}

uint8_t* Decoded::add_row() {
  pixels.reserve(row_bytes() * to_size(planes * height));
  pixels.resize(pixels.size() + row_bytes());
  return &pixels[pixels.size() - row_bytes()];
}

Decoded decode_image(std::span<const uint8_t> file, ImageUse use) {
  if (file.empty()) fail("the file is empty");
  const Decode decode = decoder_for({reinterpret_cast<const char*>(file.data()), file.size()});
  if (decode == nullptr) fail("not a {} image", kImageFormats);
  return decode(file, use);
}

int exif_orientation(std::span<const uint8_t> exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  if (exif.size() >= kExifPrefix.size() && std::ranges::equal(exif.first(kExifPrefix.size()), kExifPrefix))
    exif = exif.subspan(kExifPrefix.size());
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
  return has_extension(path, {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"});
}

bool is_image_file(const std::filesystem::path& path) {
  if (has_image_extension(path)) return true;
  std::string start(kSignatureBytes, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), kSignatureBytes);
  return decoder_for(start) != nullptr;
}

Shape image_shape(const Preprocessing& options) {
  const Shape shape(options.shape);
  if (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3)) {
    fail("images need model.input, or else data.shape, to be [1 or 3, height, width], but it is {}", shape.str());
  }
  return shape;
}

Decoded read_picture(const std::filesystem::path& path, int64_t channels, std::string_view background) {
  return read_upright(path, ImageUse::Picture, [&](Decoded& decoded) {
    Image& image = decoded;
    check_has_data(image, decoded.no_data);
    if (decoded.has_lookup_table && channels != 3) image.palette.clear();
    if (!image.palette.empty()) image = without_palette(image);
    if (image.has_alpha) settle_alpha(decoded, channels, background);
    if (channels > 0) image = with_channels(std::move(image), channels);
  });
}

Decoded read_mask(const std::filesystem::path& path) {
  return read_upright(path, ImageUse::Mask, [](Decoded& decoded) {
    if (decoded.is_lossy)
      fail("a mask cannot have JPEG's or WebP's lossy compression, which changes its values. Use PNG.");
    Image& mask = decoded;
    mask = as_mask(std::move(mask));
    if (decoded.no_data) mark_no_data(mask, *decoded.no_data);
  });
}

Image read_fitted(const std::filesystem::path& path, const Preprocessing& options) {
  Image image = read_picture(path, image_shape(options)[0], options.alpha);
  if (image.planes > 1) fail("{}: has {} pages, but a sample is one picture", path_text(path), image.planes);
  return fit_image(std::move(image), options);
}

Image read_image(const std::filesystem::path& path, int64_t channels) { return read_picture(path, channels, "white"); }

}  // namespace tarn
