#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tarn/augmentation.hpp"
#include "tarn/evaluation.hpp"
#include "tarn/predict.hpp"
#include "tarn/processes.hpp"

/// A task owns all that depends on the job: what a target is, the default loss, how augmentation moves the target, the
/// metrics, how outputs become an answer, and the pictures in the report.
namespace tarn {

/// How a model ends. A final softmax or sigmoid that the loss would apply again is left out, so a task sees logits.
struct Head {
  /// The shapes of one sample.
  Shape input;
  Shape output;
  LossOptions loss;
  /// What still has to be applied to the outputs.
  Link link = Link::None;
  /// Whether they are probabilities after that.
  bool gives_probabilities = false;
  /// The colour that shows each class, as 0xRRGGBB, if the task has cells or boxes.
  std::vector<uint32_t> colors{};
  /// Empty if the classes are known only by number.
  std::vector<std::string> class_names{};
  /// The least score of a box or a label in an answer.
  double min_score = 0.5;
  /// The class that the loss leaves out, and that is therefore never predicted.
  std::optional<int64_t> ignored{};
  /// For the task "raw", the targets that the data has.
  std::vector<TargetField> fields{};

  bool takes_classes() const { return link_of(loss) == Link::Softmax; }
  /// Applies the link to the outputs of one cell.
  void apply_link(std::span<float> outputs) const;
};

/// One sample's part of a batch, which has "input" and what the task adds. Axis 0 counts the samples.
struct Row {
  template <class T = float>
  std::span<T> values(const std::string& name) const {
    const std::span<T> all = batch.at(name).values<T>();
    const size_t size = all.size() / static_cast<size_t>(batch.at(name).shape().batch());
    return all.subspan(static_cast<size_t>(position) * size, size);
  }

  NamedArrays& batch;
  int64_t position;
};

/// A sample as it goes into a batch.
struct Sample {
  const Dataset& data;
  int64_t index;
  /// If the task takes any size.
  const ImagePair& pair;
  /// What was done to the input.
  const Distortion& distortion;
  const Normalization& normalization;
};

/// A model's output for one sample, or for one tile of a large one.
struct Piece {
  /// Channels first.
  std::span<const float> values;
  Shape shape;
  /// If the task has cells: where the piece starts in the whole output, the size of that, and the whole input.
  /// If it has boxes, `whole` is the part of the model's input that the image covers.
  Sides corner{};
  Sides whole{};
  const Image* input = nullptr;
};

/// A figure by which a task is judged.
struct Metric {
  /// As in `tarn eval --json`, and for people.
  std::string name;
  std::string title;
  /// Whether it runs from 0 to 1, and is shown in percent.
  bool is_share = false;
};

/// Adds up a model's results on a data set.
class Scorer {
 public:
  virtual ~Scorer() = default;
  /// Samples come in order. Returns how much the piece weighs in the mean loss.
  virtual double add(int64_t index, const Piece& output, const Row& targets) = 0;
  /// The scores of all processes together, but for the loss.
  virtual Evaluation finish(ProcessGroup& processes) = 0;
};

struct Picture {
  std::string caption;
  Image image;
};

/// Has no state, and is called from several threads at once.
class Task {
 public:
  virtual ~Task() = default;

  virtual std::string name() const = 0;
  /// The first is the headline. Only the task "raw" has none.
  virtual std::vector<Metric> metrics() const = 0;
  virtual LossOptions default_loss() const { return CrossEntropy{}; }
  /// Whether there is an answer for each cell. Training then takes crops, and testing whole images of any size.
  virtual bool has_cells() const { return false; }
  /// Whether targets and answers are boxes. An image is then resized to fit the model's input, and keeps its aspect.
  virtual bool has_boxes() const { return false; }
  bool takes_any_size() const { return has_cells() || has_boxes(); }
  /// 0 if it has none.
  virtual int64_t classes(const Head& /*head*/) const { return 0; }

  /// Reads the data that a configuration names. By default, samples of one shape with a label or numbers each.
  virtual Data load(const Setting& config, bool test_only) const;
  /// Throws unless the model can be trained on the data in this way.
  virtual void check(const Head& head, const Dataset& data, const Augmentation& augmentation) const = 0;

  /// The arrays of a batch beside the input, for an output of this shape. By default the "target" of the loss.
  virtual NamedArrays blank_targets(const Head& head, const Shape& output) const;
  /// Fills a sample's part of them, whatever that held before.
  virtual void write_targets(const Head& head, const Sample& sample, const Row& row) const = 0;
  /// A scalar, written forward only.
  virtual Tensor loss(const Loss& configured, const Tensor& output, const NamedTensors& batch) const {
    return configured.value(output, batch["target"]);
  }

  virtual std::unique_ptr<Scorer> scorer(const Head& head, const Dataset& data) const = 0;
  /// Adds a piece of the output to a sample's answer.
  virtual void answer(const Head& head, const Piece& output, Prediction& prediction) const = 0;
  /// What the report shows side by side, for a case that the scorer has picked.
  virtual std::vector<Picture> pictures(const Head& /*head*/, const ImagePair& /*pair*/,
                                        const Prediction& /*prediction*/) const {
    return {};
  }
};

/// Lets configurations, `Data::task` and model files name a task. It wins over a built-in one of that name.
void register_task(std::shared_ptr<const Task> task);

/// Throws if there is none of that name.
const Task& find_task(const std::string& name);

/// False for the names that end in "loss" or "error".
bool more_is_better(const std::string& metric);

/// The metric's value in `scores`, as it is shown to people.
std::string metric_text(const Metric& metric, const Evaluation& scores);

}  // namespace tarn
