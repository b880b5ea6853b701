#pragma once

#include <map>
#include <mutex>
#include <string>
#include <viennacl/ocl/backend.hpp>

#include "devices/gpu/compiler.hpp"
#include "tarn/error.hpp"

namespace tarn::opencl {

/// ViennaCL keeps unlocked static tables, and its kernels carry their arguments, so one thread at a time uses it.
std::mutex& driver_mutex();

/// Throws the Error for an exception of ViennaCL's.
[[noreturn]] void translate(std::string_view action, const std::exception& exception);

/// Runs `calls` under the lock. `action` completes "OpenCL failed to ...".
template <class Calls>
auto with_driver(std::string_view action, const Calls& calls) {
  const std::lock_guard lock(driver_mutex());
  try {
    return calls();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& exception) {
    translate(action, exception);
  }
}

/// Turns a status into one of ViennaCL's exceptions, for `with_driver` to catch.
inline void check(cl_int status) { VIENNACL_ERR_CHECK(status) }

inline cl_mem buffer_of(Address address) { return static_cast<cl_mem>(address.base); }

/// A device with its queue and the kernels built for it.
class Context {
 public:
  /// Contexts last as long as the process, because ViennaCL's tables point into them.
  static Context& of(const viennacl::ocl::device& device);

  viennacl::ocl::context& viennacl() { return context_; }
  const viennacl::ocl::device& device() const { return context_.current_device(); }
  cl_command_queue queue() { return context_.get_queue().handle().get(); }

  /// Finds a kernel in memory or in the cache on disk, or else builds it.
  std::shared_ptr<gpu::Launcher> compile(const gpu::Source& source);

 private:
  using Program = viennacl::ocl::handle<cl_program>;

  explicit Context(const viennacl::ocl::device& device);

  Program program_of(const gpu::Source& source);

  viennacl::ocl::context context_;
  std::string options_;
  std::map<std::string, std::shared_ptr<gpu::Launcher>> kernels_;
};

}  // namespace tarn::opencl
