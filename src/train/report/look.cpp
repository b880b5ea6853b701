// `tarn look`: what Tarn makes of some data, before any training.
#include "train/report/look.hpp"

#include <fmt/format.h>

#include <random>

#include "config/files.hpp"
#include "config/text.hpp"
#include "data/images/image.hpp"
#include "formats/hub.hpp"
#include "system/paths.hpp"
#include "tarn/devices.hpp"
#include "train/choice.hpp"

namespace tarn {
namespace {

/// A cache of some of the files is of no use afterwards.
struct ScratchFolder {
  ScratchFolder() = default;
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code gone;
    remove_all(path, gone);
  }

  std::filesystem::path path = user_cache_folder(fmt::format("look-{:08x}", std::random_device()()));
};

/// Returns the share that training would hold out.
double read_some(Setting config, const ScratchFolder& scratch, html::Glimpse& glimpse) {
  const double validation = read_options<DataOptions>(config["data"], "[data]").validation;
  glimpse.augmentation = read_fit_options(config).augment;
  read_optimizer(config);
  Setting data(Setting::Table{{"validation", encode(0.0)}, {"memory", encode(0.03)}});
  if (!scratch.path.empty()) data.set("cache", encode(scratch.path));
  config.merge(Setting(Setting::Table{{"data", data}}));
  Setting model = config["model"];
  if (const Setting name = model["pretrained"]) {
    if (!model["input"]) model.set("input", encode(std::vector<int64_t>{3, 224, 224}));
    try {
      HubModel{name};
    } catch (const Error& error) {
      glimpse.glance.faults.insert(error.what());
    }
  }
  config.set("model", Setting(Setting::Table{{"input", model["input"]}, {"layers", model["layers"]}}));
  glimpse.data = glance_at_data(config, glimpse.glance);
  glimpse.options = Preprocessing(read_options<DataOptions>(glimpse.data.settings, "[data]"));
  const TaskType* task = configured_task(config);
  if (task != nullptr) glimpse.sizing = task->sizing;
  const int64_t count = std::ssize(glimpse.data.class_names);
  glimpse.classes = {count, glimpse.data.class_names,
                     task != nullptr ? task_colors(*task, glimpse.data.settings, count) : std::vector<uint32_t>()};
  return glimpse.data.test != nullptr ? 0 : validation;
}

std::string faults_section(const std::vector<std::string>& faults) {
  constexpr size_t kMostShown = 100;
  if (faults.empty()) return R"(<p class="card verdict">Nothing was found that would stop the training.</p>)";
  std::string items;
  for (const std::string& fault : std::span(faults).first(std::min(faults.size(), kMostShown))) {
    items += "<li>";
    for_each_line(fault, [&](std::string_view line, int64_t /*number*/) { items += "<p>" + html::escaped(line); });
  }
  if (faults.size() > kMostShown) items += fmt::format("<li>and {} more", faults.size() - kMostShown);
  return fmt::format(R"(<div class="card verdict stops"><h3>This would stop the training</h3><ul>{}</ul></div>)",
                     items);
}

}  // namespace

Look look(const std::vector<std::filesystem::path>& sources, const std::vector<std::string>& overrides,
          const std::filesystem::path& out) {
  constexpr size_t kShownPlain = 24;
  require_image_decoders();
  const Request request(sources, overrides);
  if (!request.data.empty() && !is_folder(request.data)) open_input(request.data);
  Look result{page_path(out, "look.html")};
  const ScratchFolder scratch;  // Windows removes it only once the data is closed
  html::Glimpse glimpse;
  std::vector<std::string>& files = glimpse.glance.parts[0].files;
  std::vector<std::string> images;
  double held_out = 0;
  bool skips = false;
  try {
    Recipe recipe{request.given};
    if (!request.data.empty()) {
      FolderSurvey survey = survey_folder(request.data, request.given["data"]);
      images = std::move(survey.images);
      recipe = choose_recipe(request, survey, &result.problems);
    }
    result.notes = recipe.notes;
    skips = recipe.config["data"]["skip_bad"].str() == "true";
    held_out = read_some(recipe.config, scratch, glimpse);
  } catch (const Error& error) {
    result.problems.emplace_back(error.what());
  }
  std::ranges::copy(glimpse.data.notes, std::back_inserter(result.notes));
  std::string body;
  if (glimpse.data.train != nullptr) {
    body =
        html::counts_section(glimpse, held_out) + html::samples_section(glimpse) + html::augmentation_section(glimpse);
  } else {
    if (files.empty()) files = std::move(images);
    for (size_t at = 0; at < files.size(); at += ceil_div(files.size(), kShownPlain))
      body += html::card(html::picture_of_file(files[at], glimpse.options), {}, files[at]);
    if (!body.empty()) body = fmt::format(R"(<h2>Samples</h2><div class="gallery">{}</div>)", body);
  }
  body += html::files_sections(glimpse, result.notes);
  std::ranges::copy(glimpse.glance.faults, std::back_inserter(skips ? result.notes : result.problems));
  html::write_page(result.page, request.data.empty() ? "The data" : path_text(request.data),
                   html::paragraphs(result.notes) + faults_section(result.problems) + body);
  return result;
}

}  // namespace tarn
