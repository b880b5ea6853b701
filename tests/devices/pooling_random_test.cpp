// Seeded random geometries, compared with the reference device.

#include <fmt/core.h>

#include "devices/check/cases.hpp"
#include "devices/pooling_support.hpp"

namespace tarn::test::pooling {
namespace {

struct Geometry {
  Shape input;
  Window window;
};

/// Draws until the options describe a pooling.
Geometry random_geometry(uint32_t seed) {
  std::mt19937 random(seed);
  const auto pick = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(random()) % (high - low + 1); };
  const int64_t rank = 1 + seed % 3;
  while (true) {
    std::vector<int64_t> sizes{pick(1, 3), pick(0, 2) == 0 ? 1 : pick(2, 19)};
    WindowOptions sliding{.padding = Padding::same(), .dilation = {}, .ceil_mode = pick(0, 1) == 1};
    WindowOptions adaptive;
    const bool same = pick(0, 5) == 0;
    for (int64_t axis = 0; axis < rank; ++axis) {
      sizes.push_back(pick(1, rank == 1 ? 70 : rank == 2 ? 20 : 6));
      sliding.kernel_size.values.push_back(pick(1, 4));
      sliding.stride.values.push_back(pick(1, 3));
      sliding.dilation.values.push_back(pick(0, 2) == 0 ? pick(2, 3) : 1);
      if (!same) sliding.padding.axes.push_back({pick(-1, 2), pick(-1, 2)});
      adaptive.output_size.values.push_back(pick(1, 7));
    }
    const WindowOptions& options = pick(0, 11) == 0 ? adaptive : sliding;
    try {
      return {Shape(sizes), pooling_window(options, Shape(sizes))};
    } catch (const Error&) {
      continue;
    }
  }
}

Tensors picking_kinds(const Geometry& geometry, check::Inputs& inputs) {
  const Window& window = geometry.window;
  const Tensor x = inputs.random(geometry.input, check::Fill::Special);
  const auto [y, mask] = ops::max_pool(x, window);
  const Tensor grad = inputs.random(y.shape());
  const Tensor weights = inputs.random(geometry.input);
  const auto [drawn, draws] = ops::stochastic_pool(weights, window, inputs.random(y.shape(), check::Fill::Unit));
  return {y,
          mask,
          ops::max_pool(x, window, false).values,
          ops::max_pool_grad(grad, mask),
          ops::max_unpool(grad, mask),
          ops::max_unpool_grad(weights, mask),
          drawn,
          draws,
          ops::max_pool_grad(grad, draws)};
}

Tensors blending_kinds(const Geometry& geometry, uint32_t seed, check::Inputs& inputs) {
  const Window& window = geometry.window;
  const ops::Divisor divisor{seed % 2 == 0, seed % 5 == 0 ? 3 : 0};
  const double norm = 1 + seed % 4 * 0.5;
  const Tensor x = inputs.random(geometry.input);
  const Tensor lp = ops::lp_pool(x, window, norm);
  const Tensor grad = inputs.random(lp.shape());
  return {ops::avg_pool(x, window, divisor),
          ops::avg_pool_grad(grad, window, divisor),
          ops::avg_pool(inputs.random(geometry.input, check::Fill::Ties, DType::Int8, 40), window, divisor),
          lp,
          ops::lp_pool_grad(grad, x, lp, window, norm),
          ops::stochastic_pool_mean(x, window)};
}

}  // namespace

TEST_SUITE_BEGIN("pooling");

TEST_CASE("random geometries of every kind agree with the reference") {
  // Off the cpu, each geometry costs a dozen compiles.
  const uint32_t count = device_options().backend == "cpu" ? 300 : 3;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const Geometry geometry = random_geometry(seed);
    const std::string name = fmt::format("seed {}, input {}", seed, geometry.input.str());
    for (const check::Case& test :
         {check::Case{name, [&](check::Inputs& inputs) { return picking_kinds(geometry, inputs); }},
          check::Case{name, [&](check::Inputs& inputs) { return blending_kinds(geometry, seed, inputs); }}}) {
      const std::string fault = check::run_case(test, device(), reference());
      CHECK_MESSAGE(fault.empty(), name, ": ", fault);
    }
  }
}

TEST_CASE("the indices of random geometries name the maxima, and give the mask back") {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const Geometry geometry = random_geometry(seed);
    const Array x = whole_numbers(geometry.input, seed);
    const auto [y, mask] = ops::max_pool(Tensor(reference(), x), geometry.window);
    Floats named;
    for (const int64_t index : mask_indices(mask, IndexConvention::Onnx).to_vector<int64_t>()) {
      named.push_back(x.values<float>()[static_cast<size_t>(index)]);
    }
    CHECK(named == y.to_vector());
    for (const auto convention : {IndexConvention::PyTorch, IndexConvention::Onnx, IndexConvention::OnnxColumnMajor}) {
      CHECK(mask_from_indices(y, mask_indices(mask, convention), geometry.window, convention).read() == mask.read());
    }
  }
}

TEST_SUITE_END();

}  // namespace tarn::test::pooling
