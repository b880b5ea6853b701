#pragma once

#include "data/survey/survey.hpp"
#include "tarn/learner.hpp"

namespace tarn {

/// A command's words, sorted into its data and its configuration.
struct Request {
  Request(const std::vector<std::filesystem::path>& sources, const std::vector<std::string>& overrides);

  /// The folder, table or data.yaml, if there is one.
  std::filesystem::path data;
  std::vector<std::filesystem::path> configs;
  std::vector<std::string> overrides;
  /// What the configurations and the overrides say.
  Setting given;
};

/// Throws, with a command for each, unless the survey and the request leave one reading. With `questions`, it adds
/// that message there and takes the first, if that needs no further key.
Recipe choose_recipe(const Request& request, const FolderSurvey& survey, std::vector<std::string>* questions = nullptr);

/// The text of config.toml, whose paths hold from any folder.
std::string config_text(const Recipe& recipe);
/// Whether that is a file's text, and has not been edited.
bool is_unedited_config(std::string_view text);

}  // namespace tarn
