// Convolution, bias, max pooling and ReLU as one kernel.
//
// A few samples are convolved into scratch memory and pooled from there, so only the pooled values and the mask leave
// the cache. Outputs that no pooling window reads are not computed.

#include <algorithm>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/stencil.hpp"

namespace tarn::cpu {
namespace {

op::PooledConvolution without_unread_outputs(op::PooledConvolution fused) {
  for (size_t i = 0; i < 3; ++i) {
    WindowAxis& pool = fused.pool.axes[i];
    if (pool.adaptive || pool.after < 0) continue;
    pool.input = std::min(pool.input, pool.origin(pool.output - 1) + pool.span());
    fused.conv.window.axes[i].output = pool.input;
  }
  return fused;
}

}  // namespace

bool suits_fusion(const Operation& fused, int64_t batch, int64_t threads) {
  return std::visit(
      [&]<class Op>([[maybe_unused]] const Op& typed) {
        if constexpr (std::is_base_of_v<op::PooledConvolution, Op>) {
          // The gradients gain only if the pooling drops most values.
          const bool pays =
              std::is_same_v<Op, op::ConvPool> || typed.pool.input_cells() >= 2 * typed.pool.output_cells();
          // These kernels take whole samples, so the separate ones win where a sample is divided among threads.
          const bool whole_samples = parts_per_unit(batch, flops_of(typed.conv, batch), threads) == 1;
          return pays && whole_samples && typed.conv.groups == 1 && op::mask_type(typed.pool) == DType::UInt8;
        } else if constexpr (std::is_same_v<Op, op::Conv>) {
          return is_dense_or_depthwise(typed);
        } else {
          return false;
        }
      },
      fused);
}

void add(const op::ConvPool& fused, const Node& node, TaskList& list) {
  const op::PooledConvolution geometry = without_unread_outputs(fused);
  const op::Convolution& conv = geometry.conv;
  const Sweep sweep = dense_sweep(conv, Direction::Forward, list.isa);
  const int64_t input_floats = conv.window.input_cells() * conv.in_channels;
  const int64_t dense_floats = conv.window.output_cells() * conv.out_channels;
  const int64_t pooled_floats = geometry.pool.output_cells() * conv.out_channels;
  const bool has_bias = node.inputs.size() > fused.kBias;

  Task task{describe(list.graph, node, sweep.provider), list.graph.input(node, 0).shape.batch()};
  task.uses = {read_slice(node.inputs[fused.kX]), write_slice(node.outputs[0]),
               read_whole(add_packing(node, list, sweep.packing, sweep.provider))};
  if (has_bias) task.uses.push_back(read_whole(node.inputs[fused.kBias]));
  if (node.outputs.size() > 1) task.uses.push_back(write_slice(node.outputs[fused.kMask]));
  task.scratch_floats = sweep.scratch_floats + sweep.wanted_samples * dense_floats;
  task.wanted_units = sweep.wanted_samples;
  task.run = [=, isa = list.isa, rule = fused.relu ? simd::StencilRule::RectifiedMax : simd::StencilRule::Max,
              stencil = make_stencil({op::PoolKind::Max, geometry.pool}, conv.out_channels, Direction::Forward)](
                 const Call& call) {
    float* const dense = call.scratch + sweep.scratch_floats;
    auto* const masks = call.at<uint8_t>(has_bias ? 4 : 3);
    for (int64_t first = 0; first < call.count; first += sweep.wanted_samples) {
      const int64_t count = std::min(sweep.wanted_samples, call.count - first);
      sweep.run({call.at(0) + first * input_floats, dense, count}, call.at(2), {has_bias ? call.at(3) : nullptr},
                call.scratch);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t start = (first + i) * pooled_floats;
        simd::apply_stencil(isa, rule, stencil,
                            {dense + i * dense_floats, call.at(1) + start, masks != nullptr ? masks + start : nullptr});
      }
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
