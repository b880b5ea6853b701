#include "tarn/devices.hpp"

#include "config/launch.hpp"
#include "devices/backend_entry.hpp"
#include "system/modules.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

const std::vector<std::string>& backend_names() {
  static const std::vector<std::string> names{"cpu", "opencl", "cuda", "reference"};
  return names;
}

const BackendEntry& entry_of(const std::string& name) {
  if (name == "cpu") return kCpuEntry;
  if (name == "reference") return kReferenceEntry;
  return *static_cast<const BackendEntry*>(load_module(name));
}

}  // namespace

void DeviceOptions::declare(Schema& schema) {
  schema.add("backend", backend, "Where to compute").one_of(backend_names());
  schema.add("kernels", kernels, "vendor: oneDNN, cuDNN or ViennaCL for all they can express")
      .one_of({"auto", "vendor"});
  schema.add("fusion", fusion, "Whether operations may merge into one kernel");
  schema.add("threads", threads, "cpu: 0 means the cores this process may use").at_least(0).at_most(1024);
  schema.add("isa", isa, "cpu: the widest vector instructions to use").one_of({"auto", "avx512", "avx2", "baseline"});
  schema.add("precision", precision, "cpu: int16 rounds the factors of wide products; auto does where that is faster")
      .one_of({"float32", "int16", "auto"});
  schema.add("index", index, "opencl, cuda: which device; by default the process's rank on its host")
      .at_least(0)
      .at_most(1024);
  schema.add("platform", platform, "opencl: which platform").at_least(0).at_most(1024);
  schema.add("tiles", tiles, "opencl: the kernel variants for a CPU or for a GPU").one_of({"auto", "cpu", "gpu"});
  schema.add("tf32", tf32, "cuda: allow TensorFloat-32 arithmetic");
  schema.add("search", search, "cuda: choose convolution algorithms by timing, so runs may differ");
}

int64_t device_index(const DeviceOptions& options, int64_t devices) {
  return options.index.value_or(read_launch().local_rank % std::max<int64_t>(devices, 1));
}

Device open_device(const DeviceOptions& options) {
  const DeviceOptions valid = checked(options, "[device]");
  return adopt_backend(entry_of(valid.backend).open(valid));
}

Device open_device(const Setting& config) {
  return open_device(read_options<DeviceOptions>(config["device"], "[device]"));
}

Device open_device(const std::filesystem::path& file) { return open_device(load_config({file})); }

std::vector<FoundDevice> find_devices(const std::string& backend) {
  std::vector<FoundDevice> devices;
  for (const std::string& name : backend_names()) {
    if (!backend.empty() && name != backend) continue;
    try {
      for (FoundDevice& device : entry_of(name).find()) devices.push_back(std::move(device));
    } catch (const Error& error) {
      devices.push_back({{.backend = name}, name, error.what()});
    }
  }
  return devices;
}

}  // namespace tarn
