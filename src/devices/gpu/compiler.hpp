#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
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
  /// All that OpenCL guarantees for a kernel's arguments, where an Address takes 16 bytes.
  static constexpr size_t kMaxArgumentBytes = 1024;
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
  /// Several threads call it at once. Throws an Error with the compiler's log.
  virtual std::shared_ptr<Launcher> compile(const Source& source) = 0;
};

/// The kernels that a compiler has built, since many nodes ask for the same text.
class BuiltKernels {
 public:
  /// Calls `build` unless the source is known. Only threads that ask for the same source wait for it.
  template <class Build>
  std::shared_ptr<Launcher> find_or_build(const Source& source, const Build& build) {
    std::unique_lock lock(mutex_);
    Entry& entry = entries_[source.text];
    lock = std::unique_lock(entry.mutex, std::defer_lock);
    lock.lock();
    if (!entry.launcher) entry.launcher = build();
    return entry.launcher;
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::shared_ptr<Launcher> launcher;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace tarn::gpu
