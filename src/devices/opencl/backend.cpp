#include <algorithm>
#include <limits>

#include "devices/backend_entry.hpp"
#include "devices/gpu/prepare.hpp"
#include "devices/opencl/context.hpp"
#include "devices/opencl/vendor_product.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::opencl {
namespace {

namespace ocl = viennacl::ocl;

constexpr size_t kAlignment = 256;

/// The devices of each platform.
std::vector<std::vector<ocl::device>> list_devices() {
  return with_driver("list the devices", [] {
    cl_uint count = 0;
    if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
      fail("there is no OpenCL driver. Install your GPU's, or pocl-opencl-icd to run on the CPU.");
    }
    std::vector<std::vector<ocl::device>> devices;
    for (ocl::platform& platform : ocl::get_platforms()) {
      const bool is_empty =
          clGetDeviceIDs(platform.id(), CL_DEVICE_TYPE_ALL, 0, nullptr, &count) == CL_DEVICE_NOT_FOUND;
      devices.push_back(is_empty ? std::vector<ocl::device>() : platform.devices(CL_DEVICE_TYPE_ALL));
    }
    return devices;
  });
}

ocl::device choose_device(const DeviceOptions& options) {
  const auto platforms = list_devices();
  if (options.platform >= std::ssize(platforms)) {
    fail("device.platform is {}, but the last OpenCL platform is {}. `tarn devices` lists them.", options.platform,
         platforms.size() - 1);
  }
  const auto& devices = platforms[to_size(options.platform)];
  const int64_t index = device_index(options, std::ssize(devices));
  if (index >= std::ssize(devices)) {
    fail("device.index is {}, but OpenCL platform {} has {} device{}. `tarn devices` lists them.", index,
         options.platform, devices.size(), devices.size() == 1 ? "" : "s");
  }
  return devices[to_size(index)];
}

gpu::Tiles tiles_for(const ocl::device& device, const DeviceOptions& options) {
  const bool is_cpu = with_driver("describe a device", [&] { return (device.type() & CL_DEVICE_TYPE_CPU) != 0; });
  return options.tiles == "cpu" || (options.tiles == "auto" && is_cpu) ? gpu::Tiles::Cpu : gpu::Tiles::Gpu;
}

std::string describe(const ocl::device& device, const DeviceOptions& options) {
  const std::string name = with_driver("describe a device", [&] { return device.name(); });
  return fmt::format("opencl ({}, {} tiles)", name, tiles_for(device, options) == gpu::Tiles::Cpu ? "cpu" : "gpu");
}

class OpenClBackend : public Backend, public gpu::Compiler {
 public:
  explicit OpenClBackend(const DeviceOptions& options)
      : options_(options),
        context_(Context::of(choose_device(options))),
        tiles_(tiles_for(context_.device(), options)) {}
  // A driver may still be compiling or running when the process starts to exit.
  ~OpenClBackend() override {
    if (!is_forked()) clFinish(context_.queue());
  }

  std::string description() const override { return describe(context_.device(), options_); }

  void* allocate(size_t bytes) override {
    return with_driver("allocate a buffer", [&] {
      // ViennaCL takes sizes as 32-bit numbers.
      const auto most = std::min<size_t>(context_.device().max_mem_alloc_size(), std::numeric_limits<unsigned>::max());
      if (bytes > most) {
        fail("out of memory: {} MiB are needed in one piece, and {} gives at most {}. Use a smaller batch or model.",
             ceil_div<size_t>(bytes, 1 << 20), context_.device().name(), most >> 20);
      }
      const auto size = static_cast<unsigned>(std::max<size_t>(bytes, 1));
      return context_.viennacl().create_memory_without_smart_handle(CL_MEM_READ_WRITE, size);
    });
  }

  void release(void* base) noexcept override {
    if (!is_forked()) clReleaseMemObject(buffer_of({base}));
  }

  void upload(Address target, std::span<const std::byte> source) override {
    if (source.empty()) return;
    with_driver("write to the device", [&] {
      check(clEnqueueWriteBuffer(context_.queue(), buffer_of(target), CL_TRUE, target.offset, source.size(),
                                 source.data(), 0, nullptr, nullptr));
    });
  }

  void download(std::span<std::byte> target, Address source) override {
    if (target.empty()) return;
    with_driver("read from the device", [&] {
      check(clEnqueueReadBuffer(context_.queue(), buffer_of(source), CL_TRUE, source.offset, target.size(),
                                target.data(), 0, nullptr, nullptr));
    });
  }

  void copy(Address target, Address source, size_t bytes) override {
    if (bytes == 0) return;
    with_driver("copy on the device", [&] {
      check(clEnqueueCopyBuffer(context_.queue(), buffer_of(source), buffer_of(target), source.offset, target.offset,
                                bytes, 0, nullptr, nullptr));
    });
  }

  void synchronize() override {
    with_driver("finish its work", [&] { check(clFinish(context_.queue())); });
  }

  std::unique_ptr<Plan> plan(Graph graph) override {
    gpu::rewrite(graph, options_.fusion);
    const auto prepare = [this](const Graph& rewritten, const Node& node) {
      const bool is_vendors =
          options_.kernels == "vendor" && node.as<op::MatMul>() != nullptr && !has_long_sums(rewritten, node);
      return is_vendors ? prepare_vendor_product(context_, *this, rewritten, node)
                        : gpu::prepare(*this, rewritten, node);
    };
    return std::make_unique<SerialPlan>(*this, std::move(graph), prepare, kAlignment);
  }

  gpu::Dialect dialect() const override { return gpu::Dialect::OpenCl; }
  gpu::Tiles tiles() const override { return tiles_; }
  std::shared_ptr<gpu::Launcher> compile(const gpu::Source& source) override { return context_.compile(source); }

 private:
  DeviceOptions options_;
  Context& context_;
  gpu::Tiles tiles_;
};

std::unique_ptr<Backend> open(const DeviceOptions& options) { return std::make_unique<OpenClBackend>(options); }

std::vector<FoundDevice> find() {
  std::vector<FoundDevice> found;
  DeviceOptions options{.backend = "opencl"};
  for (const auto& devices : list_devices()) {
    for (size_t index = 0; index < devices.size(); ++index) {
      options.index = static_cast<int64_t>(index);
      found.push_back({options, describe(devices[index], options), {}});
    }
    ++options.platform;
  }
  if (found.empty()) fail("no OpenCL driver found a device");
  return found;
}

}  // namespace
}  // namespace tarn::opencl

extern "C" const void* tarn_opencl_entry() {
  static const tarn::BackendEntry entry{tarn::opencl::open, tarn::opencl::find};
  return &entry;
}
