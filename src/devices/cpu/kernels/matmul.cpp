// Matrix products, split by the rows of the result, or if there are too few, by its columns.
//
// The right factor is packed into panels, a block at a time, which then stays in cache for all rows. A linear layer's
// forward pass on a few samples would spend more on that than on multiplying. It has both factors along the depth, so
// it takes dot products of the weights as they lie.

#include <algorithm>

#include "devices/cpu/kernels/factors.hpp"
#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {
namespace {

struct Sizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

void use_dot_products(Task& task, simd::Isa isa, Sizes sizes, bool transpose_a) {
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

void use_panels(Task& task, simd::Isa isa, Sizes sizes, ops::Transposed transposed, int64_t own_rows) {
  constexpr int64_t kBlockFloats = 48 << 10;
  const PanelFormat format{isa, element_for(isa, own_rows, sizes.depth, sizes.columns),
                           simd::panel_width(isa, sizes.columns)};
  const int64_t block_depth = std::min(format.most_depth(), sizes.depth);
  const int64_t block_columns = format.width * std::max<int64_t>(kBlockFloats / (block_depth * format.width), 1);
  const int64_t panel_floats = format.floats(block_depth, std::min(block_columns, sizes.columns));
  const RowFactor by_rows(isa, format.element, multiples(sizes.depth, 1), format.most_depth());
  const ColumnFactor by_columns(format, sizes.rows, sizes.columns);
  const OffsetTable a_rows = multiples(sizes.rows, transposed.a ? 1 : sizes.depth);
  const OffsetTable a_columns = multiples(sizes.depth, transposed.a ? sizes.rows : 1);
  const OffsetTable b_rows = multiples(sizes.depth, sizes.columns);
  const OffsetTable c_rows = multiples(sizes.rows, sizes.columns);
  note_element(format.element, task.info);
  task.scratch_floats = panel_floats + (transposed.a ? by_columns.scratch_floats() : by_rows.scratch_floats());
  task.run = [=](const Call& call) {
    float* const scratch = call.scratch + panel_floats;
    for (const RowFactor::Block& block : by_rows.blocks()) {
      for (auto [j, end] = call.part.of(sizes.columns, isa.lanes); j < end; j += block_columns) {
        const int64_t columns = std::min(block_columns, end - j);
        const float* const b = call.at(1) + (transposed.b ? j * sizes.depth + block.depth.first : j);
        const simd::Product product = block.share_of(
            {.a = call.at(0) + (transposed.a ? call.first : 0),
             .a_rows = part_of(a_rows, {0, call.count}),
             .a_columns = part_of(a_columns, block.depth),
             .b = transposed.b ? format.pack_transposed({b, columns, block.depth.size(), sizes.depth}, call.scratch)
                               : format.pack(b, part_of(b_rows, block.depth), columns, call.scratch),
             .c = call.at(2) + j,
             .c_rows = c_rows,
             .columns = columns,
             .epilogue = {call.at(3) != nullptr ? call.at(3) + j : nullptr}});
        transposed.a ? by_columns.multiply(product, scratch) : by_rows.multiply(product, block, scratch);
      }
    }
  };
}

/// Gives a task whose calls have about `own_rows` rows its kernel.
void use_best(Task& task, simd::Isa isa, Sizes sizes, ops::Transposed transposed, int64_t own_rows) {
  constexpr int64_t kRowsPerTranspose = 48;
  if (transposed.b && (own_rows < kRowsPerTranspose || sizes.columns < 2 * isa.lanes))
    return use_dot_products(task, isa, sizes, transposed.a);
  use_panels(task, isa, sizes, transposed, own_rows);
}

}  // namespace

void add(const op::MatMul& product, const Node& node, TaskList& list) {
  const Shape& result = list.graph.output(node, 0).shape;
  const Sizes sizes{result[0], list.graph.input(node, 0).shape.elements() / result[0], result[1]};
  Task task{describe(list.graph, node, "tarn"), sizes.rows};
  task.uses = {product.transpose_a ? read_whole(node.inputs[product.kA]) : read_slice(node.inputs[product.kA]),
               read_whole(node.inputs[product.kB]), write_slice(node.outputs[0])};
  if (node.inputs.size() > product.kBias) task.uses.push_back(read_whole(node.inputs[product.kBias]));
  task.wants.units = Appetite::kWholeShare;
  const int64_t parts = std::min(list.affordable_parts(task.info), sizes.columns);
  const bool spreads = imbalance(sizes.rows, list.threads) > 1.25 && parts > std::min(sizes.rows, list.threads - 1);
  use_best(task, list.isa, sizes, {product.transpose_a, product.transpose_b},
           spreads ? sizes.rows : ceil_div(sizes.rows, list.threads));
  list.add(spreads ? spread(std::move(task), parts) : std::move(task));
}

// The matrices are stored transposed, so the factors trade places.
void add(const op::BatchMatMul& product, const Node& node, TaskList& list) {
  const Shape& result = list.graph.output(node, 0).shape;
  const Sizes sizes{result[2], list.graph.input(node, 0).shape.sample().elements() / result[1], result[1]};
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
