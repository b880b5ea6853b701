// From a configuration to its task's data, and from the data back to the numbers that the model leaves open.
#include <cmath>

#include "config/text.hpp"
#include "data/images/image.hpp"
#include "data/layout/layout.hpp"
#include "data/media/sound.hpp"
#include "data/values/kind.hpp"
#include "system/paths.hpp"
#include "tasks/catalog.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Gives the number for a word under a key, or nothing to leave it.
using NumberFor = std::function<Setting(const std::string& key, const std::string& word)>;

/// Under other keys, such as `name`, a word is just that.
bool takes_number(const std::string& key) {
  return is_one_of(key, {"input", "out_channels", "out_features", "scale_factor", "upscale_factor", "init", "weight",
                         "sample_rate"});
}

Setting replace_words(const Setting& setting, const std::string& key, const NumberFor& number_for) {
  if (const auto* word = setting.get_if<std::string>(); word != nullptr && takes_number(key)) {
    const Setting number = number_for(key, folded(*word));
    return number ? number : setting;
  }
  if (const auto* list = setting.get_if<Setting::List>()) {
    Setting::List items = *list;
    for (Setting& item : items) item = replace_words(item, key, number_for);
    return Setting(std::move(items), setting.place(), setting.folder());
  }
  if (const auto* table = setting.get_if<Setting::Table>()) {
    Setting::Table entries = *table;
    for (auto& [name, value] : entries) value = replace_words(value, name, number_for);
    return Setting(std::move(entries), setting.place(), setting.folder());
  }
  return setting;
}

Setting with_model_numbers(Setting config, const NumberFor& number_for) {
  if (config["model"]) config.set("model", replace_words(config["model"], "model", number_for));
  return config;
}

/// Whether a configuration's model has `word` in place of a number.
bool model_says(const Setting& config, std::string_view word) {
  bool found = false;
  with_model_numbers(config, [&](const std::string& /*key*/, const std::string& given) {
    found |= given == word;
    return Setting();
  });
  return found;
}

/// Replaces the words for the classes' weights by `weights(power)`, where power says how much rarity counts.
Setting with_class_weights(Setting config, const std::function<std::vector<double>(double power)>& weights) {
  if (!config["loss"]) return config;
  config.set("loss", replace_words(config["loss"], "loss", [&](const std::string& key, const std::string& word) {
               if (key != "weight" || !is_one_of(word, {"balanced", "sqrt_balanced"})) return Setting();
               return encode(weights(word == "balanced" ? 1 : 0.5));
             }));
  return config;
}

Setting without_class_weights(const Setting& config) {
  return with_class_weights(config, [](double /*power*/) { return std::vector{1.0}; });
}

/// Replaces the words in `model.input`.
Setting with_input_sizes(const Setting& config, int64_t channels, const SpatialSize& sides) {
  return with_model_numbers(config, [&](const std::string& key, const std::string& word) {
    if (!is_one_of(key, {"input"}) || !is_one_of(word, {"channels", "height", "width", "samples"})) return Setting();
    return encode(word == "channels" ? channels : sides[word == "height" ? 1 : 2]);
  });
}

/// That of the first field, which the data's files hold. Null if there is none.
const ValueKind* target_kind(const TaskType* task) {
  return task != nullptr && !task->fields.empty() ? task->fields.front().kind : nullptr;
}

/// Replaces the words in `model.input` by the numbers that suit the files, which `notes` tells.
Setting with_input_for_files(const Setting& given, std::vector<std::string>& notes) {
  constexpr double kSideStep = 32;
  const Setting& input = given["model"]["input"];
  const Setting placeholder = with_input_sizes(given, 1, {1, 1, 1});
  if (placeholder["model"]["input"].str() == input.str()) return given;
  const DataOptions options = read_data_options(placeholder);
  if (options.path.empty()) fail("[data]: path is required, since the model's input follows from the data");
  if (model_says(given, "samples")) {
    if (options.sample_rate == 0) input.fail(R"(model.input has "samples", which needs a data.sample_rate)");
    const int64_t length = usual_length(options.path, options.sample_rate);
    notes.push_back(fmt::format("each recording is padded or cut to {:.3g} s, unless model.input has a number",
                                static_cast<double>(length) / static_cast<double>(options.sample_rate)));
    return with_input_sizes(given, 1, {1, 1, length});
  }
  // Masks may lie among the images.
  const ValueKind* kind = target_kind(configured_task(given));
  const bool has_masks =
      kind != nullptr && kind->traits.is_image && !options.targets.empty() && !has_annotated_targets(options);
  const Preprocessing reading(options);
  const std::vector<std::filesystem::path> files =
      has_masks ? list_image_pairs(options.path, options.targets).input_files : list_image_files(options.path, reading);
  if (files.empty()) fail("{}: holds only targets", path_text(options.path));
  const auto [channels, aspect] = survey_files(files, reading);
  const auto side = [&](double factor) {
    return std::llround(kSideStep * std::max(std::round(static_cast<double>(options.side) * factor / kSideStep), 1.0));
  };
  Setting config = with_input_sizes(given, channels, {1, side(1 / std::sqrt(aspect)), side(std::sqrt(aspect))});
  if (model_says(given, "width"))
    notes.push_back(
        fmt::format("images are resized to fit {}; data.side changes that", config["model"]["input"].str()));
  return config;
}

