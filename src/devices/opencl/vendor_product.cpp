#include "devices/opencl/vendor_product.hpp"

#include <viennacl/linalg/opencl/matrix_operations.hpp>
#include <viennacl/matrix.hpp>

#include "devices/gpu/prepare.hpp"
#include "tensor/numbers.hpp"

namespace tarn::opencl {
namespace {

/// A row-major tensor as ViennaCL sees it, without padding.
class MatrixView : public viennacl::matrix_base<float> {
 public:
  MatrixView(Context& context, Address address, const Shape& shape)
      : MatrixView(context, buffer_of(address), address.offset / sizeof(float), to_size(shape[0]), to_size(shape[1])) {}

 private:
  MatrixView(Context& context, cl_mem buffer, size_t start, size_t rows, size_t columns)
      : matrix_base(buffer, viennacl::context(context.viennacl()), rows, start / columns, 1, rows, columns,
                    start % columns, 1, columns, true) {}
};

/// Fills the node's result with its bias, or with zeros. ViennaCL reads the result even if told to overwrite it.
Kernel prepare_fill(gpu::Compiler& compiler, const Graph& graph, const Node& node) {
  Node fill{{}, {node.inputs.begin() + 2, node.inputs.end()}, node.outputs};
  const Instruction value{.opcode = fill.inputs.empty() ? Opcode::Constant : Opcode::Input};
  fill.operation = op::Map{{{value}, {0}}, graph.output(node, 0).shape};
  return gpu::prepare(compiler, graph, fill);
}

}  // namespace

Kernel prepare_vendor_product(Context& context, gpu::Compiler& compiler, const Graph& graph, const Node& node) {
  const auto launch = [&context, fill = prepare_fill(compiler, graph, node), product = *node.as<op::MatMul>(),
                       a_shape = graph.input(node, op::MatMul::kA).shape,
                       b_shape = graph.input(node, op::MatMul::kB).shape,
                       c_shape = graph.output(node, 0).shape](const Operands& operands) {
    fill.launch({operands.inputs.subspan(2), operands.outputs, operands.workspace});
    with_driver("multiply matrices", [&] {
      const MatrixView a(context, operands.inputs[op::MatMul::kA], a_shape);
      const MatrixView b(context, operands.inputs[op::MatMul::kB], b_shape);
      MatrixView c(context, operands.outputs[0], c_shape);
      viennacl::linalg::opencl::prod_impl<float>(a, product.transpose_a, b, product.transpose_b, c, 1.0F, 1.0F);
    });
  };
  return {"viennacl", launch};
}

}  // namespace tarn::opencl
