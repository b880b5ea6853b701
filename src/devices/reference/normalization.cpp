#include <cmath>
#include <limits>

#include "devices/reference/kernels.hpp"

namespace tarn::reference {
namespace {

using Row = Eigen::Array<double, 1, Eigen::Dynamic>;

Row log_softmax(const Row& x) {
  const Row shifted = x - x.maxCoeff();
  return shifted - std::log(shifted.exp().sum());
}

}  // namespace

void run(const op::BatchNorm& norm, Operands& in, Operands& out) {
  const Row mean = in[norm.kX].colwise().mean();
  const Eigen::ArrayXXd centered = in[norm.kX].array().rowwise() - mean;
  const Row variance = centered.square().colwise().mean();
  const Row scale = in[norm.kWeight].flat().array() / (variance + norm.eps).sqrt();
  out[norm.kY].array() = (centered.rowwise() * scale).rowwise() + in[norm.kBias].flat().array();
  out[norm.kMean].flat() = mean;
  out[norm.kVariance].flat() = variance;
}

void run(const op::BatchNormGrad& norm, Operands& in, Operands& out) {
  const auto count = static_cast<double>(in[norm.kGrad].rows());
  const Row deviation = (in[norm.kVariance].flat().array() + norm.eps).sqrt();
  const Eigen::ArrayXXd normalized =
      (in[norm.kX].array().rowwise() - in[norm.kMean].flat().array()).rowwise() / deviation;
  const Row weight_grad = (in[norm.kGrad].array() * normalized).colwise().sum();
  const Row bias_grad = in[norm.kGrad].colwise().sum();
  const Eigen::ArrayXXd through_statistics = ((normalized.rowwise() * weight_grad).rowwise() + bias_grad) / count;
  out[norm.kXGrad].array() =
      (in[norm.kGrad].array() - through_statistics).rowwise() * (in[norm.kWeight].flat().array() / deviation);
  out[norm.kWeightGrad].flat() = weight_grad;
  out[norm.kBiasGrad].flat() = bias_grad;
}

void run(const op::Moments& moments, Operands& in, Operands& out) {
  out[moments.kMean].flat() = in[0].colwise().mean();
  out[moments.kVariance].flat() = (in[0].rowwise() - out[moments.kMean].flat()).cwiseAbs2().colwise().mean();
}

void run(const op::Softmax& /*softmax*/, Operands& in, Operands& out) {
  for (int64_t row = 0; row < in[0].rows(); ++row) out[0].row(row) = log_softmax(in[0].row(row)).exp();
}

void run(const op::SoftmaxGrad& softmax, Operands& in, Operands& out) {
  for (int64_t row = 0; row < in[softmax.kGrad].rows(); ++row) {
    out[0].row(row) = in[softmax.kY].row(row).array() *
                      (in[softmax.kGrad].row(row).array() - in[softmax.kGrad].row(row).dot(in[softmax.kY].row(row)));
  }
}

void run(const op::CrossEntropy& loss, Operands& in, Operands& out) {
  const int64_t classes = in[loss.kLogits].cols();
  const Row weights = in.size() > loss.kClassWeights ? Row(in[loss.kClassWeights].flat()) : Row(Row::Ones(classes));
  for (int64_t sample = 0; sample < in[loss.kLogits].rows(); ++sample) {
    const auto label = static_cast<int64_t>(in[loss.kClasses](sample, 0));
    const bool known = label >= 0 && label < classes;
    Row target = weights * (loss.label_smoothing / static_cast<double>(classes));
    if (known) target[label] += weights[label] * (1 - loss.label_smoothing);
    const Row log_p = log_softmax(in[loss.kLogits].row(sample));
    const double value = -(target != 0).select(target * log_p, 0).sum();
    out[loss.kLosses](sample, 0) = known ? value * loss.scale : std::numeric_limits<double>::quiet_NaN();
    out[loss.kSlopes].row(sample) = (log_p.exp() * target.sum() - target) * loss.scale;
    out[loss.kWeights](sample, 0) = known ? weights[label] : 0;
    if (label != loss.ignore_index) continue;
    for (Operand& result : out) result.row(sample).setZero();
  }
}

}  // namespace tarn::reference
