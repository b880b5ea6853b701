#pragma once

#include <cstddef>

namespace tarn {

/// The machine's memory in bytes, or the limit of the container or the process if that is lower.
size_t host_memory_limit();

/// A block, or null. A large one is on huge pages where the system grants them.
void* allocate_block(size_t bytes, size_t alignment);
size_t size_of_block(void* block);
void free_block(void* block);

}  // namespace tarn
