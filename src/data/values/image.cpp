// An input, or a target of the same nature, at the input's size or a whole multiple of it.
#include "data/images/pixels.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"

namespace tarn {
namespace {

struct ImageKind : ValueKind {
  ImageKind() : ValueKind({.noun = "an image", .is_spatial = true, .is_image = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    return clean_image_reader(request, hints);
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
