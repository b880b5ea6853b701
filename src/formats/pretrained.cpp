#include "tarn/pretrained.hpp"

#include <algorithm>
#include <set>

#include "config/text.hpp"
#include "formats/hub.hpp"
#include "formats/safetensors_index.hpp"
#include "layers/weight_limit.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Any backbone takes this, and its weights do not depend on the size.
const Shape kSmallImage{1, 3, 32, 32};

std::string name_in(const Setting& layer) {
  const auto* name = layer["name"].get_if<std::string>();
  return name != nullptr ? *name : "";
}

Setting layer_table(const std::string& name, const std::string& type) {
  return Setting(Setting::Table{{"name", encode(name)}, {"type", encode(type)}});
}

Setting without_key(const Setting& table, const char* key) {
  Setting::Table entries = *table.get_if<Setting::Table>();
  std::erase_if(entries, [&](const Setting::Entry& entry) { return equal_ignoring_case(entry.key, key); });
  return Setting(std::move(entries), table.place());
}

/// timm's config.json leaves out most of what a network was created with, so only its tensors show other layers.
/// Returns the names of the built backbone's.
std::vector<std::string> expect_tensors(const std::filesystem::path& weights, Backbone& backbone,
                                        std::set<std::string> heads) {
  heads.insert(backbone.classifier());
  std::map<std::string, Shape> held;
  for (const TensorEntry& entry : index_safetensors(weights).entries) held[entry.name] = entry.shape;
  std::vector<std::string> names;
  for (const auto& [name, parameter] : backbone.parameters()) {
    const auto entry = held.extract(names.emplace_back(name));
    if (entry && entry.mapped() != parameter->value.shape()) {
      fail("{}: \"{}\" has the shape {}, but its config.json calls for {}", path_text(weights), name,
           entry.mapped().str(), parameter->value.shape().str());
    }
  }
  for (const auto& entry : held) {
    if (std::ranges::any_of(heads, [&](const std::string& head) { return entry.first.starts_with(head + "."); }))
      continue;
    fail(
        "{}: holds \"{:.80}\", for which the network of its config.json has no layer, so model.pretrained would "
        "compute something else. Export the model as ONNX, and use tarn import.",
        path_text(weights), entry.first);
  }
  return names;
}

/// Throws unless the model gets each tensor that it has of the `backbone`.
WeightsReport load_with_backbone(Layer& model, const std::filesystem::path& weights,
                                 const std::vector<std::string>& backbone) {
  WeightsReport report = load_matching_weights(model, weights);
  for (const std::string& name : report.missing) {
    if (std::ranges::count(backbone, name) > 0 && !name.ends_with("num_batches_tracked"))
      fail("{}: lacks \"{}\", which its config.json calls for", path_text(weights), name);
  }
  for (const auto& [name, in_file, in_model] : report.other_shape) {
    if (std::ranges::count(backbone, name) > 0)
      fail("{}: \"{}\" has the shape {}, but the model needs {}. Does model.input have 3 channels?", path_text(weights),
           name, in_file.str(), in_model.str());
  }
  return report;
}

/// The backbone's layers up to the last that the head reads, the identity "backbone", and the head.
Setting::List joined_layers(Setting::List layers, Setting::List head) {
  if (!head.empty() && !head.front()["inputs"] && head.front().get_if<Setting::Table>() != nullptr)
    head.front().set("inputs", encode(std::vector<std::string>{"stage4"}));
  std::set<std::string> own;
  std::set<std::string> read;
  for (size_t position = 0; Setting & layer : head) {
    // Their weights then have the same names on any backbone.
    if (layer.get_if<Setting::Table>() != nullptr && !layer["name"])
      layer.set("name", encode(std::to_string(position)));
    ++position;
    for (const Setting& input : items_of(layer["inputs"])) {
      if (const auto* name = input.get_if<std::string>(); name != nullptr && !own.contains(*name)) read.insert(*name);
    }
    own.insert(name_in(layer));
  }
  const auto last =
      std::find_if(layers.rbegin(), layers.rend(), [&](const Setting& layer) { return read.contains(name_in(layer)); });
  if (last != layers.rend()) layers.erase(last.base(), layers.end());
  layers.push_back(layer_table("backbone", Identity::kType));
  // The head may use the name of a layer that only marks a place.
  std::erase_if(layers, [&](const Setting& layer) {
    return own.contains(name_in(layer)) && *layer["type"].get_if<std::string>() == Identity::kType;
  });
  layers.insert(layers.end(), head.begin(), head.end());
  return layers;
}

