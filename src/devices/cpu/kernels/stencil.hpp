#pragma once

#include "devices/cpu/simd/pooling.hpp"
#include "devices/cpu/task.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {

/// Forward, the input positions of each output. Backward, the outputs that each input position is part of, in order.
simd::Stencil make_stencil(const op::Pooling& pooling, int64_t channels, Direction direction);

}  // namespace tarn::cpu
