// From a folder to a task and its recipe. A wrong guess is worse than a question.
#include "train/choice.hpp"

#include <fmt/format.h>

#include "config/text.hpp"
#include "config/typed_table.hpp"
#include "data/images/image.hpp"
#include "formats/hub.hpp"
#include "system/paths.hpp"
#include "tasks/catalog.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./=").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return std::ranges::all_of(word, is_plain) ? word : quoted_for_shell(word);
}

std::string path_in(const Setting& data, const char* key) {
  fs::path path;
  if (data[key]) decode(data[key], path);
  return path_text(path);
}

bool is_same_path(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return a == b || fs::equivalent(a, b, absent);
}

std::string question(const Request& request, const FolderSurvey& survey, const std::vector<Reading>& readings) {
  std::string start = "tarn train";
  for (const fs::path& config : request.configs) start += ' ' + shell_word(path_text(config));
  start += ' ' + shell_word(path_text(request.data));
  for (const std::string& setting : request.overrides) start += " --set " + shell_word(setting);
  std::string text = fmt::format("{}: has {}, which could be for {}", path_text(request.data), survey.contents,
                                 readings.size() > 1 ? "several jobs. Choose one:" : "this job. If so, run:");
  for (const Reading& reading : readings) {
    text += fmt::format("\n\n  # To predict {}: {}\n  {}", reading.kind->traits.noun, reading.reason, start);
    if (!request.given["task"]) text += " --set task=" + task_taking(*reading.kind).name;
    if (!reading.needs.empty()) text += " --set " + reading.needs;
    const auto is_rival = [&](const Reading& other) {
      return other.kind == reading.kind && other.data.str() != reading.data.str();
    };
    if (std::ranges::any_of(readings, is_rival))
      text += " --set " + shell_word("data.targets=" + path_in(reading.data, "targets"));
  }
  return text;
}

/// Narrows the readings by what the user has said, as far as any agree with it.
Reading choose_reading(const Request& request, const FolderSurvey& survey, const TaskType* task,
                       std::vector<std::string>* questions = nullptr) {
  std::vector<Reading> readings = survey.readings;
  if (readings.empty()) {
    fail(
        "{}: has {}, in which Tarn finds nothing to learn from. Give each class a folder, or put annotations, masks or "
        "a table of "
        "labels beside the files.",
        path_text(request.data), survey.contents);
  }
  const auto narrow = [&](const std::function<bool(const Reading&)>& keep) {
    if (std::ranges::none_of(readings, keep)) return false;
    std::erase_if(readings, std::not_fn(keep));
    return true;
  };
  const Setting& data = request.given["data"];
  const auto has_needs = [&](const Reading& own) {
    return !own.needs.empty() && data[own.needs.substr(5, own.needs.find('=') - 5)];
  };
  const bool has_targets = data["targets"] && narrow([&](const Reading& own) {
                             return is_same_path(path_in(own.data, "targets"), path_in(data, "targets"));
                           });
  const bool has_task = task != nullptr && narrow([&](const Reading& own) { return &task_taking(*own.kind) == task; });
  if (narrow(has_needs)) return readings.front();
  narrow([](const Reading& own) { return own.fit != Reading::Fit::Possible; });
  const auto has_other_files = [&](const Reading& own) {
    return own.data["targets"].str() != readings.front().data["targets"].str();
  };
  // A task that no reading has takes the files that they agree on, and its reader says if those will not do.
  if (task != nullptr && !has_task && (data["targets"] || std::ranges::none_of(readings, has_other_files)))
    return readings.front();
  const Reading& first = readings.front();
  if (readings.size() > 1 || !first.needs.empty() || (first.fit != Reading::Fit::Plain && !has_task && !has_targets)) {
    if (questions == nullptr || !first.needs.empty()) throw Error(question(request, survey, readings));
    questions->push_back(question(request, survey, readings));
  }
  return first;
}

