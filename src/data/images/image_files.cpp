// Images and .npy arrays alike, as inputs and targets of any size.
#include <utility>

#include "config/files.hpp"
#include "config/text.hpp"
#include "data/bad_items.hpp"
#include "data/csv/signals.hpp"
#include "data/images/image.hpp"
#include "data/normalization.hpp"
#include "data/readers.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

bool is_npy(const std::filesystem::path& path) { return has_extension(path, {".npy"}); }

ChannelAxis find_channel_axis(const Shape& shape, const Preprocessing& options, int64_t channels) {
  const int axes = static_cast<int>(options.shape.size()) - 1;
  if (shape.rank() == axes) return ChannelAxis::None;
  if (shape.rank() != axes + 1)
    fail("has the shape {}, but a sample has {} axes and perhaps channels. Save a file for each.", shape.str(), axes);
  const auto [first, last] = std::pair(shape[0], shape[axes]);
  const bool is_last =
      options.channels_last.value_or(channels > 0 ? last == channels && first != channels : last < first);
  return is_last ? ChannelAxis::Last : ChannelAxis::First;
}

ImageFile read_npy_image(const std::filesystem::path& path, const Preprocessing& options, int64_t channels,
                         ImageUse use) {
  const ArrayView view = map_arrays(path, Preprocessing()).front().view;
  return with_place(path_text(path), [&]() -> ImageFile {
    if (view.type().is_text()) fail("holds text, not numbers");
    const ArrayView whole = view.as_one_row();
    const Shape& shape = whole.row_shape();
    const ChannelAxis axis = find_channel_axis(shape, options, channels);
    const int64_t own = axis == ChannelAxis::None ? 1 : shape[axis == ChannelAxis::First ? 0 : shape.rank() - 1];
    SpatialSize sides{1, 1, 1};
    std::copy_backward(shape.begin() + (axis == ChannelAxis::First ? 1 : 0),
                       shape.end() - (axis == ChannelAxis::Last ? 1 : 0), sides.end());
    if (shape.elements() > Image::kMaxPixels * own) fail("it is past the limit of 128 million pixels");
    const bool is_pixels = view.type().kind == NumberType::Kind::Unsigned && view.type().size <= 2;
    Image image = Image::blank(
        sides, own, !is_pixels ? PixelType::Float : (view.type().size == 1 ? PixelType::Bits8 : PixelType::Bits16));
    std::vector<float> numbers(to_size(shape.elements()));
    whole.read(0, numbers);
    for (int64_t at = 0; at < shape.elements(); ++at)
      image.set(axis == ChannelAxis::First ? at % image.pixel_count() * own + at / image.pixel_count() : at,
                numbers[to_size(at)]);
    if (use == ImageUse::Mask) return {as_mask(std::move(image)), axis};
    check_has_data(image);
    return {with_channels(std::move(image), channels > 0 ? channels : own), axis};
  });
}

Image one_sample(Decoded decoded, const std::filesystem::path& path, const Preprocessing& options) {
  if (decoded.is_no_volume && options.shape.size() == 4) {
    fail("{}: says that its pages are {}, but model.input is a volume. Save each volume with the axes ZYX or ZCYX.",
         path_text(path), decoded.planes > 1 ? "volumes at several times" : "channels");
  }
  return std::move(static_cast<Image&>(decoded));
}

}  // namespace

ImageFile read_image_file(const std::filesystem::path& path, const Preprocessing& options, int64_t channels) {
  if (is_npy(path)) return read_npy_image(path, options, channels, ImageUse::Picture);
  if (csv::is_signal_table(path, options)) return {csv::read_signal(path, options), ChannelAxis::Last};
  Decoded picture = read_picture(path, channels, options.alpha);
  std::optional<Image> alpha = std::exchange(picture.removed_alpha, std::nullopt);
  return {one_sample(std::move(picture), path, options), std::nullopt, std::move(alpha)};
}

Image read_mask_file(const std::filesystem::path& path, const Preprocessing& options) {
  if (is_npy(path)) return read_npy_image(path, options, 0, ImageUse::Mask).image;
  return one_sample(read_mask(path), path, options);
}

void write_array(const std::filesystem::path& path, const Image& image, int axes, ChannelAxis channel_axis) {
  if (channel_axis == ChannelAxis::None && image.channels > 1) channel_axis = ChannelAxis::First;
  const SpatialSize sides = image.size();
  std::vector sizes(sides.end() - axes, sides.end());
  if (channel_axis != ChannelAxis::None)
    sizes.insert(channel_axis == ChannelAxis::First ? sizes.begin() : sizes.end(), image.channels);
  const size_t bytes = to_size(bytes_of(image.type));
  std::vector<uint8_t> numbers = image.pixels;
  for (int64_t at = 0; channel_axis == ChannelAxis::First && at < image.pixel_count() * image.channels; ++at) {
    const size_t source = to_size(at % image.pixel_count() * image.channels + at / image.pixel_count());
    std::copy_n(&image.pixels[source * bytes], bytes, &numbers[to_size(at) * bytes]);
  }
  const std::string header =
      npy_header({image.type == PixelType::Float ? NumberType::Kind::Float : NumberType::Kind::Unsigned, bytes}, sizes);
  write_atomically(path, {std::as_bytes(std::span(header)), std::as_bytes(std::span(numbers))});
}

std::vector<std::filesystem::path> list_image_files(const std::filesystem::path& path, const Preprocessing& options) {
  if (!is_folder(path)) {
    open_input(path);
    return {path};
  }
  std::vector<std::filesystem::path> files;
  for_each_file(path, [&](const std::filesystem::path& file) {
    if (is_npy(file) || csv::is_signal_table(file, options) || is_image_file(file)) files.push_back(file);
  });
  if (files.empty() && options.shape.size() == 2) fail("{}: holds no tables, and no .npy arrays", path_text(path));
  if (files.empty()) fail("{}: holds no {} images, and no .npy arrays", path_text(path), kImageFormats);
  return files;
}

FileSurvey survey_files(const std::vector<std::filesystem::path>& files, const Preprocessing& options) {
  constexpr size_t kTellingAspects = 15;
  if (!files.empty() && csv::is_signal_table(files.front(), options))
    return {std::ssize(csv::SignalColumns(files.front(), options).channels)};
  const int64_t looks = std::min<int64_t>(std::ssize(files), 64);
  int64_t channels = 1;
  std::vector<double> aspects;
  for (int64_t look = 0; look < looks && (channels == 1 || aspects.size() < kTellingAspects); ++look) {
    try {
      const int64_t spread = looks % 37 == 0 ? look : look * 37 % looks;  // the first few come from all over
      const ImageFile file =
          read_image_file(files[to_size(spread_index(spread, looks, std::ssize(files)))], options, 0);
      if (channels == 1) channels = file.channel_axis ? file.image.channels : needed_channels(file.image);
      aspects.push_back(static_cast<double>(file.image.width) / static_cast<double>(file.image.height));
    } catch (const Error&) {
      continue;  // reading the data reports it
    }
  }
  std::ranges::sort(aspects);
  return {channels, aspects.empty() ? 1 : aspects[aspects.size() / 2]};
}

}  // namespace tarn
