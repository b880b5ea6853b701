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

}  // namespace

TEST_CASE("each zoo model gets the kernels that zoo_kernels.txt lists") {
  std::string listing;
  for (const std::filesystem::path& path : configurations_in("configs/zoo")) {
    // Every processor has this instruction set, and so gets the same plan.
    CpuTraining model(load_config({path}), {.backend = "cpu", .threads = 2, .isa = "baseline"}, 8);
    listing += fmt::format("{0} training:{1}\n{0} inference:{2}\n", path.stem().string(), counted(model.step.plan()),
                           counted(model.inference()));
  }
  const std::filesystem::path listed = TARN_SOURCE_DIR "/tests/cpu/zoo_kernels.txt";
  if (std::getenv("TARN_UPDATE_KERNELS") != nullptr) std::ofstream(listed, std::ios::binary) << listing;
  CHECK_MESSAGE(read_file(listed) == listing, "If bench/ shows no loss, run again with TARN_UPDATE_KERNELS=1");
}

}  // namespace tarn::test
