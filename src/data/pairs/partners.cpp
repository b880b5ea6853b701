#include "data/pairs/partners.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "data/images/cell_files.hpp"
#include "data/readers.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

using Files = std::vector<fs::path>;

/// Finds inputs by their stems, with their subfolders too if stems repeat.
class InputIndex {
 public:
  InputIndex(const Files& files, const fs::path& root) {
    std::set<std::string> stems;
    for (const fs::path& file : files) with_folders_ |= !stems.insert(folded(file.stem().native())).second;
    for (size_t position = 0; position < files.size(); ++position) {
      const auto [entry, is_new] = positions_.try_emplace(key_of(files[position], root), position);
      if (is_new) continue;
      fail("{} and {} have the same stem, so they cannot find their targets. Rename one.",
           files[entry->second].string(), files[position].string());
    }
  }

  /// The input whose stem is the longest start of the file's that ends at a word.
  std::optional<size_t> find(const fs::path& file, const fs::path& root, bool needs_suffix) const {
    const std::string key = key_of(file, root);
    for (size_t end = key.size(); end != std::string::npos && end > 0; end = key.find_last_of("_-. ", end - 1)) {
      const bool has_word = std::any_of(key.begin() + static_cast<int64_t>(end), key.end(),
                                        [](char letter) { return letter >= 'a' && letter <= 'z'; });
      const auto entry = positions_.find(key.substr(0, end));
      if (entry != positions_.end() && (has_word || (end == key.size() && !needs_suffix))) return entry->second;
    }
    return std::nullopt;
  }

 private:
  std::string key_of(const fs::path& file, const fs::path& root) const {
    return folded((with_folders_ ? file.lexically_relative(root) : file.filename()).replace_extension().native());
  }

  bool with_folders_ = false;
  std::map<std::string, size_t> positions_;
};

}  // namespace

bool is_inside(const fs::path& file, const fs::path& folder) {
  std::error_code absent;
  for (fs::path above = fs::absolute(file).lexically_normal(); above.has_relative_path(); above = above.parent_path()) {
    if (fs::equivalent(above, folder, absent)) return true;
  }
  return false;
}

std::vector<Partners> match_partners(const Files& input_files, const fs::path& inputs, const Files& target_files,
                                     const fs::path& targets, BadItems& bad) {
  std::vector<Partners> pairs;
  for (const fs::path& file : input_files) pairs.push_back({file, {}});
  if (targets.empty()) return pairs;

  const InputIndex index(input_files, inputs);
  for (const fs::path& file : target_files) {
    const auto position = index.find(file, targets, false);
    if (!position) {
      bad.add(fmt::format("{}: has no input of that name in {}", file.string(), inputs.string()));
      continue;
    }
    Partners& pair = pairs[*position];
    if (!pair.target.empty()) {
      fail("{} and {} could both be the target of {}. Move one away.", pair.target.string(), file.string(),
           pair.input.string());
    }
    pair.target = file;
  }
  return pairs;
}

std::vector<Partners> find_partners(const fs::path& inputs, const fs::path& targets, BadItems& bad) {
  Files input_files = list_cell_files(inputs);
  Files target_files = targets.empty() ? Files() : list_cell_files(targets);
  if (!targets.empty() && !is_folder(inputs) && !is_folder(targets)) return {{inputs, targets}};
  if (!targets.empty() && fs::equivalent(inputs, targets)) {
    const InputIndex all(input_files, inputs);
    std::erase_if(input_files, [&](const fs::path& file) { return all.find(file, inputs, true).has_value(); });
    std::erase_if(target_files, [&](const fs::path& file) { return !all.find(file, targets, true); });
  } else if (!targets.empty() && is_inside(targets, inputs)) {
    std::erase_if(input_files, [&](const fs::path& file) { return is_inside(file, targets); });
  }
  std::vector<Partners> pairs = match_partners(input_files, inputs, target_files, targets, bad);
  if (targets.empty()) return pairs;
  std::erase_if(pairs, [&](const Partners& pair) {
    if (pair.target.empty())
      bad.add(fmt::format("{}: has no target of that name in {}", pair.input.string(), targets.string()));
    return pair.target.empty();
  });
  return pairs;
}

}  // namespace tarn
