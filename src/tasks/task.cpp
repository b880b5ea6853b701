#include "tarn/task.hpp"

#include "data/values/kind.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

class MeanMeter : public Meter {
 public:
  using Measure = std::function<std::vector<double>(const Example&, const Tile&)>;

  MeanMeter(const TaskType& task, int64_t samples, Measure measure)
      : task_(task),
        measure_(std::move(measure)),
        sums_(task.metrics.size()),
        cases_(task.sizing == Sizing::Resize ? 0 : to_size(samples)) {}

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    const std::vector<double> values = measure_(wanted, tile);
    if (values.size() != task_.metrics.size())
      fail(R"(the task "{}" has {} metrics, but measures {})", task_.name, task_.metrics.size(), values.size());
    const auto weight_of = [&](const SpatialSize& size) {
      return task_.sizing == Sizing::Crop ? static_cast<double>(Shape(size).elements()) : 1;
    };
    const double weight = weight_of(tile.region.size);
    for (size_t i = 0; i < values.size(); ++i) sums_[i] += weight * values[i];
    total_ += weight;
    if (!cases_.empty()) cases_[to_size(index)] += weight * values[0] / weight_of(tile.region.whole);
    return weight;
  }

  Evaluation finish(ProcessGroup& processes) override {
    for (const std::span<double> some : {std::span(sums_), std::span(cases_), std::span<double>(&total_, 1)})
      processes.sum(some);
    Evaluation scores;
    for (size_t i = 0; const Metric& metric : task_.metrics) scores.set_metric(metric.name, sums_[i++] / total_);
    if (!cases_.empty()) pick_cases(cases_, scores, task_.metrics.front().more_is_better());
    return scores;
  }

 private:
  const TaskType& task_;
  Measure measure_;
  std::vector<double> sums_;
  double total_ = 0;
  /// Each image's own value of the first metric.
  std::vector<double> cases_;
};

}  // namespace

std::string Metric::text(double value) const {
  return is_share ? fmt::format("{:.2f}%", 100 * value) : fmt::format("{:.4g}", value);
}

std::vector<float> OutputSpec::activated(std::span<const float> outputs) const {
  std::vector<float> values(outputs.begin(), outputs.end());
  if (activation == Activation::Sigmoid) {
    for (float& value : values) value = 1 / (1 + std::exp(-value));
  } else if (activation == Activation::Softmax) {
    const float largest = std::ranges::max(values);
    double total = 0;
    for (float& value : values) total += value = std::exp(value - largest);
    for (float& value : values) value = static_cast<float>(value / total);
  }
  return values;
}

void BatchItem::make_room(const std::string& name, const Shape& shape, DType dtype) const {
  const Array& all = batch.try_emplace(name, shape.batched(position + 1), dtype).first->second;
  if (all.shape().sample() != shape)
    fail("has a \"{}\" of {}, but the first sample's is {}", name, shape.str(), all.shape().sample().str());
}

int64_t Task::classes() const {
  const auto has_classes = [](const Field& each) { return each.kind->traits.has_classes; };
  return std::ranges::any_of(spec.type.fields, has_classes) ? std::ssize(spec.class_names) : 0;
}

Tensor Task::loss(const Loss& configured, const NamedTensors& outputs, const NamedTensors& batch) const {
  return configured.value(outputs.begin()->second, batch["target"]);
}

void Task::decode_in_onnx(onnx::Decoding& /*decoding*/) const {
  fail(R"(only boxes and points are decoded in ONNX, but the task is "{}")", spec.type.name);
}

std::unique_ptr<Meter> Task::mean_meter(const Dataset& data, MeanMeter::Measure measure) const {
  return std::make_unique<MeanMeter>(spec.type, data.size(), std::move(measure));
}

}  // namespace tarn
