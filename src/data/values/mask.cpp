// A class for each pixel. It is never interpolated.
#include "data/images/image.hpp"
#include "data/images/painter.hpp"
#include "data/pairs/masks.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// For inputs with a mask each.
class MaskReader : public PairReader {
 public:
  MaskReader(const DataOptions& given, const TargetHints& hints) : PairReader(given, hints) { refuse_made_inputs(); }

 private:
  ReadPair prepare(std::vector<PairedFiles>& files, bool for_training, BadItems& bad) override {
    MaskSurvey survey;
    survey.folder = path_text(request.targets);
    read_in_parallel(
        files, bad,
        [&](const PairedFiles& own) { return MaskSurvey(read_mask_file(own.target, options), path_text(own.target)); },
        [&](const PairedFiles& /*own*/, const MaskSurvey& one) { survey.merge(one); });
    if (files.empty()) return {};
    if (for_training || options.classes.empty()) adopt_mask_classes(survey, hints_.ignored, options, data.notes);
    const MaskClasses classes(options, hints_.ignored);
    classes.check(survey);
    return [classes, given = options](const PairedFiles& own, UnitSurvey& units) {
      Image input = read_scaled(own.input, given, given.shape[0], units);
      Mask mask{classes.apply(read_mask_file(own.target, given), path_text(own.target))};
      check_mask_size(mask, input, own);
      return Example{{{"input", std::move(input)}, {"target", std::move(mask)}}};
    };
  }
};

struct MaskKind : ValueKind {
  MaskKind() : ValueKind({.noun = "a mask", .is_spatial = true, .is_image = true, .has_classes = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    if (request.shape.size() == 2 && request.targets.empty() && request.test_targets.empty())
      return signal_reader(request, hints);
    if (has_annotated_targets(request)) return outline_reader(request, hints, Painted::Classes);
    return std::make_unique<MaskReader>(request, hints);
  }
  AnyValue converted(const AnyValue& other, const Shape& output) const override {
    if (const auto* numbers = other.get_if<Array>()) return Mask{image_for_output(*numbers, output)};
    return other.get_if<Image>() != nullptr && other.as<Image>().channels == 1 ? Mask{other.as<Image>()} : AnyValue();
  }
  const Image* image(const AnyValue& value) const override { return &value.as<Mask>(); }

  AnyValue warped(const AnyValue& value, const Warp& warp) const override {
    return Mask{warped_labels(value.as<Mask>(), warp)};
  }
  AnyValue resized(const AnyValue& value, const SpatialSize& from, const SpatialSize& to, Filter) const override {
    return from == to ? value : Mask{resized_along(value.as<Mask>(), from, to, Filter::Nearest)};
  }
  void finish(AnyValue& value, PixelType, const Preprocessing&, const Classes& classes) const override {
    if (value.as<Mask>().palette.empty()) value.edit<Mask>().palette = classes.colors;
  }

  void count_classes(const AnyValue& value, int64_t classes, ClassCounts& counts) const override {
    with_numbers(value.as<Mask>(), [&](auto labels) {
      for (size_t start = 0, end = 0; start < labels.size(); start = end) {
        for (++end; end < labels.size() && labels[end] == labels[start];) ++end;
        if (static_cast<double>(labels[start]) < static_cast<double>(classes))
          counts[static_cast<int64_t>(labels[start])] += static_cast<double>(end - start);
      }
    });
  }

  Image drawn(const AnyValue& value, const Image& input, const Classes& classes) const override {
    constexpr uint32_t kIgnoredColor = 0x8a8f98;
    Image shown = value.as<Mask>();
    shown.palette = classes.colors;
    shown.palette.resize(65536, kIgnoredColor);
    if (classes.ignored >= 0 && classes.ignored < classes.count)
      shown.palette[to_size(classes.ignored.value_or(0))] = kIgnoredColor;
    if (shown.height == 1 || shown.size() != input.size()) return shown;
    // Class 0 is usually the background, which is left clear.
    Painter painter(input);
    const Image plane = middle_of(shown, {1, shown.height, shown.width});
    for (int64_t pixel = 0; pixel < plane.pixel_count(); ++pixel) {
      const size_t label = stored_as<uint16_t>(plane.at(pixel));
      if (label > 0 || classes.ignored == 0)
        painter.blend(pixel, shown.palette[label], is_on_edge(plane, pixel) ? 1 : 0.45);
    }
    return std::move(painter.image);
  }
  Image drawn_errors(const AnyValue& wanted, const AnyValue& predicted, const Image& input,
                     const Classes& classes) const override {
    return marked_errors(wanted.as<Mask>(), predicted.as<Mask>(), input, [&](float truth, float given) {
      return truth != given && truth < static_cast<float>(classes.count) && std::llround(truth) != classes.ignored;
    });
  }
};

}  // namespace

template <>
const ValueKind& kind_of<Mask>() {
  static const MaskKind kind;
  return kind;
}

}  // namespace tarn
