#pragma once

#include <fmt/format.h>

#include <functional>

#include "tarn/backbones.hpp"
#include "tarn/pooling_layers.hpp"

namespace tarn {

struct Architecture {
  std::string name;
  std::string classifier;
  /// Adds the layers up to "features".
  std::function<void(Network&)> add_layers;
};
using Architectures = std::vector<Architecture>;

Architectures resnets();
Architectures mobilenets();
Architectures convnexts();
Architectures vision_transformers();

/// Names the last layer's output, counting from 1.
inline void end_stage(Network& net, size_t stage) { net.add<Identity>({}, {fmt::format("stage{}", stage)}); }

inline void add_global_pool(Network& net) { net.add<AvgPool>({.output_size = 1}, {"global_pool"}); }

}  // namespace tarn
