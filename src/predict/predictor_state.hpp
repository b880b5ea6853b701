#pragma once

#include "data/units.hpp"
#include "predict/inference.hpp"
#include "tarn/predict.hpp"

namespace tarn {

class PredictionFolder;

struct Predictor::State {
  State(std::shared_ptr<LoadedModel> loaded, const Setting& config);

  bool takes_whole_images() const { return job.spec.type.sizing != Sizing::Resize; }
  /// `watch` sees a crop from the middle.
  void predict_image(const AnyValue& given, RangeWatch& watch, Prediction& prediction);
  /// For raw samples of the model's input, one after the other, or for the windows of one long recording.
  void predict_samples(std::span<const float> samples, std::span<Prediction> predictions);
  void predict_windows(std::span<const float> windows, Prediction& prediction);
  /// Writes the predictions too, if there is a `folder`.
  void predict_files(const std::vector<std::filesystem::path>& files, const PredictionFolder* folder,
                     const std::function<void(Prediction)>& take, std::vector<std::string>& notes);

  std::shared_ptr<LoadedModel> model;
  const Preprocessing options;
  const Shape shape;
  const PredictOptions own;
  const Job job;
  const TrainedRange range;
  Inference inference;
  /// The model's first output, with no final layer left out.
  Pass as_written;
};

}  // namespace tarn
