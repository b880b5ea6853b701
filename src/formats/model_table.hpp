#pragma once

#include <array>
#include <map>

#include "tarn/network.hpp"

namespace tarn {

/// Batch sizes that no other size is likely to be mistaken for.
constexpr std::array<int64_t, 2> kTracedBatches{11, 13};

/// A `[model]` table, and the tensors that its layers hold beside the model's own weights.
struct ModelTable {
  Setting table;
  std::map<std::string, Array> constants{};
};

/// What rebuilds a built model from the layers that `stays_whole` accepts. A network of such layers is described as it
/// is, and any other model as it runs in inference. Throws if that cannot be said.
ModelTable describe_model(Layer& model, const std::function<bool(const Layer&)>& stays_whole);

/// Whether the model is a network of such layers.
bool is_plain_network(const Layer& model, const std::function<bool(const Layer&)>& stays_whole);

/// The network of a table, not yet built.
std::unique_ptr<Network> network_of(const ModelTable& described);

}  // namespace tarn
