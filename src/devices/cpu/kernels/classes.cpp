// Softmax and cross-entropy, over the channels of a block of positions at a time.

#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/softmax.hpp"

namespace tarn::cpu {
namespace {

Task softmax_task(const Node& node, const TaskList& list) {
  const Shape& shape = list.graph.input(node, 0).shape;
  Task task = list.per_sample(node, "tarn");
  task.rows = rows_of(shape);
  task.scratch_floats = SoftmaxRows::scratch_floats(shape.channels());
  return task;
}

/// Calls `visit(softmax, first position)` for the call's positions.
void for_each_block(simd::Isa isa, const Call& call, const Shape& shape, const auto& visit) {
  SoftmaxRows::for_each(isa, call.items(shape.positions()), shape.channels(), call.scratch, visit);
}

}  // namespace

void add(const op::Softmax& /*softmax*/, const Node& node, TaskList& list) {
  Task task = softmax_task(node, list);
  task.run = [isa = list.isa, shape = list.graph.input(node, 0).shape](const Call& call) {
    for_each_block(isa, call, shape, [&](const SoftmaxRows& softmax, int64_t first) {
      softmax.forward(call.at(0) + first * softmax.length, 1, call.at(1) + first * softmax.length);
    });
  };
  list.add(std::move(task));
}

void add(const op::SoftmaxGrad& /*softmax*/, const Node& node, TaskList& list) {
  Task task = softmax_task(node, list);
  task.run = [isa = list.isa, shape = list.graph.input(node, 0).shape](const Call& call) {
    for_each_block(isa, call, shape, [&](const SoftmaxRows& softmax, int64_t first) {
      const int64_t start = first * softmax.length;
      softmax.backward(call.at(op::SoftmaxGrad::kGrad) + start, call.at(op::SoftmaxGrad::kY) + start,
                       call.at(2) + start);
    });
  };
  list.add(std::move(task));
}

void add(const op::CrossEntropy& loss, const Node& node, TaskList& list) {
  const size_t first_output = node.inputs.size();
  const bool weighted = first_output > 2;
  const Shape shape = list.graph.input(node, 0).shape;
  const int64_t classes = shape.channels();
  const auto smoothing = static_cast<float>(loss.label_smoothing / static_cast<double>(classes));
  const auto kept = static_cast<float>(1 - loss.label_smoothing);
  const auto scale = static_cast<float>(loss.scale);

  Task task = softmax_task(node, list);
  if (weighted) task.uses[2] = read_whole(node.inputs[loss.kClassWeights]);
  task.run = [=, isa = list.isa, ignored = loss.ignore_index](const Call& call) {
    const auto weight = [weights = weighted ? call.at(2) : nullptr](int64_t c) {
      return weights != nullptr ? weights[c] : 1;
    };
    double all_weights = 0;
    for (int64_t c = 0; c < classes; ++c) all_weights += weight(c);
    float* const losses = call.at(first_output);
    float* const grads = call.at(first_output + 1);
    float* const label_weights = call.at(first_output + 2);
    const int32_t* const labels = call.at<int32_t>(1);
    const float* const logits = call.at(0);
    for_each_block(isa, call, shape, [&](const SoftmaxRows& softmax, int64_t first) {
      float largest[SoftmaxRows::kMost];
      float sums[SoftmaxRows::kMost];
      float logs[SoftmaxRows::kMost];
      softmax.exponentiate(logits + first * classes, 1, grads + first * classes, largest, sums);
      simd::block_routine(isa, Opcode::Log)(sums, sums, sums, {}, logs, softmax.rows);
      for (int64_t i = 0; i < softmax.rows; ++i) {
        const int64_t position = first + i;
        float* const grad = grads + position * classes;
        const int64_t label = labels[position];
        if (label == ignored) {
          std::fill_n(grad, classes, 0.0F);
          losses[position] = label_weights[position] = 0;
          continue;
        }
        const bool known = label >= 0 && label < classes;
        label_weights[position] = known ? weight(label) : 0;
        const float total = label_weights[position] * kept + static_cast<float>(all_weights) * smoothing;
        const float factor = total * scale / sums[i];
        for (int64_t c = 0; c < classes; ++c) grad[c] *= factor;
        double value = known ? 0 : std::numeric_limits<double>::quiet_NaN();
        const auto aim_at = [&](int64_t c, float target) {
          if (target != 0) value += target * (logs[i] - (logits[position * classes + c] - largest[i]));
          grad[c] -= target * scale;
        };
        if (known) aim_at(label, weight(label) * kept);
        for (int64_t c = 0; smoothing != 0 && c < classes; ++c) aim_at(c, weight(c) * smoothing);
        losses[position] = static_cast<float>(value) * scale;
      }
    });
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
