// No task: the targets are as the data has them, and the answer is the model's output.

#include <algorithm>

#include "tasks/catalog.hpp"
#include "tensor/elements.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

class LossOnly : public Scorer {
 public:
  double add(int64_t /*index*/, const Piece& /*output*/, const Row& /*targets*/) override { return 1; }
  Evaluation finish(ProcessGroup& /*processes*/) override { return {}; }
};

class Raw : public Task {
 public:
  std::string name() const override { return kRawTask; }
  std::vector<Metric> metrics() const override { return {}; }
  LossOptions default_loss() const override { return Mse{}; }

  void check(const Head& head, const Dataset& data, const Augmentation& augmentation) const override {
    if (data.pair(0).input != nullptr)
      fail(R"(images with masks, targets or boxes need their task, such as "segment")");
    int64_t numbers = 0;
    for (const auto& [name, shape, dtype] : head.fields) {
      numbers += shape.elements();
      if (augmentation.is_geometric() && shape.rank() > 1)
        fail(R"(augmentation would move the input but not "{}", which has the shape {})", name, shape.str());
    }
    if (numbers != data.target_size() && (data.target_size() > 0 || numbers > 1))
      fail("the data's target_fields have {} numbers, but its target_size is {}", numbers, data.target_size());
  }

  NamedArrays blank_targets(const Head& head, const Shape& output) const override {
    NamedArrays batch;
    for (const auto& [name, shape, dtype] : head.fields) batch[name] = Array(shape.batched(output.batch()), dtype);
    return batch;
  }

  void write_targets(const Head& head, const Sample& sample, const Row& row) const override {
    std::vector<float> numbers(to_size(sample.data.target_size()));
    numbers.empty() ? numbers.push_back(static_cast<float>(sample.data.label(sample.index)))
                    : sample.data.read_target(sample.index, numbers);
    for (std::span<const float> rest = numbers; const auto& [name, shape, dtype] : head.fields) {
      const std::span<const float> own = rest.first(to_size(shape.elements()));
      if (dtype == DType::Int32) {
        std::ranges::transform(own, row.values<int32_t>(name).begin(), round_to<int32_t>);
      } else {
        std::ranges::copy(own, row.values(name).begin());
      }
      rest = rest.subspan(own.size());
    }
  }

  std::unique_ptr<Scorer> scorer(const Head& /*head*/, const Dataset& /*data*/) const override {
    return std::make_unique<LossOnly>();
  }

  void answer(const Head& head, const Piece& output, Prediction& prediction) const override {
    prediction.values.assign(output.values.begin(), output.values.end());
    head.apply_link(prediction.values);
  }
};

}  // namespace

std::shared_ptr<const Task> raw_task() { return std::make_shared<Raw>(); }

}  // namespace tarn
