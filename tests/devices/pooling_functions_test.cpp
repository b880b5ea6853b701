// Pooling without a network, on the caller's memory.

#include <cstring>

#include "devices/pooling_support.hpp"
#include "tarn/eigen.hpp"
#include "tarn/step.hpp"

namespace tarn::test::pooling {
namespace {

constexpr std::array kLayouts{MemoryLayout::ChannelsFirst, MemoryLayout::ChannelsLast, MemoryLayout::BatchLast};
const Shape kInput{5, 3, 6, 7};
const Shape kOutput{5, 3, 3, 4};
const WindowOptions kWindow{.kernel_size = 3, .stride = 2, .padding = 1};

bool takes_host_memory() { return device_options().backend == "cpu"; }

/// Channels-first values, moved into a layout.
Array arranged(const Array& values, MemoryLayout layout) {
  const int64_t batch = values.shape().batch();
  const int64_t channels = values.shape().channels();
  const int64_t positions = values.shape().positions();
  const auto width = static_cast<int64_t>(size_of(values.dtype()));
  Array memory = values;
  for (int64_t i = 0; i < values.shape().elements() && layout != MemoryLayout::ChannelsFirst; ++i) {
    const int64_t n = i / positions / channels;
    const int64_t c = i / positions % channels;
    const int64_t to = layout == MemoryLayout::ChannelsLast ? (n * positions + i % positions) * channels + c
                                                            : (c * positions + i % positions) * batch + n;
    std::memcpy(memory.bytes().data() + to * width, values.bytes().data() + i * width, static_cast<size_t>(width));
  }
  return memory;
}

/// Values in the caller's memory, and on the reference device.
struct Operand {
  Operand(const Array& values, MemoryLayout layout)
      : memory(arranged(values, layout)),
        view(device(), memory.bytes().data(), values.shape(), layout, values.dtype()),
        twin(reference(), values) {}

  Array memory;
  TensorView view;
  Tensor twin;
};

/// Checks a function's result both in new memory and in the caller's.
void check_result(MemoryLayout layout, const Tensor& expected,
                  const std::function<TensorView(const TensorView&)>& call) {
  check_close(call({}).read().to_vector(), expected.to_vector());
  const Operand out(whole_numbers(expected.shape(), 9).as(expected.dtype()), layout);
  call(out.view);
  check_close(out.memory.to_vector(), arranged(expected.read(), layout).to_vector());
}

}  // namespace

TEST_SUITE_BEGIN("pooling");

TEST_CASE("free functions take the tensors of any device, and can be recorded") {
  const Tensor x = row({1, 3, 2});
  const Tensor grad = row({0, 0, 0});
  Step step(device(), [&] {
    const PooledView pooled = max_pool_with_mask(x, {.kernel_size = 2, .stride = 1});
    max_pool_grad(pooled.values, pooled.mask, grad);
    return Tensors{};
  });
  step.run();
  CHECK(grad.to_vector() == Floats{0, 6, 0});
}

TEST_CASE("unpooling takes given indices, but none outside their window") {
  const Window window = pooling_window({.kernel_size = 2}, {1, 1, 5});
  const Tensor x = row({7, 8});
  const auto unpool = [&](const Indices& indices) {
    return max_unpool(x, mask_from_indices(x, Array({1, 1, std::ssize(indices)}, indices), window)).read().to_vector();
  };
  CHECK(unpool({1, 2}) == Floats{0, 7, 8, 0, 0});
  CHECK(unpool({-1, 3}) == Floats{0, 0, 0, 8, 0});
  for (const int64_t index : {-2, 1, 4, 7}) check_refused({"element 1", "no position"}, [&] { unpool({0, index}); });
  check_refused({"[1, 1, 2]", "[1, 1, 3]"}, [&] { unpool({0, 2, 4}); });
}

TEST_CASE("only the cpu device works on the caller's memory") {
  Floats values{1, 2};
  const auto wrap = [&] { return TensorView(device(), values.data(), {1, 1, 2}, MemoryLayout::ChannelsFirst); };
  if (takes_host_memory()) {
    CHECK(wrap().read().to_vector() == values);
  } else {
    check_refused({"Use the cpu device"}, wrap);
  }
}

TEST_CASE("forward pooling takes every layout and element type") {
  if (!takes_host_memory()) return;
  const Window window = pooling_window(kWindow, kInput);
  for (const MemoryLayout layout : kLayouts) {
    for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16, DType::Int8, DType::UInt8}) {
      CAPTURE(layout);
      CAPTURE(dtype);
      const Operand x(whole_numbers(kInput, 1).as(dtype), layout);
      const ops::Pooled maxima = ops::max_pool(x.twin, window);
      check_result(layout, maxima.values, [&](auto& out) { return max_pool(x.view, kWindow, out); });
      check_result(layout, ops::avg_pool(x.twin, window, {false}),
                   [&](auto& out) { return avg_pool(x.view, kWindow, {false}, out); });
      check_result(layout, ops::lp_pool(x.twin, window, 2),
                   [&](auto& out) { return lp_pool(x.view, kWindow, 2, out); });
      CHECK(mask_indices(max_pool_with_mask(x.view, kWindow).mask, IndexConvention::Onnx) ==
            mask_indices(maxima.mask, IndexConvention::Onnx));
    }
  }
}

