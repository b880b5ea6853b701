#pragma once

#include <filesystem>

#include "tarn/weights.hpp"

namespace tarn {

/// A configuration in which `model.pretrained`, if it is there, has become layers and preprocessing.
struct Pretrained {
  /// Reads the named model's `config.json`, from a folder or from the Hugging Face hub's cache. Throws, with the
  /// command that fetches them, if its files are not there.
  explicit Pretrained(Setting given);

  /// Gives the network that is built from `config` its weights. A head of another size keeps its own. Returns a line
  /// that says what was loaded; nothing without `model.pretrained`.
  std::string load_into(Layer& network) const;

  Setting config;
  /// Empty without `model.pretrained`.
  std::filesystem::path weights;

 private:
  std::vector<std::string> backbone_;
};

}  // namespace tarn
