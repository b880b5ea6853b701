// Matrix products, split by the rows of the result, or if there are too few, by its columns.
//
// A linear layer's forward pass on a few samples would spend more on packing its weights than on multiplying. It has
// both factors along the depth, so it takes dot products of the weights as they lie.

#include <algorithm>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/matrix_product.hpp"

namespace tarn::cpu {
namespace {

void use_dot_products(Task& task, simd::Isa isa, ProductSizes sizes, bool transpose_a) {
  task.scratch_floats = transpose_a ? sizes.rows * sizes.depth : 0;
  task.run = [=](const Call& call) {
    for (int64_t i = 0; transpose_a && i < call.count * sizes.depth; ++i) {
      call.scratch[i] = call.at(0)[i % sizes.depth * sizes.rows + call.first + i / sizes.depth];
    }
    const auto [j, end] = call.part.of({0, sizes.columns});
    simd::multiply_rows(
        isa, {transpose_a ? call.scratch : call.at(0), call.count, call.at(1) + j * sizes.depth, end - j, sizes.depth,
              call.at(3) != nullptr ? call.at(3) + j : nullptr, call.at(2) + j, sizes.columns});
  };
}

/// Gives a task whose calls have about `own_rows` rows its kernel.
void use_best(Task& task, simd::Isa isa, ProductSizes sizes, ops::Transposed transposed, int64_t own_rows) {
  constexpr int64_t kRowsPerTranspose = 48;
  if (transposed.b && (own_rows < kRowsPerTranspose || sizes.columns < 2 * isa.lanes))
    return use_dot_products(task, isa, sizes, transposed.a);
  const ProductStrides strides{transposed.a ? sizes.rows : sizes.depth, transposed.b ? sizes.depth : sizes.columns,
                               sizes.columns};
  const MatrixProduct product(isa, sizes, strides, transposed, own_rows);
  note_element(product.element(), task.info);
  task.scratch_floats = product.scratch_floats();
  task.run = [=](const Call& call) {
    const auto [j, end] = call.part.of(sizes.columns, isa.lanes);
    product.run({call.at(0) + (transposed.a ? call.first : 0), call.at(1) + j * (transposed.b ? sizes.depth : 1),
                 call.at(2) + j, call.count, end - j, call.at(3) != nullptr ? call.at(3) + j : nullptr},
                call.scratch);
  };
}

}  // namespace

void add(const op::MatMul& product, const Node& node, TaskList& list) {
  const Shape& result = list.graph.output(node, 0).shape;
  const ProductSizes sizes{result[0], list.graph.input(node, 0).shape.elements() / result[0], result[1]};
  Task task{describe(list.graph, node, "tarn"), sizes.rows};
  task.uses = {product.transpose_a ? read_whole(node.inputs[product.kA]) : read_slice(node.inputs[product.kA]),
               read_whole(node.inputs[product.kB]), write_slice(node.outputs[0])};
  if (node.inputs.size() > product.kBias) task.uses.push_back(read_whole(node.inputs[product.kBias]));
  task.grain.units = GrainSize::kWholeShare;
  const int64_t parts = std::min(list.affordable_parts(task.info), sizes.columns);
  const bool spreads = imbalance(sizes.rows, list.threads) > 1.25 && parts > std::min(sizes.rows, list.threads - 1);
  use_best(task, list.isa, sizes, {product.transpose_a, product.transpose_b},
           spreads ? sizes.rows : ceil_div(sizes.rows, list.threads));
  list.add(spreads ? spread(std::move(task), parts) : std::move(task));
}

// The matrices are stored transposed, so the factors trade places.
void add(const op::BatchMatMul& product, const Node& node, TaskList& list) {
  const Shape& result = list.graph.output(node, 0).shape;
  const ProductSizes sizes{result[2], list.graph.input(node, 0).shape.sample().elements() / result[1], result[1]};
  Task task = list.per_sample(node, "tarn");
  use_best(task, list.isa, sizes, {product.transpose_b, product.transpose_a}, sizes.rows);
  task.run = [sizes, multiply = std::move(task.run)](const Call& call) {
    for (int64_t i = 0; i < call.count; ++i) {
      const auto matrix = [&](size_t operand, int64_t floats) {
        return call.operands[operand] + to_size(i * floats) * sizeof(float);
      };
      const std::array operands{matrix(1, sizes.rows * sizes.depth), matrix(0, sizes.depth * sizes.columns),
                                matrix(2, sizes.rows * sizes.columns)};
      multiply({{sizes.rows}, 0, operands, call.scratch});
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
