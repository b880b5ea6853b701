#include "tasks/keypoints/sides.hpp"

#include <algorithm>
#include <numeric>

#include "config/text.hpp"

namespace tarn {
namespace {

bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }

/// A side within a name.
struct Side {
  /// The name on the other side, without letter case.
  std::string other;
  /// A letter within a word may be there by chance, as in "TAIL".
  bool is_certain;
};

std::vector<Side> sides_in(const std::string& name) {
  std::vector<Side> sides;
  const auto add = [&](size_t at, std::string_view own, std::string_view other, bool is_certain) {
    if (equal_ignoring_case(name.substr(at, own.size()), own))
      sides.push_back({folded(std::string(name).replace(at, own.size(), other)), is_certain});
  };
  const auto is_letter = [&](size_t at) { return at < name.size() && (is_lower(name[at]) || is_upper(name[at])); };
  for (size_t at = 0; at < name.size(); ++at) {
    add(at, "left", "right", true);
    add(at, "right", "left", true);
    const bool is_word = !is_letter(at - 1) && !is_letter(at + 1);
    if (!is_word && !is_upper(name[at])) continue;
    add(at, "l", "r", is_word);
    add(at, "r", "l", is_word);
  }
  return sides;
}

}  // namespace

std::vector<size_t> mirror_partners(const std::vector<std::string>& names) {
  std::vector<std::string> plain(names.size());
  std::ranges::transform(names, plain.begin(), folded);
  std::vector<size_t> partners(names.size());
  std::iota(partners.begin(), partners.end(), 0);
  for (size_t own = 0; own < names.size(); ++own) {
    const std::vector<Side> sides = sides_in(names[own]);
    for (const Side& side : sides) {
      const auto other = static_cast<size_t>(std::ranges::find(plain, side.other) - plain.begin());
      if (other == names.size()) continue;
      if (partners[own] != own) return {};  // as for "RR", beside both "LR" and "RL"
      partners[own] = other;
    }
    if (partners[own] == own && std::ranges::any_of(sides, &Side::is_certain)) return {};
  }
  for (size_t own = 0; own < names.size(); ++own) {
    if (partners[partners[own]] != own) return {};
  }
  return std::ranges::is_sorted(partners) ? std::vector<size_t>() : partners;
}

}  // namespace tarn
