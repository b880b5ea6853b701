// Fusion looks for certain formulas, so an edit that changes no result can still lose a fast kernel.

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <set>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

std::string counted(const Step& step) {
  std::map<std::string, int> counts;
  for (const KernelInfo& kernel : step.kernels()) ++counts[kernel.operation];
  std::string text;
  for (const auto& [operation, count] : counts) text += fmt::format(" {}*{}", count, operation);
  return text;
}

}  // namespace

TEST_CASE("each zoo model gets the kernels that zoo_kernels.txt lists") {
  const Device cpu = open_device(DeviceOptions{.backend = "cpu", .threads = 2});
  const std::filesystem::directory_iterator zoo(TARN_SOURCE_DIR "/configs/zoo");
  std::string listing;
  for (const std::filesystem::path& path : std::set<std::filesystem::path>(begin(zoo), end(zoo))) {
    const Setting config = load_config({path});
    Network net(config);
    const Tensor x = Tensor::empty(cpu, net.sample_shape().batched(8));
    const Shape output = net.build(x.shape(), cpu);
    const Loss loss(cpu, read_loss(config));
    const Tensor classes = Tensor::empty(cpu, loss.target_shape(output), DType::Int32);
    Optimizer optimizer(net, read_optimizer(config));
    const Step training(cpu, [&] {
      net.backward(loss(net.forward(x), classes).grad);
      optimizer.step();
      return Tensors{};
    });
    const Step inference(cpu, [&] { return Tensors{net.forward(x, Mode::Inference)}; });
    listing += fmt::format("{0} training:{1}\n{0} inference:{2}\n", path.stem().string(), counted(training),
                           counted(inference));
  }
  const std::filesystem::path listed = TARN_SOURCE_DIR "/tests/cpu/zoo_kernels.txt";
  if (std::getenv("TARN_UPDATE_KERNELS") != nullptr) std::ofstream(listed, std::ios::binary) << listing;
  CHECK_MESSAGE(read_file(listed) == listing, "If bench/ shows no loss, run again with TARN_UPDATE_KERNELS=1");
}

}  // namespace tarn::test
