// Max and average pooling, unpooling and their gradients, from a stencil that holds all the geometry.

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/stencil.hpp"

namespace tarn::cpu {
namespace {

using simd::StencilRule;

void add_stencil(const Node& node, TaskList& list, const op::Pooling& pooling, Direction direction, StencilRule rule) {
  const Shape& source = list.graph.input(node, 0).shape;
  const Shape& result = list.graph.output(node, 0).shape;
  const size_t mask_width = size_of(op::mask_type(pooling.window));
  Task task = list.per_sample(node, "tarn");
  task.slide(pooling.window, direction, 0);
  const bool reads_mask = node.inputs.size() > 1;
  if (reads_mask && direction == Direction::Backward) task.slide(pooling.window, direction, 1);
  task.cost = rule == StencilRule::MaskedLast ? Cost::Cheap : Cost::Light;
  task.run = [=, isa = list.isa, stencil = make_stencil(pooling, source.channels(), direction),
              source_floats = source.sample().elements(), result_floats = result.sample().elements(),
              mask_bytes =
                  to_size(pooling.window.output_positions() * source.channels()) * mask_width](const Call& call) {
    auto* const masks = call.at<std::byte>(reads_mask ? 1 : 2);
    const int64_t positions = std::ssize(stencil.positions);
    for_each_run(call.items(positions), positions, [&](int64_t i, Range own) {
      simd::apply_stencil(isa, rule, stencil,
                          {call.at(0) + i * source_floats, call.at(reads_mask ? 2 : 1) + i * result_floats,
                           masks != nullptr ? masks + to_size(i) * mask_bytes : nullptr, mask_width > 1, own});
    });
  };
  list.add(std::move(task));
}

bool add_vector_pooling(const op::Pooling& pooling, const Node& node, TaskList& list, Direction direction) {
  if (list.graph.input(node, 0).dtype != DType::Float32) return false;
  if (pooling.kind != op::PoolKind::Max && pooling.kind != op::PoolKind::Average) return false;
  if (add_plane_pooling(pooling, node, list)) return true;
  const StencilRule max_rule = direction == Direction::Forward ? StencilRule::Max : StencilRule::MaskedSum;
  add_stencil(node, list, pooling, direction, pooling.kind == op::PoolKind::Max ? max_rule : StencilRule::WeightedSum);
  return true;
}

/// Whether a mask is narrow, and no two of its windows can name one position.
bool is_plain_partition(const Window& window) {
  return op::mask_type(window) == DType::UInt8 && std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
           return !axis.adaptive && axis.span() <= axis.stride;
         });
}

}  // namespace

void add(const op::Pool& pool, const Node& node, TaskList& list) {
  if (!add_vector_pooling(pool, node, list, Direction::Forward)) add_scalar_pooling(pool, node, list);
}

void add(const op::PoolGrad& pool, const Node& node, TaskList& list) {
  if (!add_vector_pooling(pool, node, list, Direction::Backward)) add_lp_grad(pool, node, list);
}

void add(const op::Unpool& unpool, const Node& node, TaskList& list) {
  if (op::mask_type(unpool.window) != DType::UInt8) return add_scalar_unpooling(unpool, node, list);
  add_stencil(node, list, {.window = unpool.window}, Direction::Backward, StencilRule::MaskedLast);
}

void add(const op::UnpoolGrad& unpool, const Node& node, TaskList& list) {
  if (!is_plain_partition(unpool.window)) return add_scalar_unpooling(unpool, node, list);
  add_stencil(node, list, {.window = unpool.window}, Direction::Forward, StencilRule::Pick);
}

}  // namespace tarn::cpu