TargetHints read_hints(const Setting& config, const TaskType* task) {
  const LossOptions loss = read_loss(config);
  const Activation activation = activation_of(loss);
  using enum TargetHints::Loss;
  TargetHints hints{
      .loss = activation == Activation::Softmax ? CrossEntropy : (activation == Activation::Sigmoid ? Bce : Mse),
      .sizing = task != nullptr ? task->sizing : Sizing::Resize,
      .ignored = ignored_class(loss),
      .undoes_normalization = model_says(config, "std"),
      .may_pad = !config["data"]["resize"]};
  for (const Setting& layer : items_of(config["model"]["layers"])) {
    const auto* type = layer["type"].get_if<std::string>();
    if (const auto* features = layer["out_features"].get_if<int64_t>()) {
      hints.outputs = *features;
    } else if (type == nullptr || !is_one_of(*type, {"softmax", "log_softmax", "sigmoid"})) {
      hints.outputs = 0;
    }
  }
  return hints;
}

Data load_configured(const Setting& with_words, WantedSplits splits, Glance* glance = nullptr) {
  std::vector<std::string> notes;
  const Setting config = with_input_for_files(without_class_weights(with_words), notes);
  const TaskType* task = configured_task(config);
  if (task != nullptr && task->fields.size() > 1)
    fail(R"(the task "{}" has several fields, and files give one. Give it a Dataset.)", task->name);
  const ValueKind* kind = target_kind(task);
  const DataOptions options = read_data_options(config);
  const TargetHints hints = read_hints(config, task);
  const std::unique_ptr<SplitReader> reader =
      kind != nullptr ? kind->reader(options, hints) : sample_reader(options, hints);
  reader->options.glance = glance;
  Data data = load_splits(*reader, splits);
  if (task != nullptr) data.task = task->name;
  data.notes.insert(data.notes.begin(), notes.begin(), notes.end());
  return data;
}

int64_t count_classes(const Data& data) {
  if (!data.class_names.empty()) return std::ssize(data.class_names);
  if (data.train->target_size() > 0) {
    const ValueKind* kind = target_kind(data.task.empty() ? nullptr : &find_task(data.task));
    if (kind != nullptr && kind->traits.has_classes && !kind->traits.is_spatial) return data.train->target_size();
    fail("the configuration asks for the data's classes, but the data has numbers as targets");
  }
  int64_t largest = 1;
  for (int64_t index = 0; index < data.train->size(); ++index) largest = std::max(largest, data.train->label(index));
  return largest + 1;
}

/// How many times as many samples, or pixels, the commonest class has, to a power. An absent class gets 1.
std::vector<double> rarities(const Data& data, double power) {
  std::vector<double> counts(to_size(count_classes(data)));
  for (int64_t index = 0; index < data.train->size(); ++index) {
    for (const auto& [label, count] : classes_in(data.train->example(index), std::ssize(counts))) {
      if (label >= 0 && label < std::ssize(counts)) counts[to_size(label)] += count;
    }
  }
  const double most = std::ranges::max(counts);
  for (double& each : counts) each = each > 0 ? std::round(100 * std::pow(most / each, power)) / 100 : 1;
  return counts;
}

}  // namespace

Data load_data(const Setting& config) { return load_configured(config, WantedSplits::All); }

Data load_test_data(const Setting& config) { return load_configured(config, WantedSplits::TestOnly); }

Data glance_at_data(const Setting& config, Glance& glance) {
  return load_configured(config, WantedSplits::All, &glance);
}

bool follows_data(const Setting& config) {
  return without_class_weights(config).str() != config.str() ||
         std::ranges::any_of(
             std::array{"classes", "channels", "scale", "mean", "std", "height", "width", "samples", "sample_rate"},
             [&](const char* word) { return model_says(config, word); });
}

Setting sized_for(const Setting& config, const Data& data) {
  if (data.train == nullptr) fail("there is no training set");
  const int64_t channels = data.train->sample_shape()[0];
  const Setting weighted = with_class_weights(config, [&](double power) { return rarities(data, power); });
  return with_model_numbers(
      with_input_sizes(weighted, channels, spatial_size(data.train->sample_shape())),
      [&](const std::string& /*key*/, const std::string& word) {
        const auto setting_or = [&](const char* key, int64_t usual) {
          return data.settings[key] ? data.settings[key] : encode(usual);
        };
        if (word == "classes") return encode(count_classes(data));
        if (word == "channels") return setting_or("target_channels", channels);
        if (word == "sample_rate")
          return data.settings["sample_rate"].str() == "0" ? Setting() : data.settings["sample_rate"];
        if (word == "scale") return setting_or("downscale", 1);
        if (word != "mean" && word != "std") return Setting();
        const std::vector<double>& values = word == "mean" ? data.normalization.mean : data.normalization.std;
        if (values.size() != 1)
          fail(R"(the model has "{0}" for one number, but data.{0} has {1})", word, values.size());
        return encode(values.front());
      });
}

}  // namespace tarn
