#pragma once

#include "devices/cpu/task.hpp"

namespace tarn::cpu {

/// Throws in a build without it.
void require_onednn();

/// The Candidate for oneDNN: convolution, max and average pooling, batch norm and matrix products, all in float32.
bool add_onednn(const Node& node, TaskList& list);

}  // namespace tarn::cpu
