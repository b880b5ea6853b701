// Softmax and cross-entropy. A block of positions goes through one vector loop after another while it is in the
// first-level cache, so few classes fill the lanes as well as many.

#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/elementwise.hpp"
#include "devices/cpu/simd/matrices.hpp"

namespace tarn::cpu {
namespace {

constexpr int64_t kBlockPositions = 128;

int64_t block_positions(const Shape& shape) { return std::clamp<int64_t>(2048 / shape.channels(), 1, kBlockPositions); }

/// Some positions, with all their classes.
struct Block {
  /// The value of each position, repeated for each class.
  const float* repeated(const float* values) const {
    simd::repeat_each(isa, values, positions.size(), classes, scratch);
    return scratch;
  }

  void apply(auto step, const float* a, const float* b, const float* c, float* result) const {
    simd::block_routine(isa, step)(a, b, c, {}, result, positions.size() * classes);
  }

  float* in(float* tensor) const { return tensor + positions.first * classes; }
  simd::Matrix matrix(const float* values) const { return {values, positions.size(), classes, classes}; }

  /// Writes `exp(logit - largest)`, and gives each position's largest logit and sum.
  void exponentiate(const float* logits, float* results, float* largest, float* sums) const {
    simd::max_across(isa, matrix(logits), largest);
    apply(simd::Compound::ExpBelow, logits, repeated(largest), logits, results);
    simd::sum_across(isa, matrix(results), sums);
  }

  simd::Isa isa;
  Range positions;
  int64_t classes;
  float* scratch;
};

/// A task that calls `visit(call, block)` for the positions of the node's first input.
Task block_task(const Node& node, const TaskList& list, const auto& visit) {
  const Shape& shape = list.graph.input(node, 0).shape;
  Task task = list.per_sample(node, "tarn");
  task.rows = rows_of(shape);
  task.scratch_floats = block_positions(shape) * shape.channels() + list.isa.lanes;
  task.run = [=, isa = list.isa](const Call& call) {
    for_each_piece(call.items(shape.cells()), block_positions(shape), [&](Range positions) {
      visit(call, Block{isa, positions, shape.channels(), call.scratch});
    });
  };
  return task;
}

}  // namespace

void add(const op::Softmax& /*softmax*/, const Node& node, TaskList& list) {
  list.add(block_task(node, list, [](const Call& call, const Block& block) {
    float largest[kBlockPositions];
    float sums[kBlockPositions];
    float* const y = block.in(call.at(1));
    block.exponentiate(block.in(call.at(0)), y, largest, sums);
    for (int64_t i = 0; i < block.positions.size(); ++i) sums[i] = 1 / sums[i];
    block.apply(Opcode::Multiply, y, block.repeated(sums), y, y);
  }));
}

void add(const op::SoftmaxGrad& /*softmax*/, const Node& node, TaskList& list) {
  list.add(block_task(node, list, [](const Call& call, const Block& block) {
    const float* const grad = block.in(call.at(op::SoftmaxGrad::kGrad));
    const float* const y = block.in(call.at(op::SoftmaxGrad::kY));
    float expected[kBlockPositions];
    block.apply(Opcode::Multiply, grad, y, y, block.scratch);
    simd::sum_across(block.isa, block.matrix(block.scratch), expected);
    block.apply(simd::Compound::SubtractMultiply, grad, block.repeated(expected), y, block.in(call.at(2)));
  }));
}

void add(const op::CrossEntropy& loss, const Node& node, TaskList& list) {
  const size_t first_output = node.inputs.size();
  const bool weighted = first_output > 2;
  const int64_t classes = list.graph.input(node, 0).shape.channels();
  const auto smoothing = static_cast<float>(loss.label_smoothing / static_cast<double>(classes));
  const auto kept = static_cast<float>(1 - loss.label_smoothing);
  const auto scale = static_cast<float>(loss.scale);

  Task task = block_task(node, list, [=, ignored = loss.ignore_index](const Call& call, const Block& block) {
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
    float largest[kBlockPositions];
    float sums[kBlockPositions];
    float logs[kBlockPositions];
    block.exponentiate(block.in(call.at(0)), block.in(grads), largest, sums);
    simd::block_routine(block.isa, Opcode::Log)(sums, sums, sums, {}, logs, block.positions.size());
    for (int64_t i = 0; i < block.positions.size(); ++i) {
      const int64_t cell = block.positions.first + i;
      float* const grad = grads + cell * classes;
      const int64_t label = labels[cell];
      if (label == ignored) {
        std::fill_n(grad, classes, 0.0F);
        losses[cell] = label_weights[cell] = 0;
        continue;
      }
      const bool known = label >= 0 && label < classes;
      label_weights[cell] = known ? weight(label) : 0;
      const float total = label_weights[cell] * kept + static_cast<float>(all_weights) * smoothing;
      const float factor = total * scale / sums[i];
      for (int64_t c = 0; c < classes; ++c) grad[c] *= factor;
      double value = known ? 0 : std::numeric_limits<double>::quiet_NaN();
      const auto aim_at = [&](int64_t c, float target) {
        if (target != 0) value += target * (logs[i] - (logits[cell * classes + c] - largest[i]));
        grad[c] -= target * scale;
      };
      if (known) aim_at(label, weight(label) * kept);
      for (int64_t c = 0; smoothing != 0 && c < classes; ++c) aim_at(c, weight(c) * smoothing);
      losses[cell] = static_cast<float>(value) * scale;
    }
  });
  if (weighted) task.uses[2] = read_whole(node.inputs[loss.kClassWeights]);
  list.add(std::move(task));
}

}  // namespace tarn::cpu
