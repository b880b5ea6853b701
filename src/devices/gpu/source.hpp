#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "devices/gpu/compiler.hpp"

namespace tarn::gpu {

/// A number that is fixed when a program is built.
struct Constant {
  std::string name;
  int64_t value;
};

using Constants = std::vector<Constant>;

/// The embedded file kernels/NAME.cl.
std::string_view kernel_file(std::string_view name);

/// Puts the dialect's definitions, `THREADS` and the constants in front of `body`, which defines the kernel `name`.
/// `KERNEL_name` is defined too, so that one file can hold several kernels.
Source make_source(Dialect dialect, std::string name, size_t threads, const Constants& constants,
                   std::string_view body);

}  // namespace tarn::gpu
