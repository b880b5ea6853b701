// A fixed number of values for each sample.
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

class Regress : public Task {
 public:
  using Task::Task;

  void encode(const Example& example, const BatchItem& item) const override {
    const std::vector<float> values = example.get<Array>("values").to_vector();
    if (spec.takes_classes()) {
      fail(R"(has numbers as targets, not classes. Set loss.type to "mse", or, for one-hot labels, data.regression )"
           "to false.");
    }
    if (std::ssize(values) != spec.output.elements())
      fail("the data has {} targets per sample, but the model has {} outputs", values.size(), spec.output.elements());
    std::ranges::copy(values, item.add("target", spec.output).begin());
  }

  void decode(const Tile& tile, Example& prediction) const override { add_values(spec, tile, prediction); }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return mean_meter(data, [this](const Example& wanted, const Tile& tile) {
      const std::vector<float> values = spec.activated(tile.output().values<float>());
      const std::vector<float> target = wanted.get<Array>("values").to_vector();
      double error = 0;
      for (size_t i = 0; i < values.size(); ++i) error += std::abs(values[i] - target[i]);
      return std::vector{error / static_cast<double>(values.size())};
    });
  }
};

}  // namespace

TaskType regress_task() {
  return task_type<Regress>({.name = "regress",
                             .fields = {field<Array>("values")},
                             .metrics = {{"mean_absolute_error", "mean absolute error"}}});
}

}  // namespace tarn
