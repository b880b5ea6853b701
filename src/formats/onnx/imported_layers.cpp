// The imported layers as a `[model]` table and its weights.

#include <algorithm>
#include <set>

#include "formats/onnx/builder.hpp"
#include "tarn/network.hpp"
#include "tarn/registry.hpp"
#include "tensor/fail.hpp"

namespace tarn::onnx {
namespace {

bool is_readable(const std::string& name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
  return !name.empty() && name.size() <= 200 && name.find_first_not_of(kLetters) == std::string::npos;
}

/// The layers that the outputs depend on, in order.
std::vector<size_t> live_slots(const ImportedLayers& layers, const std::vector<size_t>& outputs) {
  std::vector<bool> live(layers.size());
  for (const size_t output : outputs) live[output] = true;
  std::vector<size_t> slots;
  for (size_t slot = layers.size(); !layers[--slot].is("input");) {
    if (!live[slot]) continue;
    slots.push_back(slot);
    for (const size_t input : layers[slot].inputs) live[input] = true;
    if (const auto& pool = layers[slot].pool) live[*pool] = true;
  }
  std::ranges::reverse(slots);
  return slots;
}

bool reads_only_previous(const ImportedLayers& layers, const std::vector<size_t>& slots, size_t position) {
  return layers[slots[position]].inputs == std::vector<size_t>{position > 0 ? slots[position - 1] : 0};
}

/// Gives each layer a name of its own. One that has no weights, and that nothing refers to, keeps its position.
void name_layers(ImportedLayers& layers, const std::vector<size_t>& slots, std::set<size_t> referred_to) {
  std::set<std::string> taken;
  std::map<std::string, int> counts;
  const auto claims_name = [&](const ImportedLayer& layer) {
    return is_readable(layer.name) && taken.insert(layer.name).second;
  };
  const auto number = [&](ImportedLayer& layer) {
    while (!claims_name(layer)) layer.name = fmt::format("{}{}", layer.type, ++counts[layer.type]);
  };
  layers.front().name = "input";
  for (size_t slot = 0; layers[slot].is("input"); ++slot) number(layers[slot]);
  for (size_t i = 0; i < slots.size(); ++i) {
    ImportedLayer& layer = layers[slots[i]];
    if (!claims_name(layer)) layer.name.clear();
    if (!reads_only_previous(layers, slots, i)) referred_to.insert(layer.inputs.begin(), layer.inputs.end());
    if (layer.pool) referred_to.insert(*layer.pool);
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    ImportedLayer& layer = layers[slots[i]];
    if (!layer.name.empty()) continue;
    if (layer.weights.empty() && !referred_to.contains(slots[i])) layer.name = std::to_string(i);
    number(layer);
  }
}

Setting names_of(const ImportedLayers& layers, const std::vector<size_t>& slots) {
  Setting::List names;
  for (const size_t slot : slots) names.emplace_back(layers[slot].name);
  return Setting(std::move(names));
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

ModelDefinition finish(ImportedLayers layers, const std::vector<size_t>& outputs) {
  const std::vector<size_t> slots = live_slots(layers, outputs);
  if (slots.size() > Network::kMaxLayers) fail("a network is limited to {} layers", Network::kMaxLayers);
  const bool has_several = outputs.size() > 1;
  name_layers(layers, slots, has_several ? std::set(outputs.begin(), outputs.end()) : std::set<size_t>());
  ModelDefinition result{fmt::format("[model]\ninput = {}\n", layers.front().shape.str()), {}};
  Setting::List inputs;
  for (size_t slot = 1; layers[slot].is("input"); ++slot) {
    inputs.emplace_back(
        Setting::Table{{"name", Setting(layers[slot].name)}, {"shape", encode(sizes_of(layers[slot].shape))}});
  }
  if (!inputs.empty()) result.toml += fmt::format("more_inputs = {}\n", Setting(std::move(inputs)).str());
  if (has_several) result.toml += fmt::format("outputs = {}\n", names_of(layers, outputs).str());
  result.toml += "layers = [\n";
  for (size_t i = 0; i < slots.size(); ++i) {
    ImportedLayer& layer = layers[slots[i]];
    Setting table;
    if (layer.name != std::to_string(i)) table.set("name", Setting(layer.name));
    table.set("type", Setting(layer.type));
    table.merge(Setting(layer.options));
    if (layer.pool) table.set("pool", Setting(layers[*layer.pool].name));
    if (!reads_only_previous(layers, slots, i)) table.set("inputs", names_of(layers, layer.inputs));
    result.toml += fmt::format("  {},\n", table.str());
    for (auto& [key, array] : layer.weights) result.weights.arrays[layer.name + "." + key] = std::move(array);
  }
  result.toml += "]\n";
  return result;
}

}  // namespace tarn::onnx
