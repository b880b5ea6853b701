// However the threads share a step out, in samples, bands of rows or channels, its result is the reference's.

#include <fmt/format.h>

#include "cpu/zoo.hpp"

namespace tarn::test {
namespace {

/// The weights after two steps, and the output of inference with them.
TensorFile trained(const Setting& config, const DeviceOptions& options, int64_t batch) {
  CpuTraining model(config, options, batch);
  for (const Tensor& data : {model.step.input(), model.step.target()}) data.write(random_array(data.shape()));
  model.step.run();
  model.step.run();
  Step inference = model.inference();
  inference.run();
  TensorFile result = weights_of(model.net);
  result.arrays["output"] = inference.outputs().front().read();
  return result;
}

void check_on_any_threads(int64_t batch, const std::string& input, const std::string& layers) {
  const Setting config = config_of(
      fmt::format("loss.type = 'mse'\noptimizer = {{type = 'sgd', lr = 0.1}}\nmodel = {{input = {}, layers = [{}]}}",
                  input, layers));
  const TensorFile expected = trained(config, {.backend = "reference"}, batch);
  for (const int threads : {1, 3, 16}) {
    CAPTURE(threads);
    const TensorFile got = trained(config, {.backend = "cpu", .threads = threads}, batch);
    check_close(got, expected, 2e-4);
    CHECK(got.arrays == trained(config, {.backend = "cpu", .threads = threads}, batch).arrays);
  }
}

}  // namespace

TEST_CASE("a U-Net on one image that fits no cache goes band by band") {
  check_on_any_threads(1, "[2, 150, 134]", R"(
    {type = 'conv', out_channels = 8, kernel_size = 3, padding = 1, bias = false}, {type = 'batch_norm'},
    {type = 'silu', name = 'skip'}, {type = 'max_pool', kernel_size = 2},
    {type = 'conv', out_channels = 16, kernel_size = 3, padding = 1}, {type = 'group_norm', num_groups = 4},
    {type = 'gelu'}, {type = 'conv_transpose', out_channels = 4, kernel_size = 2, stride = 2, name = 'up'},
    {type = 'concat', inputs = ['up', 'skip']}, {type = 'conv', out_channels = 2, kernel_size = 3, padding = 1})");
}

TEST_CASE("an inverted residual block keeps its halos right, on samples that do not divide among the threads") {
  check_on_any_threads(5, "[8, 61, 37]", R"(
    {type = 'conv', out_channels = 40, kernel_size = 1, bias = false}, {type = 'batch_norm'}, {type = 'silu'},
    {type = 'conv', out_channels = 40, kernel_size = 5, stride = 2, padding = 2, groups = 40}, {type = 'layer_norm'},
    {type = 'conv', out_channels = 12, kernel_size = 3, padding = 1, groups = 4}, {type = 'tanh'})");
}

TEST_CASE("wide layers on small planes are split by channel") {
  check_on_any_threads(2, "[176, 7, 6]", R"(
    {type = 'conv', out_channels = 200, kernel_size = 3, padding = 1}, {type = 'tanh'},
    {type = 'conv', out_channels = 96, kernel_size = 3, stride = 2})");
}

TEST_CASE("a depthwise layer with fewer rows than threads is split by channel") {
  check_on_any_threads(1, "[480, 7, 9]",
                       "{type = 'conv', out_channels = 480, kernel_size = 3, padding = 1, groups = 480}");
}

TEST_CASE("one volume is shared among the threads") {
  check_on_any_threads(1, "[1, 14, 22, 20]", R"(
    {type = 'conv', out_channels = 16, kernel_size = 3, padding = 1, bias = false}, {type = 'instance_norm'},
    {type = 'silu'}, {type = 'conv', out_channels = 16, kernel_size = 3, padding = 1},
    {type = 'avg_pool', kernel_size = 2})");
}

TEST_CASE("planned for 64 threads, each large model keeps all of them busy") {
  for (const std::filesystem::path& path : configurations_in("configs/zoo/large")) {
    CAPTURE(path_text(path.stem()));
    const Setting config = load_config({path});
    CpuTraining many(config, {.backend = "cpu", .threads = 64}, 1);
    CHECK(many.step.plan().work_sharing().busiest <= 1.3);
  }
}

TEST_CASE("64 threads need at most three times the memory of one") {
  const Setting config = load_config({TARN_SOURCE_DIR "/configs/zoo/large/unet.toml"});
  const auto bytes = [&](int threads) {
    return CpuTraining(config, {.backend = "cpu", .threads = threads}, 2).step.plan().arena_bytes();
  };
  CHECK(bytes(64) <= 3 * bytes(1));
}

}  // namespace tarn::test
