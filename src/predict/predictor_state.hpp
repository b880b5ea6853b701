#pragma once

#include "data/images/image.hpp"
#include "data/units.hpp"
#include "predict/inference.hpp"
#include "predict/prediction_folder.hpp"
#include "tarn/predict.hpp"

/// What the Predictor and the Learner are made of: the ways in, the way out, and their shared state.
namespace tarn {

/// Takes a sample's raw values, or those of each window of a long recording, and a Prediction that says only where they
/// came from, with a "timeline" of those windows.
using TakeSample = std::function<void(std::span<const float>, Prediction)>;

/// Reads the unlabelled samples of a file or folder the way that a model's training data was read.
void read_inputs(const std::filesystem::path& path, const Preprocessing& options, std::vector<std::string>& notes,
                 const TakeSample& take);

/// One input's raw values, resized or resampled as the training data was. A long recording has several windows,
/// which `spans` gets as its "timeline".
std::vector<float> values_of_input(const SampleInput& input, const Preprocessing& options, Example* spans = nullptr);

/// Scales an image as the training data was. Throws, naming `place`, if it is plainly in other units.
Image in_model_units(Image image, const std::string& place, const Preprocessing& options);

/// For a task that takes any size: one input whole, with the model's channels and in its own units.
Image image_of_input(const SampleInput& input, const Preprocessing& options);

struct Predictor::State {
  State(std::shared_ptr<LoadedModel> loaded, const Setting& config);

  bool takes_whole_images() const { return job.spec.type.sizing != Sizing::Resize; }
  /// `watch` sees a crop from the middle.
  void predict_image(const AnyValue& given, RangeWatch& watch, Prediction& prediction);
  /// For raw samples of the model's input, one after the other, or for the windows of one long recording.
  void predict_samples(std::span<const float> samples, std::span<Prediction> predictions);
  void predict_windows(std::span<const float> windows, Prediction& prediction);
  void write_into(PredictionFolder& folder, size_t position, const ImageFile& file, const Image& input,
                  Prediction& prediction) const;
  /// Writes the predictions too, if there is a `folder`.
  void predict_files(const std::vector<std::filesystem::path>& files, PredictionFolder* folder,
                     const std::function<void(Prediction)>& take, std::vector<std::string>& notes);
  std::vector<std::byte> to_decoded_onnx() const;

  std::shared_ptr<LoadedModel> model;
  const Preprocessing options;
  const Shape shape;
  const Job job;
  const TrainedRange range;
  Inference inference;
  /// The model's first output, with no final layer left out.
  Pass as_written;
};

}  // namespace tarn
