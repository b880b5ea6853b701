// timm's ResNets, from the two files that the Hugging Face hub keeps for each.
#include "tarn/pretrained.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "config/files.hpp"
#include "config/text.hpp"
#include "formats/safetensors_index.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

struct ResNet {
  std::array<int, 4> blocks;
  bool has_bottlenecks;
};

/// With a leading ~, $NAME and ${NAME} replaced, as the hub's client does. A variable that is not set stays as text.
std::string with_variables(std::string text) {
  if (text == "~" || text.starts_with("~/")) text.replace(0, 1, "${HOME}");
  const auto is_in_name = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
  };
  for (size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const size_t braces = text[at + 1] == '{' ? 1 : 0;
    size_t end = at + 1 + braces;
    while (is_in_name(text[end])) ++end;
    const char* value = std::getenv(text.substr(at + 1 + braces, end - at - 1 - braces).c_str());
    const bool is_known = value != nullptr && (braces == 0 || text[end] == '}');
    if (is_known) text.replace(at, end + braces - at, value);
    at += is_known ? std::strlen(value) : 1;
  }
  return text;
}

fs::path hub_cache() {
  for (const auto& [variable, below] : {std::pair("HF_HUB_CACHE", ""),
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {"HOME", ".cache/huggingface/hub"}}) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != 0)
      return fs::path(with_variables(value)) / below;
  }
  return {};
}

fs::path find_model_folder(const Setting& given) {
  std::string name;
  Schema schema;
  schema.add("pretrained", name, "").required();
  schema.read(Setting(Setting::Table{{"pretrained", given}}), "[model]");
  std::error_code absent;
  if (fs::path local = fs::path(given.folder()) / name; fs::is_directory(local, absent)) return local;
  const size_t slash = name.find('/');
  if (std::ranges::count(name, '/') != 1 || slash == 0 || name.starts_with('.'))
    given.fail(
        fmt::format(R"(model.pretrained: "{}" is no folder, and no name such as "timm/resnet18.a1_in1k")", name));
  const fs::path repository = hub_cache() / ("models--" + std::string(name).replace(slash, 1, "--"));
  std::string revision;
  std::ifstream(repository / "refs/main") >> revision;
  fs::path folder = repository / "snapshots" / revision;
  if (fs::exists(folder / "config.json", absent) && fs::exists(folder / "model.safetensors", absent)) return folder;
  given.fail(
      fmt::format("model.pretrained: {0} is not in {1}. Fetch it with:\n  hf download {0} config.json "
                  "model.safetensors\nThat program comes with `pip install huggingface_hub`.",
                  name, hub_cache().string()));
}

/// With timm's names for the weights. The stages end in the layers "act1" and "layer1" to "layer4".
Setting::List resnet_layers(const ResNet& net) {
  std::string text;
  const auto add_conv = [&](const std::string& conv, const std::string& norm, const std::string& input, int channels,
                            int kernel, int stride) {
    text += fmt::format(
        "{{name = '{}', type = 'conv', inputs = ['{}'], out_channels = {}, kernel_size = {}, stride = {}, padding = "
        "{}, bias = false}}, {{name = '{}', type = 'batch_norm'}},",
        conv, input, channels, kernel, stride, kernel / 2, norm);
    return norm;
  };
  const auto add_relu = [&](const std::string& name) {
    text += fmt::format("{{name = '{}', type = 'relu'}},", name);
    return name;
  };
  add_conv("conv1", "bn1", "input", 64, 7, 2);
  add_relu("act1");
  text += "{name = 'maxpool', type = 'max_pool', kernel_size = 3, stride = 2, padding = 1},";
  std::string last = "maxpool";
  for (int stage = 0; const int blocks : net.blocks) {
    const int width = 64 << stage++;
    const int out = net.has_bottlenecks ? 4 * width : width;
    for (int block = 0; block < blocks; ++block) {
      const auto own = [&](const char* part, int number) {
        return fmt::format("layer{}.{}.{}{}", stage, block, part, number);
      };
      const int stride = stage > 1 && block == 0 ? 2 : 1;
      const int convs = net.has_bottlenecks ? 3 : 2;
      std::string branch = last;
      for (int conv = 1; conv <= convs; ++conv) {
        const bool is_wide = !net.has_bottlenecks || conv == 2;
        branch = add_conv(own("conv", conv), own("bn", conv), branch, conv == convs ? out : width, is_wide ? 3 : 1,
                          conv == convs - 1 ? stride : 1);
        if (conv < convs) branch = add_relu(own("act", conv));
      }
      if (block == 0 && (stride > 1 || net.has_bottlenecks))
        last = add_conv(own("downsample.", 0), own("downsample.", 1), last, out, 1, stride);
      text += fmt::format("{{name = '{}', type = 'add', inputs = ['{}', '{}']}},", own("add", 1), branch, last);
      last = add_relu(block + 1 == blocks ? fmt::format("layer{}", stage) : own("act", convs));
    }
  }
  return items_of(parse_config("layers = [" + text + "]", "model.pretrained")["layers"]);
}

/// The layers that follow the backbone: those of a list, or else timm's own with the changes of a table.
Setting::List head_layers(const Setting& given) {
  Setting head = parse_config(R"(layers = [{name = "global_pool", type = "avg_pool", output_size = 1},
      {name = "features", type = "flatten"}, {name = "fc", type = "linear", out_features = "classes"}])",
                              "model.pretrained")["layers"];
  if (given) head.merge(given);
  return items_of(head);
}

