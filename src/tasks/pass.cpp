#include "tasks/pass.hpp"

#include "tarn/ops.hpp"

namespace tarn {

Pass::Pass(const Device& device, const Shape& input, const std::function<Tensors(const Tensor&)>& forward)
    : input_shape_(input),
      input_(Tensor::empty(device, {input.batch(), input.sample().elements()})),
      step_(device, [&] { return forward(ops::reshape(input_, input)); }) {}

size_t Pass::bytes() const { return step_.arena_bytes() + input_.bytes() + step_.outputs().front().bytes(); }

Array Pass::run(std::span<const float> input) {
  input_.write(input);
  step_.run();
  return step_.output().read(DType::Float32);
}

}  // namespace tarn
