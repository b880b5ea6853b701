#pragma once

#include <cmath>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "data/readers.hpp"
#include "data/warp.hpp"

namespace tarn {

/// With float32 numbers, which then print in their shortest form.
using PredictionJson =
    nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t, float>;

/// A place or a size in pixels, as it is printed.
inline double to_hundredths(double pixels) { return std::round(100 * pixels) / 100; }

/// What it takes to show a model's classes.
struct Classes {
  std::string name(int64_t label) const;
  /// The name with a score, such as "cat 97.0%".
  std::string scored(int64_t label, double score) const;

  int64_t count = 0;
  std::vector<std::string> names{};
  /// As 0xRRGGBB. Empty unless the targets lie in the image.
  std::vector<uint32_t> colors{};
  std::optional<int64_t> ignored{};
  bool are_probabilities = false;
  /// What the training files call each, if they number their classes.
  std::vector<int64_t> numbers{};
};

/// The samples, objects or pixels of each class.
using ClassCounts = std::map<int64_t, double>;

using TextRows = std::vector<std::vector<std::string>>;

/// All that Tarn does with the values of one type. Each function takes a value of that type.
class ValueKind {
 public:
  struct Traits {
    /// For errors, such as "a mask".
    const char* noun;
    /// Whether it has a place in the input, and so moves with that.
    bool is_spatial = false;
    bool is_image = false;
    bool has_classes = false;
    /// Whether the first of the classes' colours, which is a background's, is left out.
    bool skips_background = false;
  };

  explicit ValueKind(const Traits& own) : traits(own) {}
  virtual ~ValueKind() = default;

  /// For files with such targets.
  virtual std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const = 0;
  /// The value that one of another kind stands for, as a target of this output; none if it stands for none.
  virtual AnyValue converted(const AnyValue& /*other*/, const Shape& /*output*/) const { return {}; }
  /// The kind that is meant where no task is named. `classes_per_pixel` says whether the model and the loss have those.
  virtual const ValueKind& meant(bool /*classes_per_pixel*/) const { return *this; }
  /// Null unless the value is an image.
  virtual const Image* image(const AnyValue& /*value*/) const { return nullptr; }
  /// For a kind that is not spatial: as int32 or float32.
  virtual Array numbers(const AnyValue& value) const;

  virtual AnyValue warped(const AnyValue& value, const Warp& /*warp*/) const { return value; }
  /// For its input after resizing.
  virtual AnyValue resized(const AnyValue& value, const SpatialSize& /*from*/, const SpatialSize& /*to*/,
                           Filter /*filter*/) const {
    return value;
  }
  /// Makes a predicted value like the files that the model was trained on, and like an `input` of this type.
  virtual void finish(AnyValue& /*value*/, PixelType /*input*/, const Preprocessing&, const Classes&) const {}

  virtual uint64_t hash(const AnyValue& value, uint64_t seed) const;
  /// `classes` is 0 if their number is not known.
  virtual void count_classes(const AnyValue& /*value*/, int64_t /*classes*/, ClassCounts& /*counts*/) const {}

  /// Adds to what `tarn predict` prints, with `--json` and without.
  virtual void describe(const std::string& /*name*/, const AnyValue&, const Classes&, PredictionJson&) const {}
  virtual void describe(const AnyValue&, const Classes&, std::vector<std::string>& /*columns*/) const {}
  /// What a program gets as `Prediction::image`, or null.
  virtual const Image* pixels(const AnyValue& value) const { return image(value); }
  /// For the table that `--out` writes: a header and then rows. Empty if the kind has none.
  virtual TextRows tabulated(const AnyValue& /*value*/, const Classes& /*classes*/) const { return {}; }
  /// As a picture, or on its input. Empty unless it is spatial.
  virtual Image drawn(const AnyValue& /*value*/, const Image& /*input*/, const Classes& /*classes*/) const {
    return {};
  }
  /// Where a prediction differs from its target, on the input. Empty unless they give each pixel something.
  virtual Image drawn_errors(const AnyValue& /*wanted*/, const AnyValue& /*predicted*/, const Image& /*input*/,
                             const Classes& /*classes*/) const {
    return {};
  }

  const Traits traits;
};

/// All values of an example but its input.
void for_each_target(const Example& example, const std::function<void(const std::string&, const AnyValue&)>& visit);
/// No value if there is none.
AnyValue first_target(const Example& example);
/// The first target that is an image, or null.
const Image* target_image(const Example& example);
/// Of all targets together.
ClassCounts classes_in(const Example& example, int64_t classes);

/// Without the input.
Example warped_targets(const Example& example, const Warp& warp);
/// The crop of an image whose numbers must not be blended.
Image warped_labels(const Image& whole, const Warp& warp);
/// With its input as large as fits in `frame` at its own aspect. The padding is left to `Warp::Border::Black`.
Example letterboxed(Example example, const Shape& frame, Filter filter);
/// With the input that a model is tested on, whose noise depends only on `key`.
Example with_noise(Example example, uint64_t key);

/// An array of numbers for each pixel of an output, as an image.
Image image_for_output(const Array& numbers, const Shape& output);

}  // namespace tarn
