#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>

#include "tensor/device_memory.hpp"

/// The kernels that the OpenCL and CUDA backends share. This header is what a backend implements.
namespace tarn::gpu {

enum class Dialect : uint8_t { OpenCl, Cuda };

/// Which variant of a kernel to use: vectors in registers and no barriers, or many threads and local memory.
enum class Tiles : uint8_t { Cpu, Gpu };

/// The groups (CUDA's blocks) of a launch along x, y and z. None is zero, and y and z are at most 65535.
using Grid = std::array<size_t, 3>;

/// An Address is only aligned for its elements. In CUDA it is one parameter, `pointer()`; in OpenCL it is two, the
/// `cl_mem` and the byte offset as a `ulong`. Its base is null only for an empty tensor, which no kernel touches.
using Argument = std::variant<Address, int32_t, float>;

/// A whole program with one kernel. It needs no header and no build option, and must not be built with fast math.
struct Source {
  /// The kernel's name, which is not mangled.
  std::string name;
  std::string text;
  /// The threads in each group, all along x. At most 256.
  size_t threads = 1;
};

/// A compiled kernel.
class Launcher {
 public:
  /// No launch has more arguments than this.
  static constexpr size_t kMaxArguments = 128;

  virtual ~Launcher() = default;
  /// Queues the kernel. It allocates nothing and waits for nothing.
  virtual void launch(const Grid& grid, std::span<const Argument> arguments) = 0;
};

class Compiler {
 public:
  virtual ~Compiler() = default;

  virtual Dialect dialect() const = 0;
  virtual Tiles tiles() const = 0;
  /// Many nodes ask for the same text, so keep what was compiled. Throws an Error with the compiler's log.
  virtual std::shared_ptr<Launcher> compile(const Source& source) = 0;
};

}  // namespace tarn::gpu
