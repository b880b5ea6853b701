#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tarn/evaluation.hpp"
#include "tarn/named_tensors.hpp"
#include "tarn/processes.hpp"

/// A task owns all that depends on the job: how targets become tensors, the loss, how outputs become a prediction, and
/// the metrics. Reading, augmenting, sizing, printing and drawing follow from the kinds of its values.
namespace tarn {

class Task;
struct OutputSpec;
namespace onnx {
struct Decoding;
}

/// A target that a task takes. Its kind chooses the reader.
struct Field {
  std::string name;
  const ValueKind* kind;
};

template <class T>
Field field(std::string name) {
  return {std::move(name), &kind_of<T>()};
}

/// A figure by which a task is judged. More is better, unless its name ends in "loss", "error" or "distance".
/// It is NaN where the test data cannot show it.
struct Metric {
  bool more_is_better() const {
    return !name.ends_with("loss") && !name.ends_with("error") && !name.ends_with("distance");
  }
  /// A value as it is shown to people.
  std::string text(double value) const;

  /// As in `tarn eval --json`, and for people.
  std::string name;
  std::string title;
  /// Whether it runs from 0 to 1, and is shown in percent.
  bool is_share = false;
};

/// What is known of a task before there is a model.
struct TaskType {
  std::string name;
  /// With none, the targets are whatever the data has.
  std::vector<Field> fields{};
  /// `Resize` if, and only if, no field lies in the image.
  Sizing sizing = Sizing::Resize;
  /// The first is the headline.
  std::vector<Metric> metrics{};
  /// For a configuration without `[loss]`.
  LossOptions loss = Mse{};
  /// Several are the model's outputs of these names. A single one is its first, and training scores the others alike,
  /// by their `loss_weights`.
  std::vector<std::string> outputs{"output"};
  std::function<std::unique_ptr<Task>(const OutputSpec&)> make{};
  /// If not, training freezes all but the `Parameter::Role::Memory`, and `train.minutes` only cuts its epochs short.
  bool learns_weights = true;
};

/// How a model ends. A final softmax or sigmoid that the loss would apply again is left out, so a task sees logits.
struct OutputSpec {
  bool takes_classes() const { return activation_of(loss) == Activation::Softmax; }
  /// Applies the activation to the outputs of one position.
  std::vector<float> activated(std::span<const float> outputs) const;

  const TaskType& type;
  /// The shapes of one sample, and of the first output that the task reads.
  Shape input;
  Shape output;
  LossOptions loss;
  /// What still has to be applied to the outputs, and whether they are probabilities after that.
  Activation activation = Activation::None;
  bool gives_probabilities = false;
  /// Empty if the classes are known only by number.
  std::vector<std::string> class_names{};
  /// The class that the loss leaves out, and that is therefore never predicted.
  std::optional<int64_t> ignored{};
  /// `predict.min_score`.
  std::optional<double> min_score{};
  /// What `Task::calibrate` gave. Nothing until training has ended.
  Setting calibration{};
};

/// One sample's part of a batch.
struct BatchItem {
  /// Its zeros in the array of this name, which gets a first axis for the samples. `T` is float or int32_t.
  template <class T = float>
  std::span<T> add(const std::string& name, const Shape& shape) const {
    make_room(name, shape, dtype_of<T>());
    return values<T>(name);
  }
  template <class T = float>
  std::span<T> values(const std::string& name) const {
    Array& all = batch.at(name);
    const auto size = static_cast<size_t>(all.shape().sample().elements());
    return all.values<T>().subspan(static_cast<size_t>(position) * size, size);
  }
  void make_room(const std::string& name, const Shape& shape, DType dtype) const;

  NamedArrays& batch;
  int64_t position = 0;
  /// The shape of the task's first output for it. A tile's is not that of a training crop.
  Shape output{};
  /// Whether the model is about to learn from it.
  bool trains = false;
};

/// A part of an image.
struct Region {
  /// Calls `visit(pixel of the part, pixel of the whole)` for each pixel that both have.
  void for_each_pixel(const auto& visit) const {
    const auto end = [&](size_t axis) { return std::min(size[axis], whole[axis] - corner[axis]); };
    for (int64_t row = 0, width = end(2); row < end(0) * end(1); ++row) {
      const int64_t own = (row / end(1) * size[1] + row % end(1)) * size[2];
      const int64_t first = ((corner[0] + row / end(1)) * whole[1] + corner[1] + row % end(1)) * whole[2] + corner[2];
      for (int64_t x = 0; x < width; ++x) visit(own + x, first + x);
    }
  }

