// Layer norm in one pass each way. The parameters' gradients are float32 over a few hundred terms, and float64 beyond.

#include "devices/cpu/simd/layer_norm.hpp"

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/offsets.hpp"
#include "devices/cpu/kernels/totals.hpp"

namespace tarn::cpu {

void add(const op::LayerNorm& norm, const Node& node, TaskList& list) {
  const Shape shape = list.graph.output(node, 0).shape;
  Task task = list.per_row(node, "tarn");
  task.uses[norm.kWeight].access = task.uses[norm.kBias].access = Access::Whole;
  task.cost = Cost::Light;
  task.run = [=, isa = list.isa](const Call& call) {
    const Range rows = call.items(shape.positions());
    const int64_t start = rows.first * shape.channels();
    simd::layer_norm(
        isa,
        {call.at(norm.kX) + start, rows.size(), shape.channels(), call.at(norm.kWeight), static_cast<float>(norm.eps)},
        call.at(norm.kBias), call.at(3) + start);
  };
  list.add(std::move(task));
}

void add(const op::LayerNormGrad& norm, const Node& node, TaskList& list) {
  constexpr int64_t kRowsPerSum = 256;
  const Shape shape = list.graph.output(node, norm.kXGrad).shape;
  const int64_t channels = shape.channels();
  const int64_t pitch = whole_lines(channels);
  Task task = list.per_row(node, "tarn");
  task.uses[norm.kWeight].access = Access::Whole;
  task.uses.resize(4);
  const Partials partials = list.add_partials(task, 2 * to_size(channels) * sizeof(double));
  task.scratch_floats = 2 * pitch;
  task.run = [=, isa = list.isa](const Call& call) {
    for_each_piece(call.items(shape.positions()), kRowsPerSum, [&](Range rows) {
      const int64_t start = rows.first * channels;
      std::fill_n(call.scratch, 2 * pitch, 0.0F);
      simd::layer_norm_grad(
          isa, {call.at(norm.kX) + start, rows.size(), channels, call.at(norm.kWeight), static_cast<float>(norm.eps)},
          call.at(norm.kGrad) + start, call.at(3) + start, call.scratch, call.scratch + pitch);
      for (const int64_t i : {0, 1})
        simd::add_to_totals(isa, {call.scratch + i * pitch, 1, channels, 0}, call.at<double>(4) + i * channels);
    });
  };
  list.add(std::move(task));
  Node parameters = node;
  parameters.outputs = {node.outputs[norm.kWeightGrad], node.outputs[norm.kBiasGrad]};
  add_totals(parameters, list, partials, channels);
}

}  // namespace tarn::cpu
