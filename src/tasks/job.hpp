#pragma once

#include "tarn/network.hpp"
#include "tarn/task.hpp"

namespace tarn {

/// A built network at a task.
class Job {
 public:
  /// `data` is the `[data]` table.
  Job(Network& model, const Task& its_task, const LossOptions& loss, const Setting& data);
  /// The task is that of `data`, or else the one that `part` suggests.
  Job(Network& model, const LossOptions& loss, const Data& data, const Dataset& part);

  /// Calls `record`, during which the network's outputs are those that `head` describes.
  auto with_head(const auto& record) const {
    const std::unique_ptr<Network, void (*)(Network*)> restore(&network, [](Network* net) { net->skip_final({}); });
    network.skip_final(skipped_);
    return record();
  }
  /// The same, while the layers from `first` up to `end` pass their input on.
  auto without_layers(size_t first, size_t end, const auto& record) const {
    const std::unique_ptr<Network, void (*)(Network*)> restore(&network, [](Network* net) { net->skip_layers(0, 0); });
    network.skip_layers(first, end);
    return with_head(record);
  }
  Tensor infer(const Tensor& input) const;
  int64_t classes() const { return task.classes(head); }
  /// Throws unless the job can be done on the data.
  void check(const Dataset& data, const Augmentation& augmentation = {}) const;
  /// For a task that takes any size: a sample whole, whether or not the data set has pairs of its own.
  ImagePair pair_of(const Dataset& data, int64_t index) const;

  Network& network;
  const Task& task;
  Head head;

 private:
  /// The type of the final layer to leave out.
  std::string skipped_;
};

}  // namespace tarn