/// A linear layer under timm's name, or without `classes` just the features.
Setting::List timm_head(const Backbone& backbone, const Setting& classes) {
  Setting layer = classes ? layer_table(backbone.classifier(), Linear::kType) : layer_table("output", Identity::kType);
  if (classes) layer.set("out_features", classes);
  layer.set("inputs", encode(std::vector<std::string>{"backbone"}));
  return {layer};
}

}  // namespace

PretrainedBackbone load_backbone(const std::string& name, const Device& device) {
  const HubModel hub(encode(name));
  hub.backbone->build(kSmallImage, device);
  load_with_backbone(*hub.backbone, hub.weights, expect_tensors(hub.weights, *hub.backbone, {}));
  return {hub.backbone, hub.normalization};
}

Pretrained::Pretrained(Setting given) : config(std::move(given)) {
  const Setting name = config["model"]["pretrained"];
  if (!name) return;
  const HubModel hub(name);
  weights = hub.weights;
  Setting merged = hub.defaults;
  if (config["data"]["resize"]) merged.set("data", without_key(merged["data"], "crop_fraction"));
  merged.merge(config);

  size_t bytes = 0;
  Backbone& backbone = *hub.backbone;
  backbone.build(kSmallImage, counting_device(bytes));
  const Setting& changes = config["model"]["layers"];
  const bool has_own_head = changes.get_if<Setting::List>() != nullptr;
  const Setting::List head = has_own_head ? items_of(changes) : timm_head(backbone, encode(std::string("classes")));
  std::set<std::string> heads;
  for (const Setting& layer : head) heads.insert(name_in(layer));
  backbone_ = expect_tensors(weights, backbone, heads);
  Setting layers(joined_layers(items_of(backbone.settings()["layers"]), head), name.place());
  if (changes && !has_own_head) layers.merge(changes);
  if (!has_own_head) classifier_ = backbone.classifier();

  // Grey images become colour.
  Setting::List input = items_of(merged["model"]["input"]);
  if (!input.empty() && input.front().get_if<std::string>() != nullptr) input.front() = encode(int64_t{3});
  Setting model = without_key(merged["model"], "pretrained");
  model.set("input", Setting(std::move(input), merged["model"]["input"].place()));
  model.set("layers", std::move(layers));
  merged.set("model", std::move(model));
  config = std::move(merged);
}

std::string Pretrained::load_into(Layer& network) const {
  if (weights.empty()) return {};
  const WeightsReport report = load_with_backbone(network, weights, backbone_);
  // With fewer samples than features, training would leave part of a random start in the weights, as noise.
  for (const auto& [name, parameter] :
       classifier_.empty() ? std::vector<NamedParameter>() : network.parameters(classifier_)) {
    if (std::ranges::count(report.loaded, name) == 0)
      parameter->value.write(Array(parameter->value.shape(), DType::Float32));
  }
  const size_t fresh = report.other_shape.size() + report.missing.size() + report.held_back.size();
  return fmt::format("{} tensors are pretrained, and {} of the head start afresh", report.loaded.size(), fresh);
}

LoadedModel load_hub_model(const std::filesystem::path& path, const Device& device, const Setting& config) {
  const Setting name = encode(path_text(path));
  const HubModel hub(name);
  const Setting classes = hub.classes > 0 ? encode(hub.classes) : Setting();
  Setting model(Setting::Table{{"pretrained", name}, {"layers", Setting(timm_head(*hub.backbone, classes))}});
  if (config["model"]["input"]) model.set("input", config["model"]["input"]);
  Setting recipe(Setting::Table{{"model", model}});
  if (!classes) recipe.set("task", encode(std::string(kRawTask)));
  const Pretrained pretrained(recipe);
  auto network = std::make_unique<Network>(pretrained.config);
  network->build(network->sample_shape().batched(1), device);
  load_weights(*network, hub.weights);
  return {std::move(network), {hub.normalization, hub.class_names, pretrained.config}};
}

}  // namespace tarn
