// Convolution, bias, max pooling and ReLU as one kernel.
//
// A few samples are convolved into scratch memory and pooled from there, so only the pooled values and the mask leave
// the cache. Outputs that no pooling window reads are not computed.

#include <algorithm>

#include "devices/cpu/kernels/convolution.hpp"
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
              std::is_same_v<Op, op::ConvPool> || typed.pool.input_positions() >= 2 * typed.pool.output_positions();
          // These kernels take whole samples, so the separate ones win on those that need bands.
          const op::Convolution& conv = typed.conv;
          const int64_t floats =
              conv.window.input_positions() * conv.in_channels + conv.window.output_positions() * conv.out_channels;
          const bool whole_samples =
              floats <= (256 << 10) && (imbalance(batch, threads) <= 1.5 || flops_of(conv, 1) < 2e6);
          return pays && whole_samples && conv.groups == 1 && op::mask_type(typed.pool) == DType::UInt8;
        } else {
          return std::is_same_v<Op, op::Conv>;
        }
      },
      fused);
}

void add(const op::ConvPool& fused, const Node& node, TaskList& list) {
  const op::PooledConvolution geometry = without_unread_outputs(fused);
  const op::Convolution& conv = geometry.conv;
  const int64_t batch = list.graph.input(node, 0).shape.batch();
  const Method& method = method_for(conv, batch, Direction::Forward, list.isa);
  const ConvPass pass =
      method.pass(conv, Direction::Forward,
                  {ceil_div(batch, list.threads) * conv.window.output_positions(), conv.out_channels}, list.isa);
  const int64_t rows = Footprint(conv.window, Direction::Forward).result().count();
  const int64_t input_floats = conv.window.input_positions() * conv.in_channels;
  const int64_t dense_floats = conv.window.output_positions() * conv.out_channels;
  const int64_t pooled_floats = geometry.pool.output_positions() * conv.out_channels;
  const bool has_bias = node.inputs.size() > fused.kBias;

  Task task{describe(list.graph, node, method.provider), batch};
  note_element(pass.element, task.info);
  task.uses = {read_slice(node.inputs[fused.kX]), write_slice(node.outputs[0]),
               read_whole(add_packing(node, list, pass.packing, task.info.provider))};
  if (has_bias) task.uses.push_back(read_whole(node.inputs[fused.kBias]));
  if (node.outputs.size() > 1) task.uses.push_back(write_slice(node.outputs[fused.kMask]));
  task.scratch_floats = pass.scratch_floats + pass.grain.units * dense_floats;
  task.grain.units = pass.grain.units;
  task.run = [=, isa = list.isa, rule = fused.relu ? simd::StencilRule::RectifiedMax : simd::StencilRule::Max,
              stencil = make_stencil({op::PoolKind::Max, geometry.pool}, conv.out_channels, Direction::Forward)](
                 const Call& call) {
    float* const dense = call.scratch + pass.scratch_floats;
    auto* const masks = call.at<uint8_t>(has_bias ? 4 : 3);
    for (int64_t first = 0; first < call.count; first += pass.grain.units) {
      const int64_t count = std::min(pass.grain.units, call.count - first);
      pass.run({{count, {0, rows}, rows},
                {0, conv.out_channels},
                call.at(0) + first * input_floats,
                dense,
                call.at(2),
                {has_bias ? call.at(3) : nullptr},
                call.scratch});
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
