// Chooses a method for each pass of a convolution, and makes its tasks.

#include "devices/cpu/kernels/convolution.hpp"

#include <algorithm>
#include <utility>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/onednn/onednn.hpp"

namespace tarn::cpu {
namespace {

void add_sweep(const Node& node, TaskList& list, const op::Convolution& conv, Direction direction) {
  if (!is_dense_or_depthwise(conv) && add_onednn(node, list)) return;
  const Sweep sweep = (conv.groups == 1 ? dense_sweep : depthwise_sweep)(conv, direction, list.isa);
  const BufferId packed = add_packing(node, list, sweep.packing, sweep.provider);
  Task task{describe(list.graph, node, sweep.provider), list.graph.input(node, 0).shape.batch()};
  task.uses = {read_slice(node.inputs[0]), write_slice(node.outputs[0]), read_whole(packed)};
  if (node.inputs.size() > 2) task.uses.push_back(read_whole(node.inputs[2]));
  task.scratch_floats = sweep.scratch_floats;
  task.wanted_units = sweep.wanted_samples;
  task.run = [run = sweep.run, relu = node.as<op::Conv>() != nullptr && node.as<op::Conv>()->relu](const Call& call) {
    run({call.at(0), call.at(1), call.count, call.part}, call.at(2), {call.at(3), relu}, call.scratch);
  };
  list.add(list.divided(std::move(task)));
}

}  // namespace

ChannelRoles::ChannelRoles(const op::Convolution& conv, Direction direction)
    : sources(conv.in_channels),
      results(conv.out_channels),
      source_stride(1),
      result_stride(conv.window.taps() * conv.in_channels),
      tap_stride(conv.in_channels) {
  if (direction == Direction::Forward) return;
  std::swap(sources, results);
  std::swap(source_stride, result_stride);
}

void ChannelRoles::pack_tap(const float* weights, int64_t tap, int64_t first, int64_t width, float* packed) const {
  const int64_t count = std::min(width, results - first);
  for (int64_t source = 0; source < sources; ++source, packed += width) {
    const float* from = weights + tap * tap_stride + source * source_stride + first * result_stride;
    for (int64_t j = 0; j < count; ++j) packed[j] = from[j * result_stride];
    std::fill(packed + count, packed + width, 0.0F);
  }
}

bool is_dense_or_depthwise(const op::Convolution& conv) {
  return conv.groups == 1 || (conv.groups == conv.in_channels && conv.groups == conv.out_channels);
}

Sweep dense_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa) {
  return (suits_winograd(conv) ? winograd_sweep : direct_sweep)(conv, direction, isa);
}

BufferId add_packing(const Node& node, TaskList& list, const Packing& packing, const std::string& provider) {
  const int64_t floats = packing.parts * packing.part_floats;
  const BufferId packed = list.add_buffer(floats);
  const auto run = [packing](const Call& call) {
    for (int64_t i = 0; i < call.count; ++i) {
      packing.run(call.at(0), call.first + i, call.at(1) + i * packing.part_floats, call.scratch);
    }
  };
  list.add({TaskList::side_work(node, "pack_weights", provider, floats),
            packing.parts,
            {read_whole(node.inputs[1]), write_slice(packed)},
            run,
            packing.scratch_floats});
  return packed;
}

void Carry::count(int64_t cells) const {
  if (sums == nullptr || (sums[2 * floats] += static_cast<float>(cells)) < kCells) return;
  for (int64_t i = 0; i < floats; ++i) sums[floats + i] += std::exchange(sums[i], 0.0F);
  sums[2 * floats] = 0;
}

void add_weight_grad(const Node& node, TaskList& list, const WeightGrad& method) {
  const Shape& grad = list.graph.input(node, 0).shape;
  const KernelInfo info = describe(list.graph, node, method.provider);
  const int64_t units = grad.batch() * (method.heeds_part ? list.parts_per_unit(grad.batch(), info.flops) : 1);
  const int64_t floats = method.sum_floats;
  const bool carries = grad.batch() * grad.cells() / std::min(units, list.threads) > 8 * Carry::kCells;
  const Partials sums = list.add_partials(units, to_size(carries ? 2 * floats + 1 : floats) * sizeof(float));
  Task task{info,
            grad.batch(),
            {read_slice(node.inputs[0]), read_slice(node.inputs[1]), sums.add_to()},
            [=, add = method.add_samples](const Call& call) {
              add(call, {carries ? call.at(2) : nullptr, floats});
            },
            method.scratch_floats,
            method.wanted_samples};
  if (node.inputs.size() > 2) task.uses.push_back(read_slice(node.inputs[2]));
  list.add(method.heeds_part ? list.divided(std::move(task)) : std::move(task));

  // Split by output channel, like the optimizer's pass, which therefore follows without a barrier.
  const Shape& shape = list.graph.output(node, 0).shape;
  const auto run = [=, add = method.add_channel, length = shape.sample().elements()](const Call& call) {
    std::fill_n(call.at(1), call.count * length, 0.0F);
    for (int64_t thread = 0; thread < sums.copies; ++thread) {
      for (int64_t i = 0; i < call.count; ++i) {
        add(sums.copy(call.at(0), thread), call.first + i, call.at(1) + i * length);
        if (carries) add(sums.copy(call.at(0), thread) + floats, call.first + i, call.at(1) + i * length);
      }
    }
  };
  list.add({TaskList::side_work(node, "sum_threads", method.provider, sums.copies * method.sum_floats),
            shape.batch(),
            {read_whole(sums.buffer), write_slice(node.outputs[0])},
            run});
}

void add(const op::ScaleFilters& /*scale*/, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.run = [length = list.graph.input(node, 0).shape.sample().elements()](const Call& call) {
    for (int64_t i = 0; i < call.count; ++i) {
      const float* filter = call.at(0) + i * length;
      std::transform(filter, filter + length, call.at(2) + i * length,
                     [scale = call.at(1)[i]](float w) { return w * scale; });
    }
  };
  list.add(std::move(task));
}

void add(const op::Conv& conv, const Node& node, TaskList& list) { add_sweep(node, list, conv, Direction::Forward); }

void add(const op::ConvInputGrad& conv, const Node& node, TaskList& list) {
  add_sweep(node, list, conv, Direction::Backward);
}

void add(const op::ConvWeightGrad& conv, const Node& node, TaskList& list) {
  if (!is_dense_or_depthwise(conv) && add_onednn(node, list)) return;
  const auto method = conv.groups != 1       ? depthwise_weight_grad
                      : suits_winograd(conv) ? winograd_weight_grad
                                             : direct_weight_grad;
  add_weight_grad(node, list, method(conv, list.isa));
}

}  // namespace tarn::cpu
