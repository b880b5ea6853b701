#pragma once

#include <cstddef>

namespace tarn {

/// The machine's memory in bytes, or the limit of the container or the process if that is lower.
size_t host_memory_limit();

}  // namespace tarn
