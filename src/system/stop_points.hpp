#pragma once

#include <functional>

#include "tensor/scoped_value.hpp"

namespace tarn {

/// While it lives, its thread calls `look` at each stop point, which may throw to end the work.
struct StopScope : ScopedValue<std::function<void()>> {
  explicit StopScope(std::function<void()> look);
};

/// For work that can take minutes and has no options to carry a hook, such as reading a data set.
void stop_point();

}  // namespace tarn