/// Without the layers after the last that the head reads.
Setting::List needed_part(Setting::List backbone, const Setting::List& head) {
  if (head.empty() || !head.front()["inputs"]) return backbone;
  const auto is_read = [&](const Setting& layer) {
    return std::ranges::any_of(head, [&](const Setting& reader) {
      return std::ranges::any_of(items_of(reader["inputs"]),
                                 [&](const Setting& input) { return input.str() == layer["name"].str(); });
    });
  };
  const auto last = std::find_if(backbone.rbegin(), backbone.rend(), is_read);
  if (last != backbone.rend()) backbone.erase(last.base(), backbone.end());
  return backbone;
}

/// timm's config.json leaves out most of what a network was created with, so only its tensors show further layers.
void expect_no_other_layers(const fs::path& weights, const Setting::List& backbone, const Setting::List& head) {
  std::set<std::string> known;
  std::set<std::string> heads;
  for (const Setting& layer : backbone) {
    const std::string name = *layer["name"].get_if<std::string>();
    known.insert(name + ".weight");
    if (*layer["type"].get_if<std::string>() != "batch_norm") continue;
    for (const char* key : {".bias", ".running_mean", ".running_var", ".num_batches_tracked"}) known.insert(name + key);
  }
  for (const Setting& layer : head) {
    if (const auto* name = layer["name"].get_if<std::string>()) heads.insert(*name);
  }
  for (const TensorEntry& entry : index_safetensors(weights).entries) {
    const bool is_of_head =
        entry.name.starts_with("fc.") || heads.contains(entry.name.substr(0, entry.name.rfind('.')));
    if (is_of_head || known.contains(entry.name)) continue;
    fail(
        "{}: holds \"{:.80}\", for which the network of its config.json has no layer, so model.pretrained would "
        "compute something else. Export the model as ONNX, and use tarn import.",
        weights.string(), entry.name);
  }
}

struct HubConfig {
  ResNet net;
  Setting defaults;
};

HubConfig read_hub_config(const fs::path& path, bool crops) {
  static const std::map<std::string, ResNet> known{
      {"resnet18", {{2, 2, 2, 2}, false}}, {"resnet34", {{3, 4, 6, 3}, false}}, {"resnet50", {{3, 4, 6, 3}, true}}};
  InputFile file = open_input(path);
  if (file.size > 16 << 20) fail("{}: is past the limit of 16 MiB", path.string());
  try {
    const auto json = nlohmann::json::parse(file.stream);
    const auto architecture = json.at("architecture").get<std::string>();
    if (!known.contains(architecture) || json.contains("model_args") || json.value("global_pool", "avg") != "avg") {
      fail(
          "{}: describes a {:.40}, and Tarn has the layers of timm's plain resnet18, resnet34 and resnet50. Export "
          "other models as ONNX, and use tarn import.",
          path.string(), architecture);
    }
    const nlohmann::json& given = json.at("pretrained_cfg");
    Setting data(Setting::Table(), path.string());
    for (const char* key : {"mean", "std"}) data.set(key, encode(given.at(key).get<std::vector<double>>()));
    data.set("interpolation", encode(given.at("interpolation").get<std::string>()));
    if (crops) data.set("crop_fraction", encode(given.at("crop_pct").get<double>()));
    const Setting model(Setting::Table{{"input", encode(given.at("input_size").get<std::vector<int64_t>>())}});
    return {known.at(architecture), Setting(Setting::Table{{"data", data}, {"model", model}})};
  } catch (const nlohmann::json::exception& error) {
    fail("{}: is not the config.json of one of timm's models: {:.200}", path.string(), error.what());
  }
}

}  // namespace

Pretrained::Pretrained(Setting given) : config(std::move(given)) {
  const Setting name = config["model"]["pretrained"];
  if (!name) return;
  const fs::path folder = find_model_folder(name);
  weights = folder / "model.safetensors";
  auto [net, merged] = read_hub_config(folder / "config.json", !config["data"]["resize"]);
  merged.merge(config);

  const Setting::List head = head_layers(config["model"]["layers"]);
  Setting::List layers = resnet_layers(net);
  expect_no_other_layers(weights, layers, head);
  layers = needed_part(std::move(layers), head);
  for (const Setting& layer : layers) decode(layer["name"], backbone_.emplace_back());
  layers.insert(layers.end(), head.begin(), head.end());
  // Grey images become colour.
  Setting::List input = items_of(merged["model"]["input"]);
  if (!input.empty() && input.front().get_if<std::string>() != nullptr) input.front() = encode(int64_t{3});

  Setting::Table entries = *merged["model"].get_if<Setting::Table>();
  std::erase_if(entries, [&](const Setting::Entry& entry) { return equal_ignoring_case(entry.key, "pretrained"); });
  Setting model(std::move(entries), config["model"].place());
  model.set("input", Setting(std::move(input), merged["model"]["input"].place()));
  model.set("layers", Setting(std::move(layers), name.place()));
  merged.set("model", std::move(model));
  config = std::move(merged);
}

std::string Pretrained::load_into(Layer& network) const {
  if (weights.empty()) return {};
  const WeightsReport report = load_matching_weights(network, weights);
  const auto is_in_backbone = [&](const std::string& tensor) {
    return std::ranges::count(backbone_, tensor.substr(0, tensor.rfind('.'))) > 0;
  };
  for (const auto& [name, in_file, in_model] : report.other_shape) {
    if (is_in_backbone(name))
      fail("{}: \"{}\" has the shape {}, but the model needs {}. Does model.input have 3 channels?", weights.string(),
           name, in_file.str(), in_model.str());
  }
  if (const auto lost = std::ranges::find_if(report.missing, is_in_backbone); lost != report.missing.end())
    fail("{}: lacks \"{}\", which its config.json calls for", weights.string(), *lost);
  const size_t fresh = report.other_shape.size() + report.missing.size() + report.held_back.size();
  return fmt::format("{} tensors are pretrained, and {} of the head start afresh", report.loaded.size(), fresh);
}

}  // namespace tarn
