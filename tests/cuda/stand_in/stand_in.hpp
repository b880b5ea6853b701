#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <functional>
#include <mutex>

/// A test-only imitation of the CUDA, cuDNN and cuBLAS calls that the backend makes, loaded with LD_PRELOAD. It
/// computes on the host from their documented meaning and refuses what they refuse. A run on it is not a run on a GPU.
namespace stand_in {

/// Guards what all threads share.
inline std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

/// Whether the bytes lie within one allocation of device memory.
bool on_device(const void* pointer, size_t bytes);

/// Adds work to a stream, or to its capture. As on a GPU, it is not done before something waits for it.
/// False for the default stream, which the backend must never use.
bool enqueue(void* stream, std::function<void()> work);

/// The function that one of ours hides.
template <class Function>
Function* real(const char* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(library, RTLD_LAZY), name));
}

}  // namespace stand_in
