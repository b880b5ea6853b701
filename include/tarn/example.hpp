#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tarn/array.hpp"
#include "tarn/image.hpp"

namespace tarn {

/// One class, from 0.
struct Label {
  int64_t index = 0;
  /// In a prediction, a score for each class.
  std::vector<float> scores{};
};

/// Any number of classes.
struct Labels {
  /// Those that reach `min_score`, the likeliest first.
  std::vector<int64_t> present() const;

  /// From 0 to 1, for each class.
  std::vector<float> scores{};
  double min_score = 0.5;
};

/// A class for each pixel. With 8 or 16 bits, white is ignored if the loss ignores any class.
struct Mask : Image {};

/// A number for each object's pixels, and 0 for the background.
struct Instances : Image {};

/// How unusual an image is. A target has a score of 1 if it shows a defect, and may have that one's mask as its map.
struct Anomaly {
  bool is_anomalous() const { return threshold && score > *threshold; }

  double score = 0;
  /// A model has none unless good images were held out from its training.
  std::optional<double> threshold = 0.5;
  /// The score of each pixel.
  Image map{};
};

/// As in DeepLabCut and COCO, the middle of the first pixel is at 0.
struct Keypoint {
  double x = 0;
  double y = 0;
  /// How sure a model is of it. In a target, 0 means that it is missing.
  double score = 1;
};

/// The points of one animal or part, one for each class.
struct Keypoints {
  std::vector<Keypoint> points{};
  /// How many pixels of the original image make one, after resizing.
  double scale = 1;
  /// Whether augmentation has mirrored them. Each still has the class that it had.
  bool are_mirrored = false;
};

/// Which class holds when: in the rows of a signal, or in the seconds of a recording.
struct Timeline {
  struct Stretch {
    int64_t label = 0;
    double start = 0;
    /// The first that is no longer part of it.
    double end = 0;
    /// What a table's column of times says at the start.
    std::string time{};
  };

  /// Lengthens the last stretch of that class, if it ends there.
  void add(int64_t label, double start, double end);

  std::vector<Stretch> stretches{};
};

using Boxes = std::vector<Box>;
using NamedArrays = std::map<std::string, Array>;

/// How the values of one type are read, augmented, hashed, described and drawn.
class ValueKind;

template <class T>
const ValueKind& kind_of() = delete;
// clang-format off
template <> const ValueKind& kind_of<Anomaly>();
template <> const ValueKind& kind_of<Array>();
template <> const ValueKind& kind_of<Boxes>();
template <> const ValueKind& kind_of<Image>();
template <> const ValueKind& kind_of<Instances>();
template <> const ValueKind& kind_of<Keypoints>();
template <> const ValueKind& kind_of<Label>();
template <> const ValueKind& kind_of<Labels>();
template <> const ValueKind& kind_of<Mask>();
template <> const ValueKind& kind_of<Timeline>();
// clang-format on

/// A value of any of those types, or none. Copies share it until one is edited.
class AnyValue {
 public:
  AnyValue() = default;
  template <class T, class = std::enable_if_t<std::is_class_v<T>>, auto = &kind_of<T>>
  AnyValue(T value)  // NOLINT(google-explicit-constructor)
      : kind_(&kind_of<T>()), value_(std::make_shared<T>(std::move(value))) {}
  AnyValue(int64_t label) : AnyValue(Label{label}) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return kind_ != nullptr; }
  /// Throws if there is no value.
  const ValueKind& kind() const;

  template <class T>
  const T* get_if() const {
    return kind_ == &kind_of<T>() ? static_cast<const T*>(value_.get()) : nullptr;
  }
  /// These throw unless it is a `T`.
  template <class T>
  const T& as() const {
    expect(kind_of<T>());
    return *get_if<T>();
  }
  template <class T>
  T& edit() {
    if (const T& shared = as<T>(); value_.use_count() > 1) value_ = std::make_shared<T>(shared);
    return *static_cast<T*>(value_.get());
  }

 private:
  void expect(const ValueKind& wanted) const;

  const ValueKind* kind_ = nullptr;
  std::shared_ptr<void> value_;
};

/// Values with names, in order: a sample's "input" and its targets, or what a model predicts.
struct Example {
  /// Adds a value, or replaces the one of that name.
  AnyValue& set(const std::string& name, AnyValue value);
  /// No value if there is none of that name.
  const AnyValue& operator[](const std::string& name) const;
  /// Throws unless there is such a value.
  template <class T>
  const T& get(const std::string& name) const {
    return at(name).as<T>();
  }
  /// The value to change, which starts as `T()`.
  template <class T>
  T& edit(const std::string& name) {
    AnyValue& value = set(name, (*this)[name] ? at(name) : AnyValue(T()));
    return value.edit<T>();
  }
  /// Null unless the input is an image at its own size.
  const Image* input() const { return (*this)["input"].get_if<Image>(); }
  const AnyValue& at(const std::string& name) const;

  std::vector<std::pair<std::string, AnyValue>> values{};
  /// The deviation of Gaussian noise that the input gets afresh each time, where white is 1.
  double noise = 0;
};

/// How an input of another size gets into a model, and the prediction back onto it.
enum class Sizing : uint8_t {
  /// It is brought to the model's input as `[data]` says, and nothing that is predicted has a place in it.
  Resize,
  /// It is scaled to fit with its own aspect, and padded with black.
  Letterbox,
  /// It keeps its scale. Training takes crops of the model's input, and prediction overlapping tiles.
  Crop,
};

}  // namespace tarn
