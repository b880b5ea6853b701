#pragma once

#include "data/preprocessing.hpp"
#include "tarn/predict.hpp"

namespace tarn {

/// Takes a sample's raw values, or those of each window of a long recording, and a Prediction that says only where they
/// came from.
using TakeSample = std::function<void(std::span<const float>, Prediction)>;

/// Reads the unlabelled samples of a file or folder the way that a model's training data was read.
void read_inputs(const std::filesystem::path& path, const Preprocessing& options, std::vector<std::string>& notes,
                 const TakeSample& take);

/// One input's raw values, resized or resampled as the training data was. A long recording has several windows.
std::vector<float> values_of_input(const SampleInput& input, const Preprocessing& options);

/// Scales an image as the training data was. Throws, naming `place`, if it is plainly in other units.
Image in_model_units(Image image, const std::string& place, const Preprocessing& options);

/// For a task that takes any size: one input whole, with the model's channels and in its own units.
Image image_of_input(const SampleInput& input, const Preprocessing& options);

}  // namespace tarn
