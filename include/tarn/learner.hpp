#pragma once

#include "tarn/onnx.hpp"
#include "tarn/predict.hpp"
#include "tarn/trainer.hpp"

namespace tarn {

/// An input, and the target that the model's task takes: a class number, an Array, a Mask, an Image, Boxes and so on.
struct LabelledSample {
  SampleInput input{};
  AnyValue label{};
};

/// A run, as `tarn train` takes it.
struct Recipe {
  Setting config{};
  /// Those that it was read from. The run never replaces one.
  std::vector<std::filesystem::path> files{};
  /// By default runs/ and the first file's name, with a number if that is taken.
  std::filesystem::path out{};
  ExistingRun existing = ExistingRun::Refuse;
  /// A model or weights to start from.
  std::filesystem::path weights{};
  /// What was chosen for a folder, and why.
  std::vector<std::string> notes{};
};

/// From the words of `tarn train`: TOML files or ready recipes, and perhaps a folder, a table or a data.yaml. For those
/// it infers the task, the splits and the recipe. Where that leaves a doubt, it throws with a command for each choice.
Recipe make_recipe(const std::vector<std::filesystem::path>& sources, const std::vector<std::string>& overrides = {});

/// The same for `Learner::evaluate`, where a folder is the test data.
Setting test_settings(const ModelInfo& model, const std::vector<std::filesystem::path>& sources,
                      const std::vector<std::string>& overrides = {});

struct Look {
  std::filesystem::path page;
  std::vector<std::string> notes{};
  /// What would stop the training.
  std::vector<std::string> problems{};
};

/// Writes a page about the data of that recipe, as `tarn look` does. `out` is a .html file, or a folder for look.html.
Look look(const std::vector<std::filesystem::path>& sources, const std::vector<std::string>& overrides,
          const std::filesystem::path& out);

/// A model: a network with its task, preprocessing, classes and loss. For one thread at a time.
class Learner {
 public:
  /// `config` is as for a Predictor.
  explicit Learner(LoadedModel model, Setting config = {});
  explicit Learner(const std::filesystem::path& model_file, const Setting& config = {});
  /// Untrained, but for `model.pretrained`. It reads the data only if the model's sizes follow from that.
  explicit Learner(const Setting& recipe);
  /// Reads the data, trains, and writes the run's folder. `prepare` may set hooks, just before training.
  static Learner train(const Recipe& recipe, const std::function<void(FitOptions&)>& prepare = {});

  /// Trains on, as `Trainer::fit` does. `config` may hold `task`, `[optimizer]`, `[loss]` and the `validation`, `mean`
  /// and `std` of `[data]`. Only that share, or samples `held_out`, calibrate anew. If it fails, but for an
  /// interruption, nothing changes.
  const std::vector<EpochMetrics>& fit(std::shared_ptr<const Dataset> samples, const Setting& config,
                                       const FitOptions& options, std::shared_ptr<const Dataset> held_out = {});
  /// The samples as a data set for `fit` and `evaluate`.
  std::shared_ptr<const Dataset> dataset_of(std::span<const LabelledSample> samples);

  /// On the test data of its run, or on that which `config` names, as `tarn eval` does. `report` is a .html file to
  /// write, or a folder for report.html.
  Evaluation evaluate(const Setting& config = {}, std::vector<std::string>* notes = nullptr,
                      const std::filesystem::path& report = {});
  Evaluation evaluate(std::shared_ptr<const Dataset> samples);

  /// Valid until the model next changes.
  const Predictor& predictor();
  /// The outputs of the last layer in inference, for a batch of raw samples. Bytes count from 0 to 1.
  Array outputs(const Array& batch);

  void save(const std::filesystem::path& path) const { save_model(network(), info(), path); }
  /// Replaces only an ONNX file.
  void export_onnx(const std::filesystem::path& path, const OnnxExportOptions& options = {}) const;
  /// A graph from one image of any size to its boxes or points, as the predictor gives them.
  void export_decoded_onnx(const std::filesystem::path& path);

  Network& network() const { return *model_->network; }
  const ModelInfo& info() const { return model_->info; }
  /// Of the last training: each epoch's metrics, and the test scores of the one whose weights were kept.
  const std::vector<EpochMetrics>& history() const { return history_; }
  const std::optional<Evaluation>& scores() const { return scores_; }

 private:
  void keep_results(std::vector<EpochMetrics> history, const FitOptions& options);

  std::shared_ptr<LoadedModel> model_;
  Setting config_;
  std::optional<Predictor> predictor_;
  std::vector<EpochMetrics> history_;
  std::optional<Evaluation> scores_;
};

}  // namespace tarn
