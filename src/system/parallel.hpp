#pragma once

#include <functional>

#include "system/process.hpp"

namespace tarn {

/// Calls `work` with each index below `count`, on all cores, for slow jobs such as compiling. A call from within `work`
/// stays on its thread. If some throw, no later index starts, and the exception of the lowest is rethrown.
void for_each_in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace tarn
