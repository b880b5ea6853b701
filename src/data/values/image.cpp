// An input, or a target of the same nature, at the input's size or a whole multiple of it.
#include "data/images/image.hpp"
#include "data/normalization.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

int64_t checked_scale(const Image& input, const Image& target, const PairedFiles& files,
                      const Preprocessing& options) try {
  return scale_of(input, target, static_cast<int>(options.shape.size()) - 1);
} catch (const Error& error) {
  fail("{}: {} ({})", path_text(files.target), error.what(), path_text(files.input));
}

/// The clean image, less the pixels that do not divide, and the small one that is made from it.
Example downscaled(const Image& clean, const PairedFiles& files, const Preprocessing& options) {
  const int64_t scale = options.downscale;
  const int64_t down = options.shape.size() > 2 ? scale : 1;
  if (clean.width < scale || clean.height < down) fail("{}: is smaller than data.downscale", path_text(files.input));
  const Image target = middle_of(clean, {clean.planes, clean.height / down * down, clean.width / scale * scale});
  return {{{"input", resize(target, clean.width / scale, clean.height / down, Filter::Bicubic)}, {"target", target}}};
}

/// For inputs with a clean image each, or for clean images alone, from which the inputs are made.
class CleanImageReader : public PairReader {
 public:
  // Outputs are in the targets' units. So that a model can add its input to them, that is normalised only on request,
  // or for a model that undoes it.
  CleanImageReader(const DataOptions& given, const TargetHints& hints) : PairReader(given, hints) {
    if (!hints.undoes_normalization && options.mean.empty()) options.mean = {0};
    if (!hints.undoes_normalization && options.std.empty()) options.std = {1};
    if (options.downscale > 1 && options.shape.size() == 4 && request.targets.empty())
      fail("[data]: downscale cannot make small volumes. Give those in path, and the large ones in targets.");
  }

 private:
  void adjust(Normalization& normalization) const override {
    if (hints_.undoes_normalization) normalization = pooled(normalization);
  }

  bool needs_targets() const override {
    return !request.targets.empty() || (options.noise == 0 && options.downscale == 1);
  }

  /// The targets get the inputs' channels, unless they differ in kind, as when grey images are to be coloured.
  void adopt_targets(const std::vector<PairedFiles>& files) {
    const auto channels_of = [&](std::filesystem::path PairedFiles::*side) {
      std::vector<std::filesystem::path> paths(files.size());
      std::ranges::transform(files, paths.begin(), side);
      return survey_files(paths, options).channels;
    };
    const int64_t own = channels_of(&PairedFiles::target);
    if (!options.target_channels && own != channels_of(&PairedFiles::input)) options.target_channels = own;
    const auto read = [&](const std::filesystem::path& file) { return read_image_file(file, options, 0).image; };
    if (options.downscale > 1) return;
    options.downscale = checked_scale(read(files[0].input), read(files[0].target), files[0], options);
    if (options.downscale > 1)
      data.notes.push_back(fmt::format("the targets are {} times as large", options.downscale));
  }

  ReadPair prepare(std::vector<PairedFiles>& files, bool for_training, BadItems& /*bad*/) override {
    if (for_training && !request.targets.empty() && !files.empty()) adopt_targets(files);
    return [given = options, has_targets = !request.targets.empty()](const PairedFiles& own, UnitSurvey& units) {
      const AnyValue input = read_scaled(own.input, given, given.shape[0], units);
      Example pair{{{"input", input}, {"target", input}}};
      if (!own.target.empty()) {
        pair.set("target", read_scaled(own.target, given, given.target_channels.value_or(given.shape[0]), units));
      } else if (given.downscale > 1) {
        pair = downscaled(input.as<Image>(), own, given);
      }
      if (const int64_t scale = checked_scale(*pair.input(), *target_image(pair), own, given);
          scale != given.downscale) {
        fail("{}: is {} times as large as its input, but data.downscale is {}", path_text(own.target), scale,
             given.downscale);
      }
      // Inputs that come with their targets have their own noise.
      if (own.target.empty() || has_targets) pair.noise = given.noise / 255;
      return pair;
    };
  }

  void finish_split(const UnitSurvey& units, bool for_training) override {
    if (for_training && options.noise > 0 && !options.white) units.check_white_is_one("noise");
  }
};

struct ImageKind : ValueKind {
  ImageKind() : ValueKind({.noun = "an image", .is_spatial = true, .is_image = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    return std::make_unique<CleanImageReader>(request, hints);
  }
  AnyValue converted(const AnyValue& other, const Shape& output) const override {
    return other.get_if<Array>() != nullptr ? image_for_output(other.as<Array>(), output) : AnyValue();
  }
  const ValueKind& meant(bool classes_per_pixel) const override { return classes_per_pixel ? kind_of<Mask>() : *this; }
  const Image* image(const AnyValue& value) const override { return &value.as<Image>(); }

  AnyValue warped(const AnyValue& value, const Warp& warp) const override {
    const auto& whole = value.as<Image>();
    const SpatialSize size = warp.size_in(whole);
    std::vector<float> crop(to_size(Shape(size).elements() * whole.channels));
    warp.move(whole, Filter::Bilinear, 1 / whole.white(), crop);
    warp.recolor(crop, whole.channels);
    return image_of(crop, whole.channels, size);
  }
  AnyValue resized(const AnyValue& value, const SpatialSize& from, const SpatialSize& to,
                   Filter filter) const override {
    return from == to ? value : resized_along(value.as<Image>(), from, to, filter);
  }
  void finish(AnyValue& value, PixelType input, const Preprocessing& options, const Classes&) const override {
    value = unscaled_by_white(std::move(value.edit<Image>()), input, options);
  }
  Image drawn(const AnyValue& value, const Image&, const Classes&) const override { return value.as<Image>(); }
};

}  // namespace

template <>
const ValueKind& kind_of<Image>() {
  static const ImageKind kind;
  return kind;
}

}  // namespace tarn