/// Empty if the recipe's weights are at hand, or it has none; otherwise their name.
std::string missing_weights(const std::string& recipe) {
  const Setting name = load_config({"configs/tasks/" + recipe + ".toml"})["model"]["pretrained"];
  return name && !has_hub_model(name) ? *name.get_if<std::string>() : "";
}

struct ChosenRecipe {
  /// Empty if there is none.
  std::string name;
  std::string reason;
  /// Whether the model takes the samples at their own size.
  bool keeps_shape = false;
};

ChosenRecipe recipe_for(const Reading& reading, const TaskType& task, double minutes) {
  constexpr double kCrowded = 5;
  constexpr double kLeastMinutesToTune = 3;
  constexpr int64_t kSmallSide = 64;
  constexpr int64_t kEnoughAlone = 2000;
  const std::vector<int64_t>& shape = reading.shape;
  const ValueKind::Traits traits = task.fields.empty() ? ValueKind::Traits{""} : task.fields.front().kind->traits;
  if (reading.medium == Medium::Signals) return {"signals", "the rows are steps in time"};
  if (traits.is_spatial) {
    const std::string tuned = task.name + "_pretrained";
    if (find_recipe(task.name) == nullptr) return {};
    if (find_recipe(tuned) == nullptr) return {task.name, "it is the one for this task"};
    if (shape.empty() || shape[0] < 3 || std::max(shape[1], shape[2]) <= kSmallSide)
      return {task.name, "the images are grey or small, and unlike what pretrained weights have seen"};
    if (reading.objects_per_image >= kCrowded)
      return {task.name, "each image has many objects, from which a small network learns quickly"};
    if (minutes > 0 && minutes < kLeastMinutesToTune)
      return {task.name, "a small network learns more in so short a time"};
    const std::string missing = missing_weights(tuned);
    if (missing.empty())
      return {tuned,
              fmt::format("pretrained weights suit images in colour; {} starts from nothing, and gives a smaller model",
                          task.name)};
    return {task.name, fmt::format("the weights for {} are not here. That learns photos better, after `hf download {} "
                                   "config.json model.safetensors`",
                                   tuned, missing)};
  }
  if (!traits.has_classes) return {};
  if (reading.medium == Medium::Sounds) return {"audio", "the files are recordings"};
  if (reading.medium == Medium::Rows && shape.size() == 1) return {"table", "each sample is a row of numbers", true};
  if (reading.medium == Medium::Rows && shape.size() != 3) return {};
  const bool is_small = !shape.empty() && std::max(shape[1], shape[2]) <= kSmallSide;
  if (reading.medium == Medium::Rows ||
      (is_small && (reading.samples >= kEnoughAlone || !missing_weights("photos").empty())))
    return {"small_images", fmt::format("the images are only {}x{}", shape[2], shape[1]), true};
  return {"photos", "pretrained weights need few examples; photos_small gives a smaller model"};
}

}  // namespace

Request::Request(const std::vector<fs::path>& sources, const std::vector<std::string>& given_overrides)
    : configs(sources), overrides(given_overrides) {
  const auto last = std::find_if(configs.rbegin(), configs.rend(), is_data_path);
  if (last != configs.rend()) {
    data = *last;
    configs.erase(std::next(last).base());
  }
  given = load_config(configs, overrides);
  // A folder may have the name of a recipe.
  if (find_recipe(data) == nullptr || !given["data"]["path"]) return;
  data.clear();
  given = load_config(configs = sources, overrides);
}

