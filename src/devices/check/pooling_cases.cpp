#include <fmt/core.h>

#include "devices/check/cases.hpp"

namespace tarn::check {
namespace {

struct PoolGeometry {
  std::string name;
  Shape input;
  WindowOptions window;
};

Case max_case(const PoolGeometry& geometry, Fill fill) {
  const std::string name = fmt::format("max_pool {}{}", geometry.name, fill == Fill::Special ? ", NaN and -inf" : "");
  return {name, [=](Inputs& inputs) -> Tensors {
            const Window window = pooling_window(geometry.window, geometry.input);
            const Tensor x = inputs.random(geometry.input, fill);
            const auto [y, mask] = ops::max_pool(x, window);
            const Tensor grad = inputs.random(y.shape());
            return {y,
                    mask,
                    ops::max_pool(x, window, false).values,
                    ops::max_pool_grad(grad, mask),
                    ops::max_unpool(grad, mask),
                    ops::max_unpool_grad(inputs.random(x.shape()), mask)};
          }};
}

Case average_case(const PoolGeometry& geometry) {
  return {"avg_pool " + geometry.name, [=](Inputs& inputs) {
            const Window window = pooling_window(geometry.window, geometry.input);
            const Tensor x = inputs.random(geometry.input);
            Tensors results;
            for (const ops::Divisor divisor : {ops::Divisor{true}, ops::Divisor{false}, ops::Divisor{true, 3}}) {
              results.push_back(ops::avg_pool(x, window, divisor));
              results.push_back(ops::avg_pool_grad(inputs.random(results.back().shape()), window, divisor));
            }
            return results;
          }};
}

Case lp_case(const PoolGeometry& geometry) {
  return {"lp_pool " + geometry.name, [=](Inputs& inputs) {
            const Window window = pooling_window(geometry.window, geometry.input);
            const Tensor x = inputs.random(geometry.input, Fill::Ties);
            Tensors results;
            for (const double norm : {1.0, 2.0, 3.5}) {
              const Tensor y = results.emplace_back(ops::lp_pool(x, window, norm));
              results.push_back(ops::lp_pool_grad(inputs.random(y.shape()), x, y, window, norm));
            }
            return results;
          }};
}

Case stochastic_case(const PoolGeometry& geometry) {
  return {"stochastic_pool " + geometry.name, [=](Inputs& inputs) -> Tensors {
            const Window window = pooling_window(geometry.window, geometry.input);
            const Tensor x = inputs.random(geometry.input, Fill::Normal, DType::Float32, 1, -0.5);
            const Tensor mean = ops::stochastic_pool_mean(x, window);
            const auto [y, mask] = ops::stochastic_pool(x, window, inputs.random(mean.shape(), Fill::Unit));
            return {mean, y, mask, ops::max_pool_grad(inputs.random(y.shape()), mask)};
          }};
}

Case narrow_case(const PoolGeometry& geometry, DType dtype) {
  const double one_rounding = dtype == DType::BFloat16 ? 0x1p-7 : 0x1p-10;
  return {fmt::format("pool {} {}", name_of(dtype), geometry.name),
          [=](Inputs& inputs) -> Tensors {
            const Window window = pooling_window(geometry.window, geometry.input);
            const Tensor x = inputs.random(geometry.input, Fill::Normal, dtype, 60, dtype == DType::UInt8 ? 128 : 0);
            const auto [y, mask] = ops::max_pool(x, window);
            return {y,
                    mask,
                    ops::avg_pool(x, window),
                    ops::avg_pool(x, window, {.count_include_pad = false}),
                    ops::avg_pool(x, window, {.fixed = 2}),
                    ops::lp_pool(x, window, 1)};
          },
          one_rounding};
}

}  // namespace

void add_pooling_cases(Cases& cases) {
  const PoolGeometry overlapping{"3 by 2, padded, ceil", {2, 19, 8, 9}, {3, 2, 1, 1, true}};
  const PoolGeometry halving{"2x2", {2, 33, 6, 8}, {.kernel_size = 2}};
  for (const int64_t channels : {1, 3, 7, 8, 15, 16, 17}) {
    const PoolGeometry geometry{fmt::format("on {} channels", channels), {3, channels, 7, 22}, {.kernel_size = 2}};
    cases.push_back(max_case(geometry, Fill::Ties));
    cases.push_back(average_case(geometry));
  }
  for (const PoolGeometry& geometry : std::vector<PoolGeometry>{
           halving,
           overlapping,
           {"stride 1", {2, 6, 5, 6}, {.kernel_size = {2, 3}, .stride = 1}},
           {"with gaps", {1, 9, 8, 9}, {.kernel_size = 2, .stride = 3}},
           {"dilated", {2, 8, 9, 9}, {.kernel_size = {3, 2}, .stride = {1, 2}, .padding = 1, .dilation = 2}},
           {"uneven and cropped", {2, 5, 9, 8}, {3, 2, {{2, -1}, {-1, 1}}, 1, true}},
           {"same", {2, 4, 7, 6}, {.kernel_size = 4, .stride = 2, .padding = Padding::same()}},
           {"1-D", {3, 12, 23}, {3, 2, 0, 1, true}},
           {"3-D", {2, 10, 5, 4, 6}, {{2, 3, 2}, {2, 1, 2}, {0, 1, 1}}},
           {"adaptive", {2, 9, 7, 5}, {.output_size = {3, 6}}},
           {"global, wide mask", {2, 11, 17, 18}, {.output_size = 1}},
       }) {
    cases.push_back(max_case(geometry, Fill::Ties));
    cases.push_back(max_case(geometry, Fill::Special));
    cases.push_back(average_case(geometry));
    cases.push_back(lp_case(geometry));
    cases.push_back(stochastic_case(geometry));
  }
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Int8, DType::UInt8}) {
    cases.push_back(narrow_case(halving, dtype));
    cases.push_back(narrow_case(overlapping, dtype));
  }
}

}  // namespace tarn::check
