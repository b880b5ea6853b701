// A fixed number of values for each sample.
#include <cmath>

#include "tasks/catalog.hpp"
#include "tasks/loading.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

class ErrorScorer : public Scorer {
 public:
  explicit ErrorScorer(const Head& head) : head_(head) {}

  double add(int64_t /*index*/, const Piece& output, const Row& targets) override {
    values_.assign(output.values.begin(), output.values.end());
    head_.apply_link(values_);
    const std::span<const float> target = targets.values("target");
    for (size_t i = 0; i < values_.size(); ++i) error_ += std::abs(values_[i] - target[i]);
    count_ += static_cast<double>(values_.size());
    return 1;
  }

  Evaluation finish(ProcessGroup& processes) override {
    std::array sums{error_, count_};
    processes.sum(sums);
    return {.mean_absolute_error = sums[0] / sums[1]};
  }

 private:
  const Head& head_;
  std::vector<float> values_;
  double error_ = 0;
  double count_ = 0;
};

class Regress : public Task {
 public:
  std::string name() const override { return "regress"; }
  std::vector<Metric> metrics() const override { return {{"mean_absolute_error", "mean absolute error"}}; }
  LossOptions default_loss() const override { return Mse{}; }

  Data load(const Setting& config, bool test_only) const override {
    return load_samples(config, test_only, Labels::Numbers);
  }

  void check(const Head& head, const Dataset& data, const Augmentation& augmentation) const override {
    if (data.target_size() == 0) fail(R"({} has a class as its label, but the task is "regress")", data.place_of(0));
    if (head.takes_classes()) {
      fail(
          R"({} has numbers as targets, not classes. Set loss.type to "mse", or, for one-hot labels, data.regression to false.)",
          data.place_of(0));
    }
    if (data.target_size() != head.output.elements())
      fail("the data has {} targets per sample, but the model has {} outputs", data.target_size(),
           head.output.elements());
    const int64_t cells = data.sample_shape().sample().elements();
    if (augmentation.is_geometric() && (head.output.rank() > 1 || (cells >= 16 && data.target_size() % cells == 0))) {
      fail(R"(the targets have a number for each cell, and augmentation would move the input but not the target. )"
           R"(Set task = "segment" or "restore".)");
    }
  }

  void write_targets(const Head& /*head*/, const Sample& sample, const Row& row) const override {
    std::ranges::fill(row.values("target"), 0.0F);
    sample.data.read_target(sample.index, row.values("target"));
  }

  std::unique_ptr<Scorer> scorer(const Head& head, const Dataset& /*data*/) const override {
    return std::make_unique<ErrorScorer>(head);
  }

  void answer(const Head& head, const Piece& output, Prediction& prediction) const override {
    prediction.values.assign(output.values.begin(), output.values.end());
    head.apply_link(prediction.values);
  }
};

}  // namespace

std::shared_ptr<const Task> regress_task() { return std::make_shared<Regress>(); }

}  // namespace tarn
