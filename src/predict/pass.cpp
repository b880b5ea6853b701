#include "predict/pass.hpp"

#include <algorithm>

#include "tarn/ops.hpp"

namespace tarn {

const Tensors& Pass::prepare(const Shape& shape) {
  constexpr size_t kKeptBytes = 256 << 20;
  constexpr size_t kKeptPlans = 32;
  if (const auto known = std::ranges::find(plans_, shape, &Plan::shape); known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
    return known->step.outputs();
  }
  plans_.remove_if([bytes = size_t{0}, count = size_t{0}](const Plan& plan) mutable {
    bytes += plan.step.arena_bytes() + plan.input.bytes() + plan.step.outputs().front().bytes();
    return bytes > kKeptBytes || ++count > kKeptPlans;
  });
  const Tensor input = Tensor::empty(device_, {shape.batch(), shape.sample().elements()});
  plans_.push_front({shape, input, Step(device_, [&] { return forward_(ops::reshape(input, shape)); })});
  return plans_.front().step.outputs();
}

const Tensors& Pass::run(const Shape& shape, std::span<const float> input) {
  const Tensors& outputs = prepare(shape);
  plans_.front().input.write(input);
  plans_.front().step.run();
  return outputs;
}

}  // namespace tarn
