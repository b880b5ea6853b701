// Matrix products, split by the rows of the result, or if there are too few, by its columns.
//
// A linear layer's weights are used as they lie. Its forward pass has both factors along the depth, and takes dot
// products. The other forms copy one panel of the right factor at a time, which then stays in cache for all rows.

#include <algorithm>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/offsets.hpp"

namespace tarn::cpu {
namespace {

constexpr int64_t kBlockDepth = 256;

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

void use_panels(Task& task, simd::Isa isa, Sizes sizes, bool transpose_a) {
  const int64_t width = simd::panel_width(isa, sizes.columns);
  const OffsetTable a_rows = multiples(sizes.rows, transpose_a ? 1 : sizes.depth);
  const OffsetTable a_columns = multiples(sizes.depth, transpose_a ? sizes.rows : 1);
  const OffsetTable b_rows = multiples(sizes.depth, sizes.columns);
  const OffsetTable c_rows = multiples(sizes.rows, sizes.columns);
  // Several panels at once, so that the copy reads whole runs of cache lines.
  const int64_t block_depth = std::min(kBlockDepth, sizes.depth);
  const int64_t block_columns = width * std::max<int64_t>(16384 / (block_depth * width), 1);
  task.scratch_floats = block_depth * block_columns;
  task.run = [=](const Call& call) {
    const float* const a = call.at(0) + (transpose_a ? call.first : 0);
    for (int64_t k = 0; k < sizes.depth; k += block_depth) {
      const int64_t depth = std::min(block_depth, sizes.depth - k);
      for (auto [j, end] = call.part.of(sizes.columns, isa.lanes); j < end; j += block_columns) {
        const int64_t columns = std::min(block_columns, end - j);
        const simd::Panels b =
            simd::pack_panels(isa, call.at(1) + j, part_of(b_rows, k, depth), columns, width, call.scratch);
        const float* bias = k == 0 && call.at(3) != nullptr ? call.at(3) + j : nullptr;
        simd::multiply(isa, {a,
                             part_of(a_rows, 0, call.count),
                             part_of(a_columns, k, depth),
                             b,
                             call.at(2) + j,
                             c_rows,
                             columns,
                             {bias},
                             k > 0});
      }
    }
  };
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
  (product.transpose_b ? use_dot_products : use_panels)(task, list.isa, sizes, product.transpose_a);
  const int64_t parts = std::min(list.affordable_parts(task.info), sizes.columns);
  const bool spreads = imbalance(sizes.rows, list.threads) > 1.25 && parts > std::min(sizes.rows, list.threads - 1);
  list.add(spreads ? spread(std::move(task), parts) : std::move(task));
}

// The matrices are stored transposed, so the factors trade places.
void add(const op::BatchMatMul& product, const Node& node, TaskList& list) {
  const Shape& result = list.graph.output(node, 0).shape;
  const Sizes sizes{result[2], list.graph.input(node, 0).shape.sample().elements() / result[1], result[1]};
  Task task = list.per_sample(node, "tarn");
  (product.transpose_a ? use_dot_products : use_panels)(task, list.isa, sizes, product.transpose_b);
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
