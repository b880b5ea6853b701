#include "config/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tarn {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  if (known.empty()) return "There are none to choose from.";
  const auto nearest =
      std::ranges::min_element(known, {}, [&](const auto& name) { return edit_distance(folded(word), folded(name)); });
  if (edit_distance(folded(word), folded(*nearest)) <= std::max(word.size(), nearest->size()) / 2) {
    return fmt::format("Did you mean \"{}\"?", *nearest);
  }
  return fmt::format("Choose from: {}.", fmt::join(known, ", "));
}

}  // namespace tarn
