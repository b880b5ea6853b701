#include "support/helpers.hpp"

namespace tarn::test {

// The kernels know batch norm by its formulas, so a change to those would silently fall back to the interpreter.
TEST_CASE("batch norm's three passes have their own kernels, which take in the gradient of a ReLU") {
  const auto large_passes = [](const std::string& activation) {
    Network net(config_of("model = {input = [8, 9, 9], layers = [{type = 'batch_norm'}, " + activation +
                          "{type = 'conv', out_channels = 4, kernel_size = 1}]}"));
    const Tensor x = random_tensor({4, 8, 9, 9});
    net.build(x.shape(), device());
    std::string passes;
    for (const KernelInfo& kernel : Step(device(), [&] { return Tensors{net.backward(net.forward(x))}; }).kernels()) {
      if (kernel.bytes < static_cast<double>(x.bytes()) || kernel.operation.starts_with("conv")) continue;
      passes += kernel.operation + (kernel.provider == "tarn batch norm" ? "* " : " ");
    }
    return passes;
  };
  for (const char* activation : {"", "{type = 'relu'}, ", "{type = 'leaky_relu'}, "}) {
    CHECK(large_passes(activation) == "moments* map sum* map* ");
  }
}

}  // namespace tarn::test
