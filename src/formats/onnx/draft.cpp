#include "formats/onnx/draft.hpp"

#include <algorithm>
#include <set>

#include "tarn/network.hpp"
#include "tarn/registry.hpp"
#include "tensor/fail.hpp"

namespace tarn::onnx {
namespace {

bool is_readable(const std::string& name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
  return !name.empty() && name.size() <= 200 && name.find_first_not_of(kLetters) == std::string::npos;
}

/// The slots that `output` depends on, in order, from the input to itself.
std::vector<size_t> live_slots(const Draft& draft, size_t output) {
  std::vector<bool> live(output + 1);
  live[output] = true;
  std::vector<size_t> slots;
  for (size_t slot = output + 1; slot-- > 0;) {
    if (!live[slot]) continue;
    slots.push_back(slot);
    for (const size_t input : draft[slot].inputs) live[input] = true;
    if (const auto& pool = draft[slot].pool) live[*pool] = true;
  }
  std::ranges::reverse(slots);
  return slots;
}

/// Gives each layer a name of its own. One that has no weights, and that nothing refers to, keeps its position.
void name_layers(Draft& draft, const std::vector<size_t>& slots) {
  std::set<std::string> taken{"input"};
  std::set<size_t> referred_to;
  for (size_t i = 1; i < slots.size(); ++i) {
    DraftLayer& layer = draft[slots[i]];
    if (!is_readable(layer.name) || !taken.insert(layer.name).second) layer.name.clear();
    if (layer.inputs != std::vector{slots[i - 1]}) referred_to.insert(layer.inputs.begin(), layer.inputs.end());
    if (layer.pool) referred_to.insert(*layer.pool);
  }
  std::map<std::string, int> counts;
  for (size_t i = 1; i < slots.size(); ++i) {
    DraftLayer& layer = draft[slots[i]];
    if (!layer.name.empty()) continue;
    const auto numbered = [&] { return fmt::format("{}{}", layer.type, ++counts[layer.type]); };
    layer.name = layer.weights.empty() && !referred_to.contains(slots[i]) ? std::to_string(i - 1) : numbered();
    while (!taken.insert(layer.name).second) layer.name = numbered();
  }
  draft.front().name = "input";
}

}  // namespace

Setting::Table chosen_options(const std::string& type, const Setting::Table& options) {
  Setting table(options);
  table.set("type", Setting(type));
  const Setting all = make_layer(table, type)->settings();
  Setting::Table chosen;
  const std::vector<LayerType> types = layer_types();
  std::ranges::find(types, type, &LayerType::name)->show_options([&](const Schema& defaults) {
    for (const Option& option : defaults.options()) {
      const Setting& value = all[option.name()];
      if (value && (option.is_required() || value.str() != option.value().str()))
        chosen.push_back({option.name(), value});
    }
  });
  return chosen;
}

FinishedDraft finish(Draft draft, size_t output) {
  const std::vector<size_t> slots = live_slots(draft, output);
  if (slots.size() > Network::kMaxLayers + 1) fail("a network is limited to {} layers", Network::kMaxLayers);
  name_layers(draft, slots);
  FinishedDraft result{fmt::format("[model]\ninput = {}\nlayers = [\n", draft.front().shape.str()), {}};
  for (size_t i = 1; i < slots.size(); ++i) {
    DraftLayer& layer = draft[slots[i]];
    Setting table;
    if (layer.name != std::to_string(i - 1)) table.set("name", Setting(layer.name));
    table.set("type", Setting(layer.type));
    table.merge(Setting(layer.options));
    if (layer.pool) table.set("pool", Setting(draft[*layer.pool].name));
    Setting::List inputs;
    for (const size_t input : layer.inputs) inputs.emplace_back(draft[input].name);
    if (layer.inputs != std::vector{slots[i - 1]}) table.set("inputs", Setting(std::move(inputs)));
    result.toml += fmt::format("  {},\n", table.str());
    for (auto& [key, array] : layer.weights) result.weights.arrays[layer.name + "." + key] = std::move(array);
  }
  result.toml += "]\n";
  return result;
}

}  // namespace tarn::onnx
