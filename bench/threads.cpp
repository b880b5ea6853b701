// What more threads gain in a training step, beside what they gain in a pure multiply-add loop. The four timings
// alternate step by step, so that a machine whose speed drifts treats them alike.
//
//   build/threads_bench configs/zoo/vgg_bn.toml 2

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "graph/backend.hpp"
#include "tarn/tarn.hpp"
#include "tensor/stopwatch.hpp"

namespace {

constexpr int kRounds = 101;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class Contender {
 public:
  Contender(const tarn::Setting& config, int64_t threads)
      : device_(tarn::open_device(tarn::DeviceOptions{.threads = threads})), network_(config) {
    const tarn::Shape batch = network_.sample_shape().batched(tarn::read_fit_options(config).batch_size);
    network_.build(batch, device_);
    optimizer_ = std::make_unique<tarn::Optimizer>(network_, tarn::read_optimizer(config));
    optimizer_->set_learning_rate(0);
    step_ = std::make_unique<tarn::TrainingStep>(network_, tarn::Loss(device_), *optimizer_, batch);
    std::vector<float> values(static_cast<size_t>(batch.elements()));
    std::ranges::generate(values,
                          [random = std::mt19937()]() mutable { return std::normal_distribution<float>()(random); });
    step_->input().write<float>(values);
  }

  void measure() {
    step_->run();  // wakes the threads and fills the caches
    const tarn::Stopwatch stopwatch;
    step_->run();
    seconds.push_back(stopwatch.seconds());
    flops.push_back(tarn::backend_of(device_).measure_peak_flops());
  }

  std::vector<double> seconds;
  std::vector<double> flops;

 private:
  tarn::Device device_;
  tarn::Network network_;
  std::unique_ptr<tarn::Optimizer> optimizer_;
  std::unique_ptr<tarn::TrainingStep> step_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw tarn::Error("usage: threads_bench CONFIG THREADS");
  const tarn::Setting config = tarn::load_config({argv[1]});
  Contender one(config, 1);
  Contender many(config, std::stoi(argv[2]));
  for (int round = 0; round < kRounds; ++round) {
    one.measure();
    many.measure();
  }
  const double step_gain = median(one.seconds) / median(many.seconds);
  const double loop_gain = median(many.flops) / median(one.flops);
  fmt::print("step {:.2f} ms to {:.2f} ms: {:.2f}x; multiply-add loop {:.2f}x; the step has {:.0f}% of that\n",
             1e3 * median(one.seconds), 1e3 * median(many.seconds), step_gain, loop_gain, 100 * step_gain / loop_gain);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
