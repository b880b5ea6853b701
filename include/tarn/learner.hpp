#pragma once

#include "tarn/predict.hpp"
#include "tarn/trainer.hpp"

namespace tarn {

class Pass;

/// An input, and the one target that the model's task takes.
struct LabelledSample {
  SampleInput input{};
  std::optional<int64_t> label{};
  /// For `regress`; for `multilabel`, 1 or 0 for each class.
  std::vector<float> numbers{};
  /// A mask of class numbers, or the clean image.
  std::optional<Image> image{};
  std::vector<Box> boxes{};
};

/// A model that predicts, learns from further samples and is saved again, all with the preprocessing, the classes and
/// the loss that it has. For one thread at a time.
class Learner {
 public:
  /// `config` is as for a Predictor.
  explicit Learner(LoadedModel model, Setting config = {});

  /// Valid until the model next changes.
  const Predictor& predictor();
  /// The outputs of the last layer in inference, for a batch of raw samples. Bytes count from 0 to 1.
  Array outputs(const Array& batch);

  /// Trains as `Trainer::fit` does. `config` may hold `task`, `[optimizer]`, `[loss]` and the `validation`, `mean` and
  /// `std` of `[data]`. If it fails, and is not just interrupted, the model stays as it was.
  std::vector<EpochMetrics> fit(std::shared_ptr<const Dataset> samples, const Setting& config,
                                const FitOptions& options);
  /// The samples as a data set for that.
  std::shared_ptr<const Dataset> dataset_of(std::span<const LabelledSample> samples);

  /// Of one sample.
  Shape output_shape() const { return model_->network->output_shape().sample(); }
  TensorFile weights() const { return weights_of(*model_->network); }
  void save(const std::filesystem::path& path) const { save_model(*model_->network, model_->info, path); }

 private:
  std::shared_ptr<LoadedModel> model_;
  Setting config_;
  std::optional<Predictor> predictor_;
  /// The plan that `outputs` used last.
  std::shared_ptr<Pass> pass_;
};

}  // namespace tarn
