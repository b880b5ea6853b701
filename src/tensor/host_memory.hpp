#pragma once

#include <cstddef>

namespace tarn {

/// The machine's memory in bytes, or the container's limit if that is lower.
size_t host_memory_limit();

}  // namespace tarn
