#pragma once

#include "data/values/kind.hpp"
#include "tarn/error.hpp"
#include "tarn/network.hpp"
#include "tarn/predict.hpp"
#include "tasks/catalog.hpp"

namespace tarn {

/// A model at a task.
class Job {
 public:
  /// For a built model. Of the configuration in `info`, only `[data]` and `[predict]` are read.
  Job(Layer& model, const TaskType& type, const LossOptions& loss, const ModelInfo& info);
  /// The task is that of `data`, or else the one that takes the targets of `split`. If it is not scored, the model
  /// need not be built. Of `info`, only `[predict]` and the calibration are read.
  Job(Layer& model, const LossOptions& loss, const Data& data, const Dataset& split, const ModelInfo& info = {});
  /// The task refers to `spec`.
  Job(const Job&) = delete;

  /// A layer's output, to be taken in place of what it computes.
  struct Substitute {
    const Layer* layer = nullptr;
    Tensor output{};
  };
  /// For recording: all of the model's outputs, as `spec` describes them.
  Tensors forward(const Tensor& input, std::optional<Mode> mode, const Substitute& substitute) const;
  Tensors infer(const Tensor& input) const { return forward(input, Mode::Inference, {}); }
  /// What one of the model's layers gives on the way.
  Tensor infer(const Tensor& input, Layer& layer) const;
  /// Those that the task reads, under its names for them.
  NamedTensors for_task(const Tensors& outputs) const;
  /// The model, if it is a network whose wiring says all that it does.
  Network* wiring() const;

  /// A sample with the task's fields, and unless the task resizes, with its input as the model is to get it.
  Example example(const Dataset& data, int64_t index) const;
  /// The same for one that is at hand.
  Example conformed(const Example& given, Filter filter = Filter::Bilinear) const;
  /// Throws unless the model can be trained on the data in this way.
  void check(const Dataset& data, const Augmentation& augmentation) const;
  /// Throws if a program's own code ends in what the loss applies too. Only a layer of a network can be left out.
  void check_gives_logits() const;
  void set_calibration(Setting calibration);

  Layer& network;
  const PredictOptions options;
  OutputSpec spec;
  std::unique_ptr<const Task> task;
  Normalization normalization;
  Classes classes;
  /// Of one sample, for each output that the task reads.
  Shapes output_shapes;

 private:
  void inspect_model();
  void bind_task(const Setting& data);
  /// What errors call the layer that gives the output.
  std::string end_title() const;

  /// The type of the final layer to leave out.
  std::string left_out_;
  /// The positions of the task's outputs among the model's.
  std::vector<size_t> outputs_;
};

/// Runs `action`, and gives its errors the place of a sample.
auto at_sample(const Dataset& data, int64_t index, const auto& action) try {
  return action();
} catch (const Error& error) {
  throw Error(data.place_of(index) + ": " + error.what());
}

}  // namespace tarn
