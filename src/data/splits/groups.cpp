// `data.groups`: the patient, video or the like that each sample belongs to.
#include <algorithm>
#include <map>

#include "config/text.hpp"
#include "data/splits/held_out.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// A star stands for any letters.
bool matches(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const size_t at = text.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + star);
  }
  return text.ends_with(pattern);
}

/// The first and shortest part of a path's end that can stand for the braces. Empty if there is none.
std::string_view part_in_braces(std::string_view pattern, std::string_view path) {
  size_t start = path.size();
  for (auto names = std::ranges::count(pattern, '/') + 1; names > 0 && start != std::string_view::npos; --names)
    start = start == 0 ? std::string_view::npos : path.rfind('/', start - 1);
  path.remove_prefix(start + 1);
  const std::string_view before = pattern.substr(0, pattern.find('{'));
  const std::string_view after = pattern.substr(pattern.find('}') + 1);
  for (size_t first = 0; first < path.size(); ++first) {
    if (!matches(before, path.substr(0, first))) continue;
    for (size_t end = first + 1; end <= path.size() && path[end - 1] != '/'; ++end) {
      if (matches(after, path.substr(end))) return path.substr(first, end - first);
    }
  }
  return {};
}

}  // namespace

bool is_group_column(const std::string& groups) {
  return !groups.empty() && groups != "folder" && groups.find_first_of("{}") == std::string::npos;
}

std::string group_of(const Dataset& dataset, int64_t index, const std::string& groups) {
  if (groups.empty()) return dataset.group(index);
  const std::string pattern = groups == "folder" ? "{group}/*" : folded(groups);
  if (is_group_column(groups)) {
    if (std::string own = dataset.group(index); !own.empty()) return own;
    fail(
        R"({}: has nothing in a column {} for data.groups. For a part of its name, give a pattern such as "{{group}}_*".)",
        dataset.place_of(index), excerpt(groups));
  }
  if (std::ranges::count(pattern, '{') != 1 || std::ranges::count(pattern, '}') != 1 ||
      pattern.find('}') < pattern.find('{'))
    fail(R"([data]: groups needs one pair of braces, as in "{{group}}_*", got {})", excerpt(groups));
  std::string own(part_in_braces(pattern, folded(dataset.place_of(index))));
  if (own.empty()) fail("{}: does not match data.groups, which is {}", dataset.place_of(index), excerpt(groups));
  return own;
}

void check_groups_stay_apart(const Dataset& train, const Dataset& test, const std::string& groups) {
  std::map<std::string, int64_t> trained;
  for (int64_t index = 0; index < train.size(); ++index) trained.try_emplace(group_of(train, index, groups), index);
  for (int64_t index = 0; index < test.size(); ++index) {
    const auto both = trained.find(group_of(test, index, groups));
    if (both == trained.end()) continue;
    fail(
        "{} is for training and {} for testing, but data.groups puts both in {}. Move one, or name only the training "
        "data in data.path.",
        train.place_of(both->second), test.place_of(index), excerpt(both->first));
  }
}

}  // namespace tarn
