#include "devices/cuda/compiler.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <map>

#include "config/files.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cuda {
namespace {

/// Leaves out the language features that no kernel uses, which saves compile time.
constexpr const char* kMinimal = "--minimal";

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtcGetErrorString(status));
}

void destroy_program(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

std::string read_from(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                      nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  check_nvrtc(get_size(program, &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()));
  return bytes;
}

std::string compiler_identity(const cudaDeviceProp& gpu) {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtcVersion(&major, &minor));
  return fmt::format("{} {}.{}, NVRTC {}.{} {}", gpu.name, gpu.major, gpu.minor, major, minor, kMinimal);
}

std::string_view own_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> files{
#include "kernel_files.inc"
  };
  return files.at(name);
}

class LoadedKernel : public gpu::Launcher {
 public:
  LoadedKernel(Stream& stream, const gpu::Source& source, std::string cubin, size_t shared_bytes)
      : stream_(stream),
        launching_("launching the kernel " + source.name),
        threads_(static_cast<unsigned>(source.threads)),
        shared_bytes_(shared_bytes),
        cubin_(std::move(cubin)) {
    const std::string loading = "loading the kernel " + source.name;
    check(cudaLibraryLoadData(Out(library_), cubin_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), loading);
    check(cudaLibraryGetKernel(&kernel_, library_.get(), source.name.c_str()), loading);
    check(cudaKernelSetAttributeForDevice(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          static_cast<int>(shared_bytes), stream.gpu()),
          loading);
  }

  void launch(const gpu::Grid& grid, std::span<const gpu::Argument> arguments) override {
    std::array<std::variant<void*, int32_t, float>, kMaxArguments> values;
    std::array<void*, kMaxArguments> pointers;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto keep = [&]<class T>(const T& argument) -> void* {
        if constexpr (std::is_same_v<T, Address>) {
          return &values[i].emplace<void*>(argument.pointer());
        } else {
          return &values[i].emplace<T>(argument);
        }
      };
      pointers[i] = std::visit(keep, arguments[i]);
    }
    const dim3 blocks(static_cast<unsigned>(grid[0]), static_cast<unsigned>(grid[1]), static_cast<unsigned>(grid[2]));
    check(cudaLaunchKernel(kernel_, blocks, threads_, pointers.data(), shared_bytes_, stream_.get()), launching_);
  }

 private:
  Stream& stream_;
  std::string launching_;
  unsigned threads_;
  size_t shared_bytes_;
  /// CUDA loads a library lazily, and may read this until the first launch.
  std::string cubin_;
  Owned<cudaLibrary_t, cudaLibraryUnload> library_;
  cudaKernel_t kernel_ = nullptr;
};

}  // namespace

std::string compile_to_cubin(const gpu::Source& source, int capability) {
  Owned<nvrtcProgram, destroy_program> program;
  check_nvrtc(nvrtcCreateProgram(Out(program), source.text.c_str(), source.name.c_str(), 0, nullptr, nullptr));
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  const std::array options{architecture.c_str(), kMinimal};
  if (const nvrtcResult status = nvrtcCompileProgram(program.get(), options.size(), options.data())) {
    fail("the kernel {} does not compile for sm_{} ({}):\n{}", source.name, capability, nvrtcGetErrorString(status),
         read_from(program.get(), nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return read_from(program.get(), nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

Compiler::Compiler(Stream& stream)
    : stream_(stream),
      capability_(stream.properties().major * 10 + stream.properties().minor),
      disk_(user_cache_folder("cuda"), compiler_identity(stream.properties())) {}

std::shared_ptr<gpu::Launcher> Compiler::compile(const OwnKernel& kernel) {
  std::string body(own_file("common"));
  for (size_t i = 0; kernel.window && i < kernel.window->axes.size(); ++i) {
    const WindowAxis& axis = kernel.window->axes[i];
    body += fmt::format("using {} = Axis<{}, {}, {}, {}, {}, {}>;\n", "ZYX"[i], axis.input, axis.output, axis.kernel,
                        axis.stride, axis.dilation, axis.before);
  }
  body += own_file(kernel.name);
  return load(gpu::make_source(dialect(), kernel.name, to_size(kernel.threads), kernel.constants, body),
              kernel.shared_bytes);
}

std::shared_ptr<gpu::Launcher> Compiler::load(const gpu::Source& source, size_t shared_bytes) {
  return loaded_.find_or_build(source, [&] {
    std::optional<std::string> cubin = disk_.load(source.text);
    if (!cubin) {
      cubin = compile_to_cubin(source, capability_);
      disk_.store(source.text, *cubin);
    }
    return std::make_shared<LoadedKernel>(stream_, source, std::move(*cubin), shared_bytes);
  });
}

void launch_over(gpu::Launcher& launcher, int64_t count, std::initializer_list<gpu::Argument> arguments) {
  std::array<gpu::Argument, gpu::Launcher::kMaxArguments> all;
  *std::ranges::copy(arguments, all.begin()).out = static_cast<int32_t>(count);
  launcher.launch({to_size(ceil_div(count, OwnKernel::kThreads)), 1, 1}, {all.data(), arguments.size() + 1});
}

}  // namespace tarn::cuda
