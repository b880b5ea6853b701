#include "tarn/ops.hpp"
#include "tarn/trainer.hpp"
#include "train/batch_tensors.hpp"

namespace tarn {

TrainingStep::TrainingStep(Layer& model, const Loss& loss, Optimizer& optimizer, const Shape& input)
    : input_(make_input(model, input)), target_(make_target(model, loss, input)), step_(model.device(), [&] {
        model.finish_step();
        model.clear_grads();
        try {
          const auto [value, grad] = loss(model.forward(ops::reshape(input_, input)), target_);
          model.backward(grad);
          optimizer.step();
          return Tensors{value};
        } catch (...) {
          model.clear_stack();
          model.clear_grads();
          throw;
        }
      }) {}

}  // namespace tarn
