#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tarn/tarn.hpp"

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
  std::filesystem::path onnx;
  std::filesystem::path among;
  std::string layer;
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> input;
  int64_t steps = 0;
  int64_t count = 5;
  bool eval = false;
  bool plan = false;
  bool profile = false;
  bool json = false;
  bool check = false;
  bool normalize = false;
  bool decode = false;
  bool resume = false;
  bool overwrite = false;

  Setting config(Setting base = {}) const { return load_config(configs, overrides, std::move(base)); }
};

/// Runs the command that `words` name, and returns the exit status.
int run_program(const std::vector<std::string>& words);

/// Prints the loss and the task's metrics on the test data.
void print_scores(const Evaluation& scores);

void look(const Arguments& arguments);
void train(const Arguments& arguments);
void eval(const Arguments& arguments);
void predict(const Arguments& arguments);
void features(const Arguments& arguments);
void search(const Arguments& arguments);
void export_model(const Arguments& arguments);
void import_model(const Arguments& arguments);
void inspect(const Arguments& arguments);
void bench(const Arguments& arguments);
void trace(const Arguments& arguments);
void devices(const Arguments& arguments);
void recipes(const Arguments& arguments);
void layers(const Arguments& arguments);

}  // namespace tarn::cli
