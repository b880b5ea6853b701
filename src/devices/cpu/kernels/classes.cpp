// Softmax and cross-entropy. Cells have few classes, so only the exponentials go through vectors, a block at a time.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/elementwise.hpp"
#include "devices/cpu/simd/matrices.hpp"

namespace tarn::cpu {
namespace {

/// A cell's probabilities are its exponentials over `sum`. A log-probability is `logit - largest - log_sum`.
struct Normalizer {
  float largest;
  float sum;
  float log_sum;
};

/// Writes `exp(logit - largest)` for the call's cells, and then calls `finish(cell, normalizer)` for each.
void exponentiate(simd::Isa isa, const Call& call, const Shape& shape, float* results, const auto& finish) {
  constexpr int64_t kBlockCells = 128;
  const int64_t classes = shape.channels();
  for_each_piece(call.items(shape.cells()), kBlockCells, [&](Range cells) {
    float largest[kBlockCells];
    float sums[kBlockCells];
    float logs[kBlockCells];
    const float* const logits = call.at(0) + cells.first * classes;
    float* const block = results + cells.first * classes;
    for (int64_t i = 0; i < cells.size(); ++i) {
      float most = logits[i * classes];
      for (int64_t c = 1; c < classes; ++c) most = std::max(most, logits[i * classes + c]);
      for (int64_t c = 0; c < classes; ++c) block[i * classes + c] = logits[i * classes + c] - most;
      largest[i] = most;
    }
    simd::block_routine(isa, Opcode::Exp)(block, block, block, {}, block, cells.size() * classes);
    simd::sum_across(isa, {block, cells.size(), classes, classes}, sums);
    simd::block_routine(isa, Opcode::Log)(sums, sums, sums, {}, logs, cells.size());
    for (int64_t i = 0; i < cells.size(); ++i) finish(cells.first + i, Normalizer{largest[i], sums[i], logs[i]});
  });
}

void scale_all(float* values, int64_t count, float factor) {
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

}  // namespace

void add(const op::Softmax& /*softmax*/, const Node& node, TaskList& list) {
  Task task = list.per_row(node, "tarn");
  task.run = [isa = list.isa, shape = list.graph.input(node, 0).shape](const Call& call) {
    exponentiate(isa, call, shape, call.at(1), [&, classes = shape.channels()](int64_t cell, Normalizer normalizer) {
      scale_all(call.at(1) + cell * classes, classes, 1 / normalizer.sum);
    });
  };
  list.add(std::move(task));
}

void add(const op::SoftmaxGrad& /*softmax*/, const Node& node, TaskList& list) {
  Task task = list.per_row(node, "tarn");
  task.run = [shape = list.graph.input(node, 0).shape](const Call& call) {
    const int64_t channels = shape.channels();
    const Range elements = call.items(shape.cells() * channels);
    for (int64_t at = elements.first; at < elements.end; at += channels) {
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
  const Shape shape = list.graph.input(node, 0).shape;
  const int64_t classes = shape.channels();
  const auto smoothing = static_cast<float>(loss.label_smoothing / static_cast<double>(classes));
  const auto kept = static_cast<float>(1 - loss.label_smoothing);
  const auto scale = static_cast<float>(loss.scale);

  Task task = list.per_sample(node, "tarn");
  task.rows = rows_of(shape);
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
    exponentiate(isa, call, shape, grads, [&](int64_t cell, Normalizer normalizer) {
      float* const grad = grads + cell * classes;
      const int64_t label = labels[cell];
      if (label == ignored) {
        std::fill_n(grad, classes, 0.0F);
        losses[cell] = label_weights[cell] = 0;
        return;
      }
      const bool known = label >= 0 && label < classes;
      label_weights[cell] = known ? weight(label) : 0;
      const float total = label_weights[cell] * kept + static_cast<float>(all_weights) * smoothing;
      scale_all(grad, classes, total * scale / normalizer.sum);
      double value = known ? 0 : std::numeric_limits<double>::quiet_NaN();
      const auto aim_at = [&](int64_t c, float target) {
        if (target != 0) value += target * (normalizer.log_sum - (logits[cell * classes + c] - normalizer.largest));
        grad[c] -= target * scale;
      };
      if (known) aim_at(label, weight(label) * kept);
      for (int64_t c = 0; smoothing != 0 && c < classes; ++c) aim_at(c, weight(c) * smoothing);
      losses[cell] = static_cast<float>(value) * scale;
    });
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