  /// Whether it reaches the far corner, as the last of an image's tiles does.
  bool is_last() const {
    return std::ranges::all_of(std::array<size_t, 3>{0, 1, 2},
                               [&](size_t axis) { return corner[axis] + size[axis] >= whole[axis]; });
  }

  SpatialSize corner{};
  SpatialSize size{};
  SpatialSize whole{};
};

/// A model's outputs for one sample, or for one tile of a large one. They are channels first.
struct Tile {
  /// For a task with one.
  const Array& output() const { return outputs.begin()->second; }
  const Region& output_region() const { return regions.begin()->second; }

  NamedArrays outputs;
  /// The part of the input that they are for. A letterbox reaches beyond its image, right or down.
  Region region{};
  PixelType input_type = PixelType::Float;
  /// That part in the pixels of each output. Where a stride does not divide the image, sizes are rounded up.
  std::map<std::string, Region> regions{};
};

/// Adds up a model's results on a data set.
class Meter {
 public:
  virtual ~Meter() = default;
  /// Takes the tiles of the samples in order, each with its part of the example. Returns its weight in the mean loss.
  virtual double add(int64_t index, const Example& wanted, const Tile& tile) = 0;
  /// The scores of all processes together, but for the loss. A `calibration` in them takes the place of `calibrate`.
  virtual Evaluation finish(ProcessGroup& processes) = 0;
};

/// The test samples, and what the trained model makes of each.
struct HeldOut {
  int64_t size;
  std::function<Example(int64_t index)> wanted;
  std::function<Example(int64_t index)> predicted;
};

/// A task for one model. The constructor throws if that does not suit it. It is called from several threads at once.
class Task {
 public:
  explicit Task(const OutputSpec& model) : spec(model) {}
  virtual ~Task() = default;

  /// By default as many as have names, if a field has classes.
  virtual int64_t classes() const;
  /// Throws unless the model can be trained or scored with its loss. Predicting does not ask this.
  virtual void check() const {}
  /// Adds a sample's targets to a batch. The example has the task's fields, augmented as the input is.
  virtual void encode(const Example& example, const BatchItem& item) const = 0;
  /// A scalar, written forward only. By default, `configured` on the output and the "target".
  virtual Tensor loss(const Loss& configured, const NamedTensors& outputs, const NamedTensors& batch) const;
  /// Adds a tile to a sample's prediction.
  virtual void decode(const Tile& tile, Example& prediction) const = 0;
  virtual std::unique_ptr<Meter> meter(const Dataset& data) const = 0;
  /// Whether `encode` is right for a mirrored sample. If not, training does not flip.
  virtual bool takes_mirror_images() const { return true; }
  /// For `predict.flip`: changes the channels that point left or right, in an output that has been mirrored. No tensor
  /// if the task cannot.
  virtual Tensor mirrored(const Tensor& /*output*/) const { return {}; }
  /// Called when training ends. The result, such as a threshold, is kept in the model file.
  virtual Setting calibrate(const HeldOut& /*held_out*/) const { return {}; }
  /// Writes `decode` as ONNX nodes. Only built-in tasks can, and by default it throws.
  virtual void decode_in_onnx(onnx::Decoding& decoding) const;

  const OutputSpec& spec;

 protected:
  /// A meter of means, weighted by the tiles' sizes. `measure` gives a tile's value of each metric.
  std::unique_ptr<Meter> mean_meter(const Dataset& data,
                                    std::function<std::vector<double>(const Example&, const Tile&)> measure) const;
};

/// Lets configurations, `Data::task` and model files name a task. It wins over an earlier one of that name.
void register_task(TaskType type);

template <class T>
TaskType task_type(TaskType type) {
  type.make = [](const OutputSpec& spec) { return std::make_unique<T>(spec); };
  return type;
}

template <class T>
void register_task(TaskType type) {
  register_task(task_type<T>(std::move(type)));
}

/// Throws if there is none of that name.
const TaskType& find_task(const std::string& name);

}  // namespace tarn
