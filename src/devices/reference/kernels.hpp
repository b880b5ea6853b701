#pragma once

#include <Eigen/Core>
#include <vector>

#include "graph/graph.hpp"

/// The oracle: each operation straight from its definition. Every element, of whatever type, is a double.
namespace tarn::reference {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// An operand as a matrix with a row for each cell of each sample, and a column for each channel.
struct Operand : Eigen::Map<Matrix> {
  Operand(double* elements, const Value& described)
      : Map(elements, described.shape.batch() * described.shape.cells(), described.shape.channels()),
        shape(described.shape),
        dtype(described.dtype) {}
  using Map::operator=;

  /// The same elements as a row.
  Eigen::Map<Eigen::RowVectorXd> flat() { return {data(), size()}; }

  Shape shape;
  DType dtype;
};

using Operands = std::vector<Operand>;

void run(const op::Map& map, Operands& in, Operands& out);
void run(const op::Sum& sum, Operands& in, Operands& out);
void run(const op::Conv& conv, Operands& in, Operands& out);
void run(const op::ConvInputGrad& conv, Operands& in, Operands& out);
void run(const op::ConvWeightGrad& conv, Operands& in, Operands& out);
void run(const op::MatMul& product, Operands& in, Operands& out);
void run(const op::BatchMatMul& product, Operands& in, Operands& out);
void run(const op::Pool& pool, Operands& in, Operands& out);
void run(const op::PoolGrad& pool, Operands& in, Operands& out);
void run(const op::Unpool& unpool, Operands& in, Operands& out);
void run(const op::UnpoolGrad& unpool, Operands& in, Operands& out);
void run(const op::BatchNorm& norm, Operands& in, Operands& out);
void run(const op::BatchNormGrad& norm, Operands& in, Operands& out);
void run(const op::Moments& moments, Operands& in, Operands& out);
void run(const op::Softmax& softmax, Operands& in, Operands& out);
void run(const op::SoftmaxGrad& softmax, Operands& in, Operands& out);
void run(const op::CrossEntropy& loss, Operands& in, Operands& out);
void run(const op::Rearrange& rearrange, Operands& in, Operands& out);
void run(const op::Reduce& reduce, Operands& in, Operands& out);
void run(const op::Resample& resample, Operands& in, Operands& out);
void run(const op::Concat& concat, Operands& in, Operands& out);
void run(const op::Slice& slice, Operands& in, Operands& out);
void run(const op::Augment& augment, Operands& in, Operands& out);
void run(const op::Uniform& uniform, Operands& in, Operands& out);
void run(const op::Increment& increment, Operands& in, Operands& out);

}  // namespace tarn::reference