Recipe choose_recipe(const Request& request, const FolderSurvey& survey, std::vector<std::string>* questions) {
  const TaskType* named = configured_task(request.given);
  const Reading reading = choose_reading(request, survey, named, questions);
  const TaskType& task = named != nullptr ? *named : task_taking(*reading.kind);
  Recipe recipe{.files = request.configs};
  recipe.files.insert(recipe.files.begin(), absolute_path(request.data / "").parent_path());
  recipe.notes = {fmt::format("{} has {}", path_text(request.data), survey.contents),
                  fmt::format("the task is {}, {} {}", task.name,
                              questions != nullptr && !questions->empty() ? "for this page alone;"
                              : named != nullptr                          ? "as given;"
                                                                          : "because",
                              reading.reason)};
  Setting base;
  const Setting own_model = load_config(request.configs)["model"];
  if (own_model["layers"].get_if<Setting::List>() == nullptr && !own_model["pretrained"]) {
    const ChosenRecipe chosen = recipe_for(reading, task, read_fit_options(request.given).minutes);
    if (chosen.name.empty()) {
      fail(
          "{}: is for the task \"{}\", because {}. No ready recipe suits that. Write a [model] and name its file too: "
          "tarn train model.toml {}",
          path_text(request.data), task.name, reading.reason, shell_word(path_text(request.data)));
    }
    base = load_config({"configs/tasks/" + chosen.name + ".toml"});
    if (chosen.keeps_shape)
      base.merge(Setting(Setting::Table{{"model", Setting(Setting::Table{{"input", encode(reading.shape)}})}}));
    // Its loss is for its own task.
    if (configured_task(base) != &task) base.set("loss", checked_table(task.loss));
    recipe.notes.push_back(fmt::format("the recipe is {}, because {}", chosen.name, chosen.reason));
  }
  base.merge(Setting(Setting::Table{{"task", encode(task.name)}, {"data", reading.data}}));
  recipe.config = load_config(request.configs, request.overrides, base);
  const Setting& keys = recipe.config["data"];
  for (const auto& [use, prefix] : {std::pair<std::string, std::string>("the data", ""), {"the test data", "test_"}}) {
    const std::string targets = path_in(keys, (prefix + "targets").c_str());
    if (keys[prefix + "path"])
      recipe.notes.push_back(fmt::format("{} is {}{}", use, path_in(keys, (prefix + "path").c_str()),
                                         targets.empty() ? "" : ", with " + targets));
  }
  if (!survey.spare.empty() && !request.given["data"]["test_path"])
    recipe.notes.push_back(path_text(survey.spare) + " is not used, which leaves it for a last test with tarn eval");
  return recipe;
}

Recipe make_recipe(const std::vector<fs::path>& sources, const std::vector<std::string>& overrides) {
  const Request request(sources, overrides);
  if (request.data.empty()) return {request.given, request.configs};
  require_image_decoders();
  return choose_recipe(request, survey_folder(request.data, request.given["data"]));
}

Setting test_settings(const ModelInfo& model, const std::vector<fs::path>& sources,
                      const std::vector<std::string>& overrides) {
  Request request(sources, overrides);
  if (request.data.empty()) return request.given;
  require_image_decoders();
  const Setting given = request.given;
  request.given = model.config;
  request.given.set("data", given["data"]);
  // Those that the model was trained with say that inputs need no targets.
  for (const auto& [key, plain] : {std::pair("noise", "0.0"), {"downscale", "1"}}) {
    const Setting& value = model.config["data"][key];
    if (value && value.str() != plain && !model.config["data"]["targets"])
      request.given.merge(Setting(Setting::Table{{"data", Setting(Setting::Table{{key, value}})}}));
  }
  const Setting found =
      choose_reading(request, survey_folder(request.data, given["data"]), configured_task(model.config)).data;
  const std::string side = found["test_path"] ? "test_" : "";
  Setting data(Setting::Table{});
  // Of its own training files, a model is tested on those that it has not seen.
  if (!side.empty() || !is_same_path(path_in(found, "path"), path_in(model.config["data"], "path"))) {
    data.set("test_path", found[side + "path"]);
    if (found[side + "targets"]) data.set("test_targets", found[side + "targets"]);
  }
  return load_config(request.configs, overrides, Setting(Setting::Table{{"data", data}}));
}

}  // namespace tarn
