#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tarn/config.hpp"

/// The commands of the `tarn` program. They use only the public API.
namespace tarn::cli {

/// Everything that a command line can say; each command reads its own part.
struct Arguments {
  std::vector<std::filesystem::path> configs;
  std::vector<std::string> overrides;
  std::filesystem::path model;
  std::filesystem::path weights;
  std::filesystem::path batch;
  std::filesystem::path out;
  int64_t steps = 0;
  bool eval = false;
  bool plan = false;
  bool profile = false;
  bool json = false;
  bool check = false;

  Setting config(Setting base = {}) const { return load_config(configs, overrides, std::move(base)); }
};

void train(const Arguments& arguments);
void eval(const Arguments& arguments);
void inspect(const Arguments& arguments);
void bench(const Arguments& arguments);
void trace(const Arguments& arguments);
void devices(const Arguments& arguments);
void layers(const Arguments& arguments);

}  // namespace tarn::cli
