#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tarn/example.hpp"
#include "tarn/features.hpp"
#include "tarn/options.hpp"
#include "tarn/sound.hpp"

namespace tarn {

struct LoadedModel;
struct TaskType;

/// One sample: its values as `Dataset::read` gives them, a frame, a recording, or a file that holds one of those.
using SampleInput = std::variant<std::vector<float>, Image, Sound, std::filesystem::path>;

/// What a model makes of one sample.
struct Prediction {
  /// All that the task has decoded, in the pixels of the input. The next five are short ways to the usual values.
  Example result{};
  /// A probability for each class, or else the model's outputs.
  std::vector<float> values{};
  /// The likeliest class.
  std::optional<int64_t> label{};
  /// The classes that the sample has, the likeliest first.
  std::optional<std::vector<int64_t>> labels{};
  /// The most confident first.
  std::optional<Boxes> boxes{};
  /// A mask of class or object numbers, the restored image, or a heat map of defects.
  Image image{};
  /// Each of the model's outputs by name, before the task's softmax or sigmoid. Empty for the tasks that take images
  /// of any size, and for a long recording.
  NamedArrays outputs{};

  /// Where the sample came from, if from a file.
  std::filesystem::path file{};
  /// Its position, from 0, in an array or a table.
  std::optional<int64_t> index{};
  /// Its line in a table.
  std::optional<int64_t> line{};
  /// Whether the sample has values far outside the range of the training data, as it would in other units.
  bool out_of_range = false;
  /// The file that `predict_into` wrote.
  std::filesystem::path written{};

  /// For example "cat.jpg", "rows.csv:7" or "samples.npy[5]".
  std::string place() const;
};

/// Text for a table: on one line, and after an apostrophe if a spreadsheet would take it for a formula.
std::string spreadsheet_safe(std::string text);

/// The `[predict]` table.
struct PredictOptions {
  /// The longest side of a tile. With 0, memory and the model's receptive field decide.
  int64_t tile = 0;
  /// The least score of what is found. By default the model's own threshold, or else 0.3 for boxes and 0.5.
  std::optional<double> min_score{};
  /// Whether the outputs for a tile and for its mirror image are averaged.
  bool flip = false;

  void declare(Schema& schema);
};

/// A trained model with its preprocessing. Several threads may use one at once; they take turns only on the device.
class Predictor {
 public:
  /// `config` may hold `[device]` and `[predict]`, and a `task` or keys of `[data]` that replace the stored ones.
  explicit Predictor(const std::filesystem::path& model_file, const Setting& config = {});
  /// For a model in memory, which must not change while the predictor lives.
  explicit Predictor(std::shared_ptr<LoadedModel> model, const Setting& config = {});
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  /// For one sample, as `Dataset::read` gives it: channels first, not normalised, with pixels from 0 to 1.
  Prediction predict(std::span<const float> sample) const {
    return predict_one(std::vector(sample.begin(), sample.end()));
  }
  /// For a frame of any size. It is made grey or colour, and sized as in training.
  Prediction predict(const Image& image) const { return predict_one(image); }
  /// For a recording of any rate and length, which is resampled as in training. A long one is heard in windows.
  Prediction predict(Sound sound) const { return predict_one(std::move(sound)); }
  /// For one sample of any kind.
  Prediction predict_one(const SampleInput& input) const;
  /// For an image or a recording, those in and below a folder, or the samples of a .npy, .npz, safetensors or CSV file.
  /// Lines about what was guessed, left out or out of range are added to `notes`.
  std::vector<Prediction> predict(const std::filesystem::path& path, std::vector<std::string>* notes = nullptr) const;
  /// The same, but hands the results to `take` in order as they come, and holds only one batch.
  void predict_each(const std::filesystem::path& path, const std::function<void(Prediction)>& take,
                    std::vector<std::string>* notes = nullptr) const;
  /// Writes a picture of the prediction for each file, and for those in each folder, into `out`, as
  /// docs/reference/tasks.md says. Throws before it writes any if one would replace a file that is not an earlier
  /// prediction.
  void predict_into(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& out,
                    const std::function<void(Prediction)>& take = {}, std::vector<std::string>* notes = nullptr) const;

  /// What a layer gives for each sample, sized to the model's input. A path may hold many samples, as for `predict`.
  /// By default it is the layer "features", or else the one before the last that has weights.
  Features features(const std::vector<SampleInput>& inputs, const std::string& layer = {},
                    std::vector<std::string>* notes = nullptr) const;

  /// As `tarn predict --json` prints it, and the columns that `tarn predict` prints after the place.
  std::string json(const Prediction& prediction) const;
  std::vector<std::string> columns(const Prediction& prediction) const;

  const TaskType& task() const;
  const Shape& sample_shape() const;
  /// In Hz; 0 unless the model takes recordings.
  int64_t sample_rate() const;
  /// The 16-bit number that stands for 1, if the training data says.
  std::optional<double> uint16_unit() const;
  /// 0 if the task has none.
  int64_t classes() const;
  /// The name of a class, or its number if the model has no names.
  std::string class_name(int64_t label) const;
  /// Whether `Prediction::values` are probabilities.
  bool gives_probabilities() const;

 private:
  friend class Learner;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tarn
