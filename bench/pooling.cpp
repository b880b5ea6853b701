// Times one contender on max pooling, forward plus backward and channels last, and prints the median in milliseconds.
// pooling.py runs it for each contender and shape, with OMP_NUM_THREADS set for oneDNN.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <oneapi/dnnl/dnnl.hpp>
#include <random>
#include <tarn/tarn.hpp>

namespace {

using namespace tarn;

struct Problem {
  Shape input;
  int64_t kernel;
  int64_t stride;
  int64_t threads;
  double seconds;

  WindowOptions window() const { return {.kernel_size = kernel, .stride = stride}; }
  Shape output() const { return pooled_shape(input, window()); }
};

Tensor random_tensor(const Device& device, const Shape& shape) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(static_cast<size_t>(shape.elements()));
  for (float& value : values) value = uniform(random);
  return {device, Array(shape, values)};
}

double median_ms(const Problem& problem, const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  for (int i = 0; i < 3; ++i) work();
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || total < 1000 * problem.seconds; total += times.back()) {
    const auto start = Clock::now();
    work();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Two steps, so that the mask goes through memory as the other contenders' does.
double time_tarn(const Problem& problem, const std::string& kernels) {
  const Device device = open_device(DeviceOptions{.kernels = kernels, .threads = problem.threads});
  const Tensor x = random_tensor(device, problem.input);
  const Tensor grad = random_tensor(device, problem.output());
  Step forward(device, [&] {
    const ops::Pooled pooled = ops::max_pool(x, pooling_window(problem.window(), x.shape()));
    return Tensors{pooled.values, pooled.mask};
  });
  Step backward(device, [&] { return Tensors{ops::max_pool_grad(grad, forward.outputs().back())}; });
  return median_ms(problem, [&] {
    forward.run();
    backward.run();
  });
}

double time_onednn(const Problem& problem) {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto random_memory = [&](const Shape& shape) {
    memory result({{shape.begin(), shape.end()}, memory::data_type::f32, memory::format_tag::nhwc}, engine);
    std::ranges::copy(random_tensor(open_device(), shape).to_vector(), static_cast<float*>(result.get_data_handle()));
    return result;
  };
  const memory x = random_memory(problem.input), x_grad = random_memory(problem.input);
  const memory y = random_memory(problem.output()), y_grad = random_memory(problem.output());
  const memory::dims stride(2, problem.stride), kernel(2, problem.kernel), padding(2, 0);
  constexpr auto kMax = dnnl::algorithm::pooling_max;
  constexpr auto kTraining = dnnl::prop_kind::forward_training;
#if DNNL_VERSION_MAJOR >= 3
  const memory::dims gaps(2, 0);
  const dnnl::pooling_forward::primitive_desc forward_desc(engine, kTraining, kMax, x.get_desc(), y.get_desc(), stride,
                                                           kernel, gaps, padding, padding);
  const dnnl::pooling_backward::primitive_desc backward_desc(engine, kMax, x.get_desc(), y.get_desc(), stride, kernel,
                                                             gaps, padding, padding, forward_desc);
#else
  const dnnl::pooling_forward::primitive_desc forward_desc(
      {kTraining, kMax, x.get_desc(), y.get_desc(), stride, kernel, padding, padding}, engine);
  const dnnl::pooling_backward::primitive_desc backward_desc(
      {kMax, x.get_desc(), y.get_desc(), stride, kernel, padding, padding}, engine, forward_desc);
#endif
  const dnnl::pooling_forward forward(forward_desc);
  const dnnl::pooling_backward backward(backward_desc);
  const memory mask(forward_desc.workspace_desc(), engine);
  return median_ms(problem, [&] {
    forward.execute(stream, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}, {DNNL_ARG_WORKSPACE, mask}});
    backward.execute(stream, {{DNNL_ARG_DIFF_DST, y_grad}, {DNNL_ARG_DIFF_SRC, x_grad}, {DNNL_ARG_WORKSPACE, mask}});
    stream.wait();
  });
}

double time_copy(const Problem& problem) {
  const Device device = open_device();
  const Tensor source = random_tensor(device, problem.input);
  const Tensor target = Tensor::empty(device, problem.input);
  return median_ms(problem, [&] { target.copy_from(source); });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv, argv + argc);
  if (args.size() != 10) throw Error("usage: auto|vendor|onednn|copy N C H W KERNEL STRIDE THREADS SECONDS");
  const auto number = [&](size_t i) { return int64_t{std::stoll(args[i])}; };
  const Problem problem{
      {number(2), number(3), number(4), number(5)}, number(6), number(7), number(8), std::stod(args[9])};
  std::cout << (args[1] == "onednn" ? time_onednn(problem)
                : args[1] == "copy" ? time_copy(problem)
                                    : time_tarn(problem, args[1]))
            << '\n';
} catch (const std::exception& error) {
  std::cerr << "pooling_bench: " << error.what() << '\n';
  return 1;
}
