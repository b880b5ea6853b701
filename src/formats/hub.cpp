#include "formats/hub.hpp"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <nlohmann/json.hpp>

#include "config/files.hpp"
#include "formats/migration.hpp"
#include "formats/output_files.hpp"
#include "system/paths.hpp"
#include "tarn/backbones.hpp"
#include "tarn/pretrained.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTimm = "timm/";
constexpr const char* kOnlyTimm =
    R"(Tarn reads timm's models, such as "timm/resnet18.a1_in1k" or "timm/vit_small_patch14_dinov2.lvd142m")";

/// With a leading ~, $NAME and ${NAME} replaced, as the hub's client does. A variable that is not set stays as text.
std::string with_variables(std::string text) {
  if (text == "~" || text.starts_with("~/")) text.replace(0, 1, fmt::format("${{{}}}", home_variable()));
  const auto is_in_name = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
  };
  for (size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const size_t braces = text[at + 1] == '{' ? 1 : 0;
    size_t end = at + 1 + braces;
    while (is_in_name(text[end])) ++end;
    const auto value = environment_variable(text.substr(at + 1 + braces, end - at - 1 - braces));
    const bool is_known = value && (braces == 0 || text[end] == '}');
    if (is_known) text.replace(at, end + braces - at, *value);
    at += is_known ? value->size() : 1;
  }
  return text;
}

fs::path hub_cache() {
  for (const auto& [variable, below] : {std::pair("HF_HUB_CACHE", ""),
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {home_variable(), ".cache/huggingface/hub"}}) {
    if (const auto value = environment_variable(variable)) return fs::path(with_variables(*value)) / below;
  }
  return {};
}

std::atomic<void (*)(const std::string&)> model_fetcher;

fs::path find_model_folder(const Setting& given, bool may_fetch = true) {
  std::string name;
  Schema schema;
  schema.add("pretrained", name, "").required();
  schema.read(Setting(Setting::Table{{"pretrained", given}}), "[model]");
  std::error_code absent;
  if (fs::path local = fs::path(given.folder()) / name; fs::is_directory(local, absent)) return local;
  if (const size_t slash = name.find('/'); std::ranges::count(name, '/') == 1 && slash > 0 && !name.starts_with('.')) {
    const fs::path repository = hub_cache() / ("models--" + std::string(name).replace(slash, 1, "--"));
    std::string revision;
    std::ifstream(repository / "refs/main") >> revision;
    fs::path folder = repository / "snapshots" / revision;
    if (fs::exists(folder / "config.json", absent) && fs::exists(folder / "model.safetensors", absent)) return folder;
  }
  // Only the names of timm's own models say what they are, so no other is advised.
  if (!name.starts_with(kTimm))
    given.fail(fmt::format(R"(model.pretrained: "{}" is no folder, and not in the hub's cache. {}.)", name, kOnlyTimm));
  try {
    const Backbone known(name.substr(kTimm.size(), name.find('.') - kTimm.size()));
  } catch (const Error& error) {
    given.fail(fmt::format("model.pretrained: {}", error.what()));
  }
  if (const auto fetch = model_fetcher.load(); fetch != nullptr && may_fetch) {
    fetch(name);
    return find_model_folder(given, false);
  }
  given.fail(
      fmt::format("model.pretrained: {0} is not in {1}. Fetch it with:\n  hf download {0} config.json "
                  "model.safetensors\nThat program comes with `pip install huggingface_hub`.",
                  name, path_text(hub_cache())));
}

/// Throws if the model was made with options that its architecture's name does not tell.
void expect_plain(const nlohmann::json& json, const Backbone& backbone) {
  const std::string usual = backbone["global_pool"].type() == Narrow::kType ? "token" : "avg";
  if (json.contains("model_args")) fail("has model_args, which Tarn does not follow");
  if (const std::string pool = json.value("global_pool", usual); pool != usual)
    fail(R"(has the global_pool "{:.20}", and Tarn has only "{}")", pool, usual);
}

}  // namespace

HubModel::HubModel(const Setting& name) : weights(find_model_folder(name) / "model.safetensors") {
  const fs::path path = weights.parent_path() / "config.json";
  InputFile file = open_input(path);
  if (file.size > 16 << 20) fail("{}: is past the limit of 16 MiB", path_text(path));
  try {
    const auto json = nlohmann::json::parse(file.stream);
    backbone = std::make_shared<Backbone>(json.at("architecture").get<std::string>());
    expect_plain(json, *backbone);
    classes = json.value("num_classes", int64_t{0});
    class_names = json.value("label_names", class_names);
    const nlohmann::json& given = json.at("pretrained_cfg");
    normalization = {given.at("mean").get<std::vector<double>>(), given.at("std").get<std::vector<double>>()};
    Setting data(Setting::Table{{"mean", encode(normalization.mean)}, {"std", encode(normalization.std)}},
                 path_text(path));
    data.set("interpolation", encode("pillow_" + given.at("interpolation").get<std::string>()));
    data.set("crop_fraction", encode(given.at("crop_pct").get<double>()));
    if (given.value("crop_mode", "center") == "squash") data.set("resize", encode(std::string("stretch")));
    const Setting model(Setting::Table{{"input", encode(given.at("input_size").get<std::vector<int64_t>>())}});
    defaults = Setting(Setting::Table{{"data", data}, {"model", model}});
  } catch (const nlohmann::json::exception& error) {
    fail("{}: {:.200}. {}.", path_text(path), error.what(), kOnlyTimm);
  } catch (const Error& error) {
    fail("{}: {}", path_text(path), error.what());
  }
}

void set_model_fetcher(void (*fetch)(const std::string& name)) { model_fetcher = fetch; }

bool has_hub_model(const Setting& name) try { return !find_model_folder(name).empty(); } catch (const Error&) {
  return false;
}

bool is_hub_model(const fs::path& path) {
  std::error_code absent;
  if (!exists(path, absent)) return path_text(path).starts_with(kTimm);
  return exists(path / "config.json", absent) && !holds_tensors(path / "model.safetensors", kModelVersionKey);
}

}  // namespace tarn
