// Fusion looks for certain formulas, so an edit that changes no result can still lose a fast kernel.

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "cpu/zoo.hpp"

namespace tarn::test {
namespace {

std::string counted(const Step& step) {
  std::map<std::string, int> counts;
  for (const KernelInfo& kernel : step.kernels()) ++counts[kernel.operation];
  std::string text;
  for (const auto& [operation, count] : counts) text += fmt::format(" {}*{}", count, operation);
  return text;
}

struct Residual : Module {
  Residual(int64_t channels, int64_t stride)
      : conv1(add<Conv>("conv1",
                        {.out_channels = channels, .kernel_size = 3, .stride = stride, .padding = 1, .bias = false})),
        conv2(add<Conv>("conv2", {.out_channels = channels, .kernel_size = 3, .padding = 1, .bias = false})) {
    if (stride > 1) shortcut = &add<ConvBlock>("shortcut", {channels, 1, stride, 1, "batch_norm", "none"});
  }

  Tensor forward(const Tensor& x) override {
    const Tensor change = bn2(conv2(relu(bn1(conv1(x)))));
    return relu(change + (shortcut != nullptr ? (*shortcut)(x) : x));
  }

  Conv &conv1, &conv2;
  BatchNorm &bn1 = add<BatchNorm>("bn1"), &bn2 = add<BatchNorm>("bn2");
  Layer* shortcut = nullptr;
};

}  // namespace

TEST_CASE("a ResNet of modules or of blocks gets the kernels of the one in the zoo") {
  CpuTraining zoo(load_config({TARN_SOURCE_DIR "/configs/zoo/resnet8.toml"}), {.backend = "cpu", .threads = 2}, 8);
  for (const bool own : {false, true}) {
    Sequential net;
    net.add<ConvBlock>({.out_channels = 16});
    for (const int64_t channels : {16, 32, 64}) {
      const int64_t stride = channels == 16 ? 1 : 2;
      own ? void(net.add<Residual>(channels, stride)) : void(net.add<ResidualBlock>({channels, stride}));
    }
    net.add<AvgPool>({.output_size = 1});
    net.add<Flatten>();
    net.add<Linear>({.out_features = 10});
    Optimizer optimizer(net, Sgd{});
    const Tensor x = Tensor::empty(zoo.cpu, zoo.step.input().shape());
    const Step training(zoo.cpu, [&] {
      return optimizer.minimize([&] { return cross_entropy(net(reshape(x, zoo.input)), zoo.step.target()); });
    });
    CHECK(counted(training) == counted(zoo.step.plan()));
    net.eval();
    CHECK(counted(Step(zoo.cpu, [&] { return net(reshape(x, zoo.input)); })) == counted(zoo.inference()));
  }
}

TEST_CASE("each zoo model gets the kernels that zoo_kernels.txt lists") {
  std::string listing;
  for (const std::filesystem::path& path : configurations_in("configs/zoo")) {
    // Every processor has this instruction set, and so gets the same plan.
    CpuTraining model(load_config({path}), {.backend = "cpu", .threads = 2, .isa = "baseline"}, 8);
    listing += fmt::format("{0} training:{1}\n{0} inference:{2}\n", path_text(path.stem()), counted(model.step.plan()),
                           counted(model.inference()));
  }
  const std::filesystem::path listed = TARN_SOURCE_DIR "/tests/cpu/zoo_kernels.txt";
  if (std::getenv("TARN_UPDATE_KERNELS") != nullptr) std::ofstream(listed, std::ios::binary) << listing;
  CHECK_MESSAGE(read_file(listed) == listing, "If bench/ shows no loss, run again with TARN_UPDATE_KERNELS=1");
}

}  // namespace tarn::test
