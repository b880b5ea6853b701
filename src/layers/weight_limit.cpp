#include "layers/weight_limit.hpp"

#include "graph/backend.hpp"
#include "graph/recorder.hpp"
#include "system/memory.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Adds up the memory that is asked of it.
class CountingBackend : public Backend {
 public:
  explicit CountingBackend(size_t& total) : total_(total) {}

  std::string description() const override { return "a device that only counts"; }
  void* allocate(size_t bytes) override {
    total_ += bytes;
    return nullptr;
  }
  void release(void* /*base*/) noexcept override {}
  void upload(Address /*target*/, std::span<const std::byte> /*source*/) override {}
  void download(std::span<std::byte> /*target*/, Address /*source*/) override {}
  void copy(Address /*target*/, Address /*source*/, size_t /*bytes*/) override {}
  void synchronize() override {}
  bool holds_values() const override { return false; }
  std::unique_ptr<Plan> plan(Graph /*graph*/) override { fail("{} runs nothing", description()); }

 private:
  size_t& total_;
};

}  // namespace

Device counting_device(size_t& bytes) { return adopt_backend(std::make_unique<CountingBackend>(bytes)); }

Tensors build_for_batch(Layer& model, const Shapes& samples, int64_t batch, const Device& device) {
  Tensors inputs;
  inputs.reserve(samples.size());
  for (const Shape& sample : samples) inputs.push_back(placeholder(sample.batched(batch)));
  return model.build_all(inputs, device);
}

void check_weights_fit(const Setting& layers, const Network& network) {
  size_t bytes = 0;
  try {
    Network twin;
    const std::vector<std::string> names = network.input_names();
    for (const std::string& name : std::span(names).subspan(1)) twin.add_input(name);
    twin.add_all(layers);
    build_for_batch(twin, network.input_samples(), 1, counting_device(bytes));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the real build reports it, having spent at most `bytes`
  }
  if (bytes <= host_memory_limit() / 4) return;
  layers.fail(fmt::format("the model's weights need {} MiB, past the limit of a quarter of this machine's {} MiB",
                          bytes >> 20, host_memory_limit() >> 20));
}

}  // namespace tarn
