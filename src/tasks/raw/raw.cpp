// The targets are as the data has them, and the prediction is the model's output.
#include "data/values/kind.hpp"
#include "tasks/scoring.hpp"

namespace tarn {
namespace {

class Raw : public Task {
 public:
  using Task::Task;

  void encode(const Example& example, const BatchItem& item) const override {
    for_each_target(example, [&](const std::string& name, const AnyValue& value) {
      const Array numbers = value.kind().numbers(value);
      item.make_room(name, numbers.shape(), numbers.dtype());
      item.batch.at(name).set_row(item.position, numbers);
    });
  }

  void decode(const Tile& tile, Example& prediction) const override { add_values(spec, tile, prediction); }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return mean_meter(data, [](const Example& /*wanted*/, const Tile& /*tile*/) { return std::vector<double>(); });
  }
};

}  // namespace

TaskType raw_task() { return task_type<Raw>({.name = kRawTask}); }

}  // namespace tarn
