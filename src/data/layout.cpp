// What the names of files and folders say about a data set.
#include <algorithm>
#include <set>

#include "config/spelling.hpp"
#include "data/readers.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"

namespace tarn {

namespace fs = std::filesystem;

bool is_hidden(std::string_view name) {
  return name.starts_with('.') || is_one_of(name, {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"});
}

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

std::vector<fs::path> list_folder(const fs::path& folder, const std::function<bool(const fs::directory_entry&)>& keep) {
  std::vector<fs::path> found;
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem), end; entry != end; entry.increment(problem)) {
    if (!is_hidden(entry->path().filename().native()) && keep(*entry)) found.push_back(*entry);
  }
  if (problem) fail("{}: cannot read the data folder: {}", folder.string(), problem.message());
  std::ranges::sort(found);
  return found;
}

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char c : lower_case(name)) {
    if (std::string_view("_-. /").find(c) == std::string_view::npos) {
      words.back() += c;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

PartName part_named(std::string_view word) {
  if (is_one_of(word, {"train", "training"})) return PartName::Train;
  if (is_one_of(word, {"val", "valid", "validation"})) return PartName::Validation;
  return is_one_of(word, {"test", "testing", "t10k"}) ? PartName::Test : PartName::None;
}

std::optional<size_t> choose_part(const std::vector<NamedPart>& candidates, const ReadRequest& request) {
  const auto only = [&](PartName part) -> std::optional<size_t> {
    const auto first = std::ranges::find(candidates, part, &NamedPart::part);
    if (first == candidates.end()) return std::nullopt;
    if (const auto other = std::ranges::find(first + 1, candidates.end(), part, &NamedPart::part);
        other != candidates.end()) {
      fail("{} and {} could both be meant. Name one in data.path or data.test_path.", first->name, other->name);
    }
    return static_cast<size_t>(first - candidates.begin());
  };
  if (request.split == Split::Train) {
    if (candidates.size() == 1) return 0;
    if (const auto train = only(PartName::Train)) return train;
    return only(PartName::None);
  }
  if (candidates.size() == 1) return std::nullopt;
  const auto validation = only(PartName::Validation);
  const auto test = only(PartName::Test);
  if (validation && test) {
    request.notes.push_back(fmt::format("testing on {}; set data.test_path to test on {}", candidates[*validation].name,
                                        candidates[*test].name));
  }
  return validation ? validation : test;
}

std::string_view format_of_file(const fs::path& file) {
  if (has_extension(file, {".csv", ".tsv"})) return "csv";
  if (has_extension(file, {".npy", ".npz"})) return "npy";
  if (has_extension(file, {".safetensors"})) return "safetensors";
  const std::string name = lower_case(file.filename().native());
  if (name.ends_with(".bin") &&
      (name.find("_batch") != std::string::npos || name == "train.bin" || name == "test.bin")) {
    return "cifar";
  }
  const auto words = words_of(name);
  const auto is_idx = [](const std::string& word) { return word.size() == 4 && word.starts_with("idx"); };
  return !name.ends_with(".png") && std::ranges::any_of(words, is_idx) ? "idx" : "";
}

std::string infer_format(const fs::path& path) {
  std::error_code problem;
  if (fs::is_regular_file(path, problem)) {
    const std::string_view format = format_of_file(path);
    if (format.empty()) fail("{}: its name does not tell the format. Set data.format.", path.string());
    return std::string(format);
  }
  std::set<std::string_view> formats;
  size_t folders = 0;
  bool has_training_table = false;
  list_folder(path, [&](const fs::directory_entry& entry) {
    if (entry.is_directory(problem)) {
      ++folders;
      if (part_named(entry.path().filename().native()) == PartName::Train) formats.insert("images");
    } else {
      const std::string_view format = format_of_file(entry);
      formats.insert(format);
      has_training_table |=
          format == "csv" && lower_case(entry.path().stem().native()).find("train") != std::string::npos;
    }
    return false;
  });
  formats.erase("");
  // Tables beside class folders are usually lists of the images.
  if (formats.contains("images") || (folders > 1 && !has_training_table)) formats.erase("csv");
  if (formats.empty() && folders > 0) return "images";
  if (formats.size() == 1) return std::string(*formats.begin());
  if (formats.empty()) {
    fail("{}: found no folders of images, one for each class, and no IDX, CIFAR, CSV, .npy or safetensors files",
         path.string());
  }
  fail("{}: could be read as {} or as {}. Set data.format.", path.string(), *formats.begin(), *formats.rbegin());
}

}  // namespace tarn
