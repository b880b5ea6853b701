// Softmax and cross-entropy. They see a few values per cell, so plain loops do.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {
namespace {

struct Normalizer {
  float largest;
  float log_sum;
};

/// Writes the probabilities. A logit's log-probability is `logit - largest - log_sum`.
Normalizer softmax(const float* logits, int64_t count, float* probabilities) {
  const float largest = *std::max_element(logits, logits + count);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += probabilities[i] = std::exp(logits[i] - largest);
  const auto scale = static_cast<float>(1 / sum);
  for (int64_t i = 0; i < count; ++i) probabilities[i] *= scale;
  return {largest, static_cast<float>(std::log(sum))};
}

}  // namespace

void add(const op::Softmax& /*softmax*/, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.run = [shape = list.graph.input(node, 0).shape](const Call& call) {
    const int64_t channels = shape.channels();
    for (int64_t at = 0, end = call.count * shape.cells() * channels; at < end; at += channels) {
      softmax(call.at(0) + at, channels, call.at(1) + at);
    }
  };
  list.add(std::move(task));
}

void add(const op::SoftmaxGrad& /*softmax*/, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.run = [shape = list.graph.input(node, 0).shape](const Call& call) {
    const int64_t channels = shape.channels();
    for (int64_t at = 0, end = call.count * shape.cells() * channels; at < end; at += channels) {
      const float* grad = call.at(op::SoftmaxGrad::kGrad) + at;
      const float* y = call.at(op::SoftmaxGrad::kY) + at;
      const auto expected = static_cast<float>(std::inner_product(grad, grad + channels, y, 0.0));
      for (int64_t c = 0; c < channels; ++c) call.at(2)[at + c] = y[c] * (grad[c] - expected);
    }
  };
  list.add(std::move(task));
}

void add(const op::CrossEntropy& loss, const Node& node, TaskList& list) {
  const size_t first_output = node.inputs.size();
  const bool weighted = first_output > 2;
  const int64_t classes = list.graph.input(node, 0).shape.channels();
  const auto spread = static_cast<float>(loss.label_smoothing / static_cast<double>(classes));
  const auto kept = static_cast<float>(1 - loss.label_smoothing);
  const auto scale = static_cast<float>(loss.scale);

  Task task = list.per_sample(node, "tarn");
  if (weighted) task.uses[2] = read_whole(node.inputs[loss.kClassWeights]);
  task.run = [=, cells = list.graph.input(node, 0).shape.cells(), ignored = loss.ignore_index](const Call& call) {
    const auto weight = [&](int64_t c) { return weighted ? call.at(2)[c] : 1; };
    for (int64_t i = 0; i < call.count * cells; ++i) {
      const float* logits = call.at(0) + i * classes;
      float* grad = call.at(first_output + 1) + i * classes;
      const int64_t label = call.at<int32_t>(1)[i];
      if (label == ignored) {
        std::fill_n(grad, classes, 0.0F);
        call.at(first_output)[i] = call.at(first_output + 2)[i] = 0;
        continue;
      }
      const auto target = [&](int64_t c) { return weight(c) * (c == label ? spread + kept : spread); };
      const auto [largest, log_sum] = softmax(logits, classes, grad);
      double value = 0;
      double total = 0;
      for (int64_t c = 0; c < classes; ++c) {
        if (target(c) != 0) value += target(c) * (log_sum - (logits[c] - largest));
        total += target(c);
      }
      for (int64_t c = 0; c < classes; ++c) grad[c] = (grad[c] * static_cast<float>(total) - target(c)) * scale;
      const bool known = label >= 0 && label < classes;
      call.at(first_output)[i] = known ? static_cast<float>(value) * scale : std::numeric_limits<float>::quiet_NaN();
      call.at(first_output + 2)[i] = known ? weight(label) : 0;
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