TEST_CASE("gradients, stochastic pooling and unpooling take every layout") {
  if (!takes_host_memory()) return;
  const Window window = pooling_window(kWindow, kInput);
  for (const MemoryLayout layout : kLayouts) {
    CAPTURE(layout);
    const Operand x(whole_numbers(kInput, 1), layout);
    const Operand grad(whole_numbers(kOutput, 2), layout);
    const Operand uniform(ops::map(grad.twin / 128).read(), layout);
    const Tensor twin_mask = ops::max_pool(x.twin, window).mask;
    const TensorView mask = max_pool_with_mask(x.view, kWindow).mask;
    CHECK(mask_from_indices(grad.view, mask_indices(twin_mask), window).read() == mask.read());

    check_result(layout, ops::max_pool_grad(grad.twin, twin_mask),
                 [&](auto& out) { return max_pool_grad(grad.view, mask, out); });
    check_result(layout, ops::avg_pool_grad(grad.twin, window),
                 [&](auto& out) { return avg_pool_grad(grad.view, kInput, kWindow, {}, out); });
    check_result(
        layout, ops::lp_pool_grad(grad.twin, x.twin, ops::lp_pool(x.twin, window, 3), window, 3),
        [&](auto& out) { return lp_pool_grad(grad.view, x.view, lp_pool(x.view, kWindow, 3), kWindow, 3, out); });
    check_result(layout, ops::stochastic_pool(x.twin, window, uniform.twin).values,
                 [&](auto& out) { return stochastic_pool(x.view, kWindow, uniform.view, out).values; });
    check_result(layout, ops::stochastic_pool_mean(x.twin, window),
                 [&](auto& out) { return stochastic_pool_mean(x.view, kWindow, out); });
    check_result(layout, ops::max_unpool(grad.twin, twin_mask),
                 [&](auto& out) { return max_unpool(grad.view, mask, out); });
    check_result(layout, ops::max_unpool_grad(x.twin, twin_mask),
                 [&](auto& out) { return max_unpool_grad(x.view, mask, out); });
  }
}

TEST_CASE("views that do not fit are refused") {
  if (!takes_host_memory()) return;
  const Operand x(whole_numbers(kInput, 1), MemoryLayout::BatchLast);
  const auto pool_into = [&](const Array& values, MemoryLayout layout) {
    max_pool(x.view, kWindow, Operand(values, layout).view);
  };
  check_refused({"the output", "layout"}, [&] { pool_into({kOutput, DType::Float32}, MemoryLayout::ChannelsLast); });
  check_refused({"the output", "[5, 3, 3, 4]"}, [&] { pool_into({kInput, DType::Float32}, MemoryLayout::BatchLast); });
  check_refused({"the output", "int8"}, [&] { pool_into({kOutput, DType::Int8}, MemoryLayout::BatchLast); });
  check_refused({"shares memory"}, [&] { max_pool(x.view, {.kernel_size = 1}, x.view); });
  const TensorView constant(device(), x.memory.values<float>().data(), kOutput, MemoryLayout::BatchLast);
  check_refused({"constant memory"}, [&] { max_pool(x.view, kWindow, constant); });
  check_refused({"expected the mask"}, [&] { max_unpool(x.view, x.view); });
  check_refused({"norm"}, [&] { lp_pool(x.view, kWindow, -1); });
  check_refused({"float64"}, [&] { max_pool(Tensor::full(device(), kInput, 1, DType::Float64), kWindow); });
}

TEST_CASE("Eigen tensors of either storage order are viewed without a copy") {
  if (!takes_host_memory()) return;
  Eigen::Tensor<float, 4> columns(3, 6, 4, 2);  // (c, w, h, n)
  Eigen::TensorFixedSize<float, Eigen::Sizes<3, 3, 2, 2>> pooled;
  const TensorView x = view_of(device(), std::as_const(columns), MemoryLayout::ChannelsLast);
  CHECK(x.shape() == Shape{2, 3, 4, 6});
  columns.setZero();
  columns(2, 5, 1, 1) = 7;
  max_pool(x, {.kernel_size = 2}, view_of(device(), pooled, MemoryLayout::ChannelsLast));
  CHECK(pooled(2, 2, 0, 1) == 7);
  CHECK(std::count(pooled.data(), pooled.data() + pooled.size(), 0.0F) == pooled.size() - 1);

  std::vector<Eigen::half> halves(24, Eigen::half(1));
  Eigen::TensorMap<Eigen::Tensor<Eigen::half, 3, Eigen::RowMajor>> rows(halves.data(), 2, 4, 3);  // (c, w, n)
  rows(1, 0, 2) = Eigen::half(5);
  const TensorView means = avg_pool(view_of(device(), rows, MemoryLayout::BatchLast), {.output_size = 1});
  CHECK(means.dtype() == DType::Float16);
  CHECK(means.read().to_vector() == Floats{1, 1, 1, 1, 1, 2});
  CHECK(view_of(device(), rows, MemoryLayout::ChannelsFirst).shape() == Shape{2, 4, 3});
}

TEST_SUITE_END();

}  // namespace tarn::test::pooling
