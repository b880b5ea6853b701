#pragma once

// Between the stand-in and a kernel that was compiled for the host. It includes nothing, to keep that compilation
// short.

struct Index3 {
  unsigned x, y, z;
};

/// What a kernel's shared object exports, under the name `host_kernel`.
struct HostKernel {
  const char* name;
  /// Copies the arguments into eight bytes each.
  void (*pack)(void** arguments, long* packed);
  void (*run)(const long* packed);
  void (**barrier)();
  Index3* thread;
  Index3* block;
  float* dynamic_shared;
};

constexpr unsigned kMostArguments = 128;
constexpr unsigned kMostSharedBytes = 227 << 10;
