// Max and average pooling of one channel, which is what channels-first memory is, a plane at a time. Channels cannot
// fill a vector here, so the stencil's positions are grouped into runs along the width. Forward, a run is neighbouring
// outputs. Backward, it is inputs one stride apart, since those lie alike in neighbouring windows.

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/stencil.hpp"
#include "devices/cpu/simd/planes.hpp"

namespace tarn::cpu {
namespace {

simd::PlaneStencil make_plane_stencil(const op::Pooling& pooling, Direction direction) {
  simd::Stencil stencil = make_stencil(pooling, 1, direction);
  simd::PlaneStencil plane{.runs = {}, .taps = std::move(stencil.taps)};
  (direction == Direction::Forward ? plane.source_step : plane.result_step) =
      static_cast<int32_t>(pooling.window.axes[2].stride);
  std::vector<bool> taken(stencil.positions.size());
  for (size_t start = 0; start < taken.size(); ++start) {
    if (taken[start]) continue;
    simd::PlaneStencil::Run run{stencil.positions[start], static_cast<int32_t>(start), 0};
    for (size_t i = start; i < taken.size() && !taken[i]; i += to_size(plane.result_step), ++run.count) {
      const simd::Stencil::Position& position = stencil.positions[i];
      const bool same_taps = position.first_tap == run.first.first_tap && position.end_tap == run.first.end_tap;
      if (!same_taps || position.base != run.first.base + int64_t{run.count} * plane.source_step) break;
      taken[i] = true;
    }
    plane.runs.push_back(run);
  }
  return plane;
}

}  // namespace

bool add_plane_pooling(const op::Pooling& pooling, const Node& node, TaskList& list) {
  const Direction direction = node.as<op::Pool>() != nullptr ? Direction::Forward : Direction::Backward;
  const auto max_rule = direction == Direction::Forward ? simd::StencilRule::Max : simd::StencilRule::MaskedSum;
  const GraphValue& source = list.graph.input(node, 0);
  const bool is_max = pooling.kind == op::PoolKind::Max;
  if (source.shape.channels() != 1 || (is_max && op::mask_type(pooling.window) != DType::UInt8)) return false;

  Task task = list.per_sample(node, "tarn planes");
  if (is_max && direction == Direction::Backward) std::swap(task.uses[1], task.uses[2]);  // the mask goes last
  task.run = [isa = list.isa, rule = is_max ? max_rule : simd::StencilRule::WeightedSum,
              stencil = make_plane_stencil(pooling, direction), source_positions = source.shape.positions(),
              result_positions = list.graph.output(node, 0).shape.positions(),
              mask_positions = pooling.window.output_positions()](const Call& call) {
    for (int64_t i = 0; i < call.count; ++i) {
      uint8_t* const mask = call.at<uint8_t>(2) != nullptr ? call.at<uint8_t>(2) + i * mask_positions : nullptr;
      simd::apply_to_plane(isa, rule, stencil,
                           {call.at(0) + i * source_positions, call.at(1) + i * result_positions, mask});
    }
  };
  list.add(std::move(task));
  return true;
}

}  // namespace tarn::cpu
