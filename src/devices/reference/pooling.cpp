#include <algorithm>
#include <cmath>

#include "devices/reference/kernels.hpp"
#include "tensor/elements.hpp"

namespace tarn::reference {
namespace {

using op::PoolKind;

struct PatchEntry {
  int64_t row;
  int64_t tap;
};

/// The input positions of one output, in row-major order.
struct Patch {
  std::vector<PatchEntry> entries;
  int64_t padded_count = 0;
};

Patch patch_of(const Window& window, int64_t output_row) {
  const auto& [depth, height, width] = window.axes;
  const int64_t sample = output_row / window.output_positions();
  const int64_t output = output_row % window.output_positions();
  const Reach z = depth.reach(output / width.output / height.output);
  const Reach y = height.reach(output / width.output % height.output);
  const Reach x = width.reach(output % width.output);
  Patch patch{{}, z.padded_count * y.padded_count * x.padded_count};
  for (int64_t i = z.first_tap; i < z.first_tap + z.count; ++i) {
    for (int64_t j = y.first_tap; j < y.first_tap + y.count; ++j) {
      for (int64_t k = x.first_tap; k < x.first_tap + x.count; ++k) {
        const int64_t tap = (i * height.kernel + j) * width.kernel + k;
        patch.entries.push_back({sample * window.input_positions() + window.input_position(output, tap), tap});
      }
    }
  }
  return patch;
}

double divisor_of(const op::Pooling& pool, const Patch& patch) {
  if (pool.divisor.fixed != 0) return static_cast<double>(pool.divisor.fixed);
  return static_cast<double>(pool.divisor.count_include_pad ? patch.padded_count : std::ssize(patch.entries));
}

template <class Function>
double sum_of(const std::vector<double>& values, Function function) {
  double sum = 0;
  for (const double value : values) sum += function(value);
  return sum;
}

double positive_part(double value) { return value > 0 ? value : 0; }

size_t first_maximum(const std::vector<double>& values) {
  const auto less = [](double a, double b) { return !std::isnan(a) && (std::isnan(b) || a < b); };
  return static_cast<size_t>(std::ranges::max_element(values, less) - values.begin());
}

/// In float32, so that every device draws the same position.
std::optional<size_t> draw(const std::vector<double>& values, double uniform) {
  float total = 0;
  for (const double value : values) total += static_cast<float>(positive_part(value));
  std::optional<size_t> drawn;
  float running = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!(values[i] > 0)) continue;
    drawn = i;
    running += static_cast<float>(values[i]);
    if (running > static_cast<float>(uniform) * total) break;
  }
  return drawn;
}

double blend(const op::Pooling& pool, const Patch& patch, const std::vector<double>& values) {
  if (pool.kind == PoolKind::Average) return sum_of(values, std::identity()) / divisor_of(pool, patch);
  if (pool.kind == PoolKind::Lp) {
    return std::pow(sum_of(values, [&](double v) { return std::pow(std::abs(v), pool.norm); }), 1 / pool.norm);
  }
  const double total = sum_of(values, positive_part);
  return total > 0 ? sum_of(values, [](double v) { return positive_part(v) * positive_part(v); }) / total : 0;
}

double rounded(double value, DType dtype) {
  if (dtype == DType::Float32) return value;
  return with_element_type(dtype, [&]<class T>(T) { return static_cast<double>(round_to<T>(value)); });
}

/// Calls `use(output row, input row, channel)` for each winner that a mask names, in the order of the windows.
template <class Use>
void for_each_winner(const Window& window, const Operand& mask, Use use) {
  for (int64_t row = 0; row < mask.rows(); ++row) {
    const int64_t first = row / window.output_positions() * window.input_positions();
    for (int64_t channel = 0; channel < mask.cols(); ++channel) {
      const auto tap = static_cast<int64_t>(mask(row, channel));
      if (tap == op::no_winner(mask.dtype)) continue;
      use(row, first + window.input_position(row % window.output_positions(), tap), channel);
    }
  }
}

}  // namespace

void run(const op::Pool& pool, Operands& in, Operands& out) {
  for (int64_t row = 0; row < out[pool.kY].rows(); ++row) {
    const Patch patch = patch_of(pool.window, row);
    for (int64_t channel = 0; channel < out[pool.kY].cols(); ++channel) {
      std::vector<double> values;
      values.reserve(patch.entries.size());
      for (const PatchEntry& entry : patch.entries) values.push_back(in[pool.kX](entry.row, channel));
      if (pool.kind != PoolKind::Max && pool.kind != PoolKind::Stochastic) {
        out[pool.kY](row, channel) = rounded(blend(pool, patch, values), out[pool.kY].dtype);
        continue;
      }
      const auto winner =
          pool.kind == PoolKind::Max ? first_maximum(values) : draw(values, in[pool.kUniform](row, channel));
      out[pool.kY](row, channel) = winner ? values[*winner] : 0;
      if (out.size() == 1) continue;
      out[pool.kMask](row, channel) =
          static_cast<double>(winner ? patch.entries[*winner].tap : op::no_winner(out[pool.kMask].dtype));
    }
  }
}

void run(const op::PoolGrad& pool, Operands& in, Operands& out) {
  const Operand& grad = in[pool.kGrad];
  out[0].setZero();
  if (pool.kind == PoolKind::Max) {
    for_each_winner(pool.window, in[pool.kMask],
                    [&](int64_t from, int64_t to, int64_t c) { out[0](to, c) += grad(from, c); });
    return;
  }
  const auto lp_share = [&](double x, double y) {
    return x == 0 || y == 0 ? 0 : std::copysign(std::pow(std::abs(x) / y, pool.norm - 1), x);
  };
  for (int64_t row = 0; row < grad.rows(); ++row) {
    const Patch patch = patch_of(pool.window, row);
    for (const PatchEntry& entry : patch.entries) {
      for (int64_t c = 0; c < grad.cols(); ++c) {
        const bool is_lp = pool.kind == PoolKind::Lp;
        const double share =
            is_lp ? lp_share(in[pool.kX](entry.row, c), in[pool.kY](row, c)) : 1 / divisor_of(pool, patch);
        out[0](entry.row, c) += grad(row, c) * share;
      }
    }
  }
}

void run(const op::Unpool& unpool, Operands& in, Operands& out) {
  out[0].setZero();
  for_each_winner(unpool.window, in[unpool.kMask],
                  [&](int64_t from, int64_t to, int64_t c) { out[0](to, c) = in[unpool.kX](from, c); });
}

void run(const op::UnpoolGrad& unpool, Operands& in, Operands& out) {
  Matrix owner(in[unpool.kGrad].rows(), in[unpool.kGrad].cols());
  for_each_winner(unpool.window, in[unpool.kMask],
                  [&](int64_t from, int64_t to, int64_t c) { owner(to, c) = static_cast<double>(from); });
  out[0].setZero();
  for_each_winner(unpool.window, in[unpool.kMask], [&](int64_t from, int64_t to, int64_t c) {
    if (owner(to, c) == static_cast<double>(from)) out[0](from, c) = in[unpool.kGrad](to, c);
  });
}

}  // namespace tarn::reference
