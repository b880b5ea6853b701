#include "cli/model_setup.hpp"
#include "cli/table.hpp"

namespace tarn::cli {
namespace {

int64_t count_weights(Layer& layer) {
  int64_t count = 0;
  for (const auto& [name, parameter] : layer.parameters()) {
    if (parameter->role == Parameter::Role::Weight) count += parameter->value.shape().elements();
  }
  return count;
}

double flops_of(const Layer& layer, const std::vector<KernelInfo>& kernels) {
  double flops = 0;
  for (const KernelInfo& kernel : kernels) {
    if (kernel.source == layer.name() || kernel.source.starts_with(layer.name() + "/")) flops += kernel.flops;
  }
  return flops;
}

/// On the reference device, which is always there and fuses nothing.
void print_layers(const Setting& config) {
  const Device reference = open_device(DeviceOptions{.backend = "reference"});
  Network network(config);
  const Tensor input = Tensor::empty(reference, network.sample_shape().batched(1));
  network.build(input.shape(), reference);
  const auto kernels = Step(reference, [&] { return Tensors{network.forward(input, Mode::Inference)}; }).kernels();

  Rows rows{{"layer", "type", "output", "parameters", "FLOPs"}, {"input", "", network.sample_shape().str()}};
  double total = 0;
  for (size_t i = 0; i < network.size(); ++i) {
    Layer& layer = network.layer(i);
    const double flops = flops_of(layer, kernels);
    total += flops;
    rows.push_back({layer.name(), layer.type(), network.output_shape(i).sample().str(),
                    std::to_string(count_weights(layer)), fmt::format("{:.0f}", flops)});
  }
  rows.push_back({"total", "", "", std::to_string(count_weights(network)), fmt::format("{:.0f}", total)});
  print_table(rows, 3);
  fmt::print("FLOPs count the convolutions and matrix products of one sample's forward pass.\n");
}

void print_plan(const Arguments& arguments) {
  Model model(arguments);
  Workload workload(model, arguments.eval);
  Rows rows{{"source", "kernel", "provider", "MFLOP", "MB"}};
  for (const auto& [source, operation, provider, flops, bytes] : workload.step().kernels()) {
    rows.push_back(
        {source, operation, provider, fmt::format("{:.1f}", flops / 1e6), fmt::format("{:.2f}", bytes / 1e6)});
  }
  fmt::print("\n{} a batch of {} on {}\n", arguments.eval ? "inference on" : "training on", workload.batch_size(),
             model.device.description());
  print_table(rows, 3);
  fmt::print("{} kernels; intermediate values share {:.2f} MB\n", rows.size() - 1,
             static_cast<double>(workload.step().arena_bytes()) / 1e6);
}

}  // namespace

void inspect(const Arguments& arguments) {
  print_layers(arguments.config());
  if (arguments.plan) print_plan(arguments);
}

}  // namespace tarn::cli
