#include "devices/reference/kernels.hpp"

namespace tarn::reference {
namespace {

/// The row of the input under a tap of an output row's window, or -1 on padding.
int64_t input_row(const Window& window, int64_t output_row, int64_t tap) {
  int64_t row = 0;
  int64_t pitch = 1;
  for (auto axis = window.axes.rbegin(); axis != window.axes.rend(); ++axis) {
    const int64_t position = axis->origin(output_row % axis->output) + tap % axis->kernel * axis->dilation;
    if (position < 0 || position >= axis->input) return -1;
    row += position * pitch;
    pitch *= axis->input;
    output_row /= axis->output;
    tap /= axis->kernel;
  }
  return output_row * pitch + row;
}

/// Calls `use(x, w, y)` with each piece of input, row of weights and output element that the convolution joins.
template <class Use>
void for_each_product(const op::Convolution& conv, Operand& x, Operand& weight, Operand& y, Use use) {
  const int64_t taps = conv.window.taps();
  const int64_t group_inputs = conv.in_channels / conv.groups;
  for (int64_t row = 0; row < y.rows(); ++row) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t source = input_row(conv.window, row, tap);
      if (source < 0) continue;
      for (int64_t channel = 0; channel < conv.out_channels; ++channel) {
        const int64_t group = channel / (conv.out_channels / conv.groups);
        use(x.row(source).segment(group * group_inputs, group_inputs), weight.row(channel * taps + tap),
            y(row, channel));
      }
    }
  }
}

}  // namespace

void run(const op::Conv& conv, Operands& in, Operands& out) {
  out[0].setZero();
  for_each_product(conv, in[conv.kX], in[conv.kWeight], out[0],
                   [](const auto& x, const auto& weight, double& y) { y += x.dot(weight); });
  if (in.size() > conv.kBias) out[0].rowwise() += in[conv.kBias].flat();
}

void run(const op::ConvInputGrad& conv, Operands& in, Operands& out) {
  out[0].setZero();
  for_each_product(conv, out[0], in[conv.kWeight], in[conv.kGrad],
                   [](auto x, const auto& weight, double grad) { x += grad * weight; });
}

void run(const op::ConvWeightGrad& conv, Operands& in, Operands& out) {
  out[0].setZero();
  for_each_product(conv, in[conv.kX], out[0], in[conv.kGrad],
                   [](const auto& x, auto weight, double grad) { weight += grad * x; });
}

void run(const op::MatMul& product, Operands& in, Operands& out) {
  const Matrix a = product.transpose_a ? Matrix(in[product.kA].transpose()) : Matrix(in[product.kA]);
  const Matrix b = product.transpose_b ? Matrix(in[product.kB].transpose()) : Matrix(in[product.kB]);
  out[0] = a.lazyProduct(b);
  if (in.size() > product.kBias) out[0].rowwise() += in[product.kBias].flat();
}

void run(const op::BatchMatMul& product, Operands& in, Operands& out) {
  const auto stored = [](Operand& all, int64_t sample) { return all.middleRows(sample * all.shape[2], all.shape[2]); };
  for (int64_t sample = 0; sample < out[0].shape.batch(); ++sample) {
    const auto factor = [&](size_t i, bool turns) {
      return turns ? Matrix(stored(in[i], sample)) : Matrix(stored(in[i], sample).transpose());
    };
    stored(out[0], sample) =
        factor(product.kA, product.transpose_a).lazyProduct(factor(product.kB, product.transpose_b)).transpose();
  }
}

}  // namespace tarn::reference
