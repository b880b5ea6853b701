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
  const Row mean = in[0].colwise().mean();
  const Eigen::ArrayXXd centered = in[0].array().rowwise() - mean;
  const Row variance = centered.square().colwise().mean();
  const Row scale = in[1].flat().array() / (variance + norm.eps).sqrt();
  out[0].array() = (centered.rowwise() * scale).rowwise() + in[2].flat().array();
  out[1].flat() = mean;
  out[2].flat() = variance;
}

void run(const op::BatchNormGrad& norm, Operands& in, Operands& out) {
  const auto count = static_cast<double>(in[0].rows());
  const Row deviation = (in[4].flat().array() + norm.eps).sqrt();
  const Eigen::ArrayXXd normalized = (in[1].array().rowwise() - in[3].flat().array()).rowwise() / deviation;
  const Row weight_grad = (in[0].array() * normalized).colwise().sum();
  const Row bias_grad = in[0].colwise().sum();
  const Eigen::ArrayXXd through_statistics = ((normalized.rowwise() * weight_grad).rowwise() + bias_grad) / count;
  out[0].array() = (in[0].array() - through_statistics).rowwise() * (in[2].flat().array() / deviation);
  out[1].flat() = weight_grad;
  out[2].flat() = bias_grad;
}

void run(const op::Moments& /*moments*/, Operands& in, Operands& out) {
  out[0].flat() = in[0].colwise().mean();
  out[1].flat() = (in[0].rowwise() - out[0].flat()).cwiseAbs2().colwise().mean();
}

void run(const op::Softmax& /*softmax*/, Operands& in, Operands& out) {
  for (int64_t row = 0; row < in[0].rows(); ++row) out[0].row(row) = log_softmax(in[0].row(row)).exp();
}

void run(const op::SoftmaxGrad& /*softmax*/, Operands& in, Operands& out) {
  for (int64_t row = 0; row < in[0].rows(); ++row) {
    out[0].row(row) = in[1].row(row).array() * (in[0].row(row).array() - in[0].row(row).dot(in[1].row(row)));
  }
}

void run(const op::CrossEntropy& loss, Operands& in, Operands& out) {
  const int64_t classes = in[0].cols();
  const Row weights = in.size() > 2 ? Row(in[2].flat()) : Row(Row::Ones(classes));
  for (int64_t sample = 0; sample < in[0].rows(); ++sample) {
    const auto label = static_cast<int64_t>(in[1](sample, 0));
    const bool known = label >= 0 && label < classes;
    Row target = weights * (loss.label_smoothing / static_cast<double>(classes));
    if (known) target[label] += weights[label] * (1 - loss.label_smoothing);
    const Row log_p = log_softmax(in[0].row(sample));
    const double value = -(target != 0).select(target * log_p, 0).sum();
    out[0](sample, 0) = known ? value * loss.scale : std::numeric_limits<double>::quiet_NaN();
    out[1].row(sample) = (log_p.exp() * target.sum() - target) * loss.scale;
    out[2](sample, 0) = known ? weights[label] : 0;
    if (label != loss.ignore_index) continue;
    for (Operand& result : out) result.row(sample).setZero();
  }
}

}  // namespace tarn::reference
