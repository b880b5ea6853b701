#pragma once

#include "tarn/layer.hpp"

namespace tarn {

/// False for a program's own layer, also if it has taken the name of a built-in one.
bool is_built_in(const Layer& layer);

}  // namespace tarn
