#include "cli/table.hpp"
#include "cli/workload.hpp"

namespace tarn::cli {
namespace {

double flops_of(const Layer& layer, const std::vector<KernelInfo>& kernels) {
  double flops = 0;
  for (const KernelInfo& kernel : kernels) {
    if (kernel.source == layer.name() || kernel.source.starts_with(layer.name() + "/")) flops += kernel.flops;
  }
  return flops;
}

/// So that a slip shows here, and not only when training starts.
void check_other_tables(const Setting& config) {
  read_options<DeviceOptions>(config["device"], "[device]");
  read_options<DataOptions>(config["data"], "[data]");
  read_fit_options(config);
  read_optimizer(config);
  read_loss(config);
}

/// On the reference device, which is always there and fuses nothing.
void print_layers(const Setting& config) {
  const Device reference = open_device(DeviceOptions{.backend = "reference"});
  Network network(config);
  const Tensor input = Tensor::empty(reference, network.sample_shape().batched(1));
  network.build(input.shape(), reference);
  const auto kernels = Step(reference, [&] { return network.forward_all({input}, Mode::Inference); }).kernels();

  Rows rows{{"layer", "type", "output", "parameters", "FLOPs"}};
  for (size_t i = 0; const std::string& name : network.input_names()) {
    rows.push_back({name, "", network.input_samples()[i++].str()});
  }
  double total = 0;
  for (size_t i = 0; i < network.size(); ++i) {
    Layer& layer = network.layer(i);
    const double flops = flops_of(layer, kernels);
    total += flops;
    rows.push_back({layer.name(), layer.type(), network.output_shape(i).sample().str(),
                    std::to_string(layer.count_weights().all), fmt::format("{:.0f}", flops)});
  }
  rows.push_back({"total", "", "", std::to_string(network.count_weights().all), fmt::format("{:.0f}", total)});
  print_table(rows, 3);
  fmt::print("FLOPs count the convolutions and matrix products of one sample's forward pass.\n");
}

void print_plan(const Setting& config, bool inference) {
  const Learner model(config);
  Workload workload(model, inference);
  Rows rows{{"source", "kernel", "provider", "MFLOP", "MB"}};
  for (const auto& [source, operation, provider, flops, bytes, rounds] : workload.step().kernels()) {
    rows.push_back(
        {source, operation, provider, fmt::format("{:.1f}", flops / 1e6), fmt::format("{:.2f}", bytes / 1e6)});
  }
  fmt::print("\n{} a batch of {} on {}\n", inference ? "inference on" : "training on", workload.batch_size(),
             model.network().device().description());
  print_table(rows, 3);
  fmt::print("{} kernels; intermediate values share {:.2f} MB\n", rows.size() - 1,
             static_cast<double>(workload.step().arena_bytes()) / 1e6);
  if (const auto [barriers, busiest, with_waiting] = workload.step().work_sharing(); barriers > 0) {
    fmt::print("{} barriers; by estimate the busiest thread has {:.2f} times the mean work, or {:.2f} with waiting\n",
               barriers, busiest, with_waiting);
  }
}

}  // namespace

void inspect(const Arguments& arguments) {
  Setting config = Pretrained(config_or_model(arguments)).config;
  if (follows_data(config)) config = sized_for(config, load_data(config));
  check_other_tables(config);
  print_layers(config);
  if (arguments.plan) print_plan(config, arguments.eval);
}

}  // namespace tarn::cli
