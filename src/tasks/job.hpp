#pragma once

#include "tarn/network.hpp"
#include "tarn/task.hpp"

namespace tarn {

/// A built model at a task.
class Job {
 public:
  /// `data` is the `[data]` table.
  Job(Layer& model, const Task& its_task, const LossOptions& loss, const Setting& data);
  /// The task is that of `data`, or else the one that `part` suggests. The task "raw" asks nothing of the model, which
  /// need not be built.
  Job(Layer& model, const LossOptions& loss, const Data& data, const Dataset& part);

  /// Calls `record`, during which the network's outputs are those that `head` describes, and its layers from `first` up
  /// to `end` pass their input on.
  auto without_layers(size_t first, size_t end, const auto& record) const {
    const auto restore = [](Network* net) {
      net->skip_final({});
      net->skip_layers(0, 0);
    };
    const std::unique_ptr<Network, decltype(restore)> wired(wiring(), restore);
    if (wired != nullptr) {
      wired->skip_final(skipped_);
      wired->skip_layers(first, end);
    }
    return record();
  }
  /// The model, if it is a network whose wiring says all that it does.
  Network* wiring() const;
  Tensors infer_all(const Tensor& input) const;
  Tensor infer(const Tensor& input) const { return infer_all(input).front(); }
  bool is_raw() const;
  int64_t classes() const { return task.classes(head); }
  /// Throws unless the job can be done on the data.
  void check(const Dataset& data, const Augmentation& augmentation = {}) const;
  /// Throws if a program's own code ends in what the loss applies too. Only a layer of a network can be left out.
  void check_gives_logits() const;
  /// For a task that takes any size: a sample whole, whether or not the data set has pairs of its own.
  ImagePair pair_of(const Dataset& data, int64_t index) const;

  Layer& network;
  const Task& task;
  Head head;

 private:
  void find_head(const Setting& data);
  /// What errors call the layer that gives the output.
  std::string end_title() const;

  /// The type of the final layer to leave out.
  std::string skipped_;
};

}  // namespace tarn
