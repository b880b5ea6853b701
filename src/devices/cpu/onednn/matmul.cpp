// Matrix products, split by the rows of the result. Strides express the transposes, so both factors are used as they
// lie.

#include "devices/cpu/onednn/geometry.hpp"
#include "devices/cpu/onednn/kernels.hpp"

namespace tarn::cpu::onednn {

bool add_matmul(const Node& node, TaskList& list) {
  const auto* product = node.as<op::MatMul>();
  if (product == nullptr) return false;
  const int64_t rows = list.graph.output(node, 0).shape[0];
  const int64_t columns = list.graph.output(node, 0).shape[1];
  const int64_t depth = list.graph.input(node, 0).shape.elements() / rows;
  const bool has_bias = node.inputs.size() > 2;
  const Dims a_strides = product->transpose_a ? Dims{1, rows} : Dims{depth, 1};
  const Layout b({depth, columns}, DataType::f32, product->transpose_b ? Dims{1, depth} : Dims{columns, 1});
  const Layout bias = has_bias ? channels_last({1}, columns, {}) : Layout();
  const auto some_rows = [&](int64_t count) {
    return describe_forward<dnnl::matmul>(Layout({count, depth}, DataType::f32, a_strides), b, bias,
                                          channels_last({count}, columns, {}));
  };

  Task task{describe(list.graph, node, kProvider), rows};
  task.uses = {read_whole(node.inputs[op::MatMul::kA]), read_whole(node.inputs[op::MatMul::kB]),
               write_slice(node.outputs[0])};
  if (!product->transpose_a) task.uses.front().access = Access::Slice;
  std::vector arguments{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  if (has_bias) {
    task.uses.push_back(read_whole(node.inputs[op::MatMul::kBias]));
    arguments.push_back(DNNL_ARG_BIAS);
  }
  const BatchBuckets buckets(chunk_size(rows, rows, list.threads), some_rows, arguments, list.threads);
  task.scratch_floats = buckets.scratch_floats();
  task.grain.units = GrainSize::kWholeShare;
  task.run = [buckets, columns, row_stride = a_strides.front(), whole_a = product->transpose_a](const Call& call) {
    const float* const a = call.at(0) + (whole_a ? call.first : 0);
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t /*count*/) {
      primitive.run({a + first * row_stride, call.at(1), call.at(2) + first * columns, call.at(3)}, call.scratch);
    });
  };
  list.add(std::move(task));
  return true;
}

}  // namespace tarn::cpu::onednn
