// Max and average pooling and their gradients, a sample at a time, from a stencil that holds all the geometry.

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/stencil.hpp"

namespace tarn::cpu {

namespace {

bool add_vector_pooling(const op::Pooling& pooling, const Node& node, TaskList& list) {
  const bool forward = node.as<op::Pool>() != nullptr;
  if (list.graph.input(node, 0).dtype != DType::Float32) return false;
  if (pooling.kind != op::PoolKind::Max && pooling.kind != op::PoolKind::Average) return false;
  if (add_plane_pooling(pooling, node, list)) return true;

  const simd::StencilRule rule = pooling.kind == op::PoolKind::Average ? simd::StencilRule::WeightedSum
                                 : forward                             ? simd::StencilRule::Max
                                                                       : simd::StencilRule::MaskedSum;
  const Shape& source = list.graph.input(node, 0).shape;
  const int64_t source_floats = source.sample().elements();
  const int64_t result_floats = list.graph.output(node, 0).shape.sample().elements();
  const size_t mask_width = size_of(op::mask_type(pooling.window));
  const size_t mask_bytes = to_size(forward ? result_floats : source_floats) * mask_width;

  Task task = list.per_sample(node, "tarn");
  if (rule == simd::StencilRule::MaskedSum) std::swap(task.uses[1], task.uses[2]);  // the mask goes last
  task.run = [=, isa = list.isa,
              stencil = make_stencil(pooling, source.channels(), forward ? Direction::Forward : Direction::Backward)](
                 const Call& call) {
    auto* const masks = call.at<std::byte>(2);
    for (int64_t i = 0; i < call.count; ++i) {
      simd::apply_stencil(isa, rule, stencil,
                          {call.at(0) + i * source_floats, call.at(1) + i * result_floats,
                           masks != nullptr ? masks + to_size(i) * mask_bytes : nullptr, mask_width > 1});
    }
  };
  list.add(std::move(task));
  return true;
}

}  // namespace

void add(const op::Pool& pool, const Node& node, TaskList& list) {
  if (!add_vector_pooling(pool, node, list)) add_scalar_pooling(pool, node, list);
}

void add(const op::PoolGrad& pool, const Node& node, TaskList& list) {
  if (!add_vector_pooling(pool, node, list)) add_lp_grad(pool, node, list);
}

}  // namespace tarn::cpu
