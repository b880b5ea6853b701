#pragma once

#include <Eigen/Core>
#include <vector>

#include "graph/graph.hpp"

/// The oracle: each operation straight from its definition. Every element, of whatever type, is a double.
namespace tarn::reference {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// An operand as a matrix with a row for each position of each sample, and a column for each channel.
struct Operand : Eigen::Map<Matrix> {
  Operand(double* elements, const GraphValue& described)
      : Map(elements, described.shape.batch() * described.shape.positions(), described.shape.channels()),
        shape(described.shape),
        dtype(described.dtype) {}
  using Map::operator=;

  /// The same elements as a row.
  Eigen::Map<Eigen::RowVectorXd> flat() { return {data(), size()}; }

  Shape shape;
  DType dtype;
};

using Operands = std::vector<Operand>;

#define TARN_DECLARE(Name) void run(const op::Name& operation, Operands& in, Operands& out);
TARN_FOR_EACH_OPERATION(TARN_DECLARE)
TARN_DECLARE(BatchNorm)
TARN_DECLARE(BatchNormGrad)
#undef TARN_DECLARE

}  // namespace tarn::reference
