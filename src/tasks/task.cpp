#include "tarn/task.hpp"

#include <algorithm>
#include <cmath>

#include "tasks/loading.hpp"
#include "tensor/fail.hpp"

namespace tarn {

void Head::apply_link(std::span<float> outputs) const {
  if (link == Link::Sigmoid) {
    for (float& value : outputs) value = 1 / (1 + std::exp(-value));
  } else if (link == Link::Softmax) {
    const float largest = std::ranges::max(outputs);
    double total = 0;
    for (float& value : outputs) total += value = std::exp(value - largest);
    for (float& value : outputs) value = static_cast<float>(value / total);
  }
}

Data Task::load(const Setting& config, bool test_only) const { return load_samples(config, test_only, Labels::Any); }

NamedArrays Task::blank_targets(const Head& head, const Shape& output) const {
  return {{"target", Array(target_shape(head.loss, output), head.takes_classes() ? DType::Int32 : DType::Float32)}};
}

double Evaluation::metric(const std::string& name) const {
  if (name == "loss") return loss;
  if (name == "accuracy") return accuracy;
  if (name == "mean_absolute_error") return mean_absolute_error;
  const auto other = other_metrics.find(name);
  if (other == other_metrics.end()) fail("the scores have no metric \"{}\"", name);
  return other->second;
}

bool more_is_better(const std::string& metric) { return !metric.ends_with("loss") && !metric.ends_with("error"); }

std::string metric_text(const Metric& metric, const Evaluation& scores) {
  const double value = scores.metric(metric.name);
  return metric.is_share ? fmt::format("{:.2f}%", 100 * value) : fmt::format("{:.4g}", value);
}

}  // namespace tarn
