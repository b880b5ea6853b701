#pragma once

#include <optional>

#include "devices/cuda/stream.hpp"
#include "devices/gpu/program_cache.hpp"
#include "devices/gpu/source.hpp"
#include "tarn/window.hpp"

namespace tarn::cuda {

/// The machine code of a kernel for a compute capability such as 90. It needs no GPU.
std::string compile_to_cubin(const gpu::Source& source, int capability);

/// One of this folder's kernels: kernels/NAME.cu, which defines the kernel `name`.
struct OwnKernel {
  static constexpr int64_t kThreads = 256;

  std::string name;
  gpu::Constants constants{};
  /// Becomes the types Z, Y and X.
  std::optional<Window> window{};
  int64_t threads = kThreads;
  /// The size of the kernel's `extern __shared__` array.
  size_t shared_bytes = 0;
};

/// Compiles kernels with NVRTC, through a cache on disk, and launches them on a stream.
class Compiler : public gpu::Compiler {
 public:
  explicit Compiler(Stream& stream);

  gpu::Dialect dialect() const override { return gpu::Dialect::Cuda; }
  gpu::Tiles tiles() const override { return gpu::Tiles::Gpu; }
  std::shared_ptr<gpu::Launcher> compile(const gpu::Source& source) override { return load(source, 0); }
  std::shared_ptr<gpu::Launcher> compile(const OwnKernel& kernel);

  Stream& stream() const { return stream_; }

 private:
  std::shared_ptr<gpu::Launcher> load(const gpu::Source& source, size_t shared_bytes);

  Stream& stream_;
  int capability_;
  gpu::ProgramCache disk_;
  gpu::BuiltKernels loaded_;
};

/// Launches a kernel with one thread for each of `count` elements; `count` becomes its last argument.
void launch_over(gpu::Launcher& launcher, int64_t count, std::initializer_list<gpu::Argument> arguments);

}  // namespace tarn::cuda
