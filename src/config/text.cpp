#include "config/text.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <span>
#include <utility>

#include "system/paths.hpp"
#include "tarn/config.hpp"
#include "tensor/fail.hpp"

namespace tarn {

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

void for_each_line(std::string_view text, const std::function<void(std::string_view, int64_t)>& visit) {
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    if (line.find_first_not_of(" \t,;") != std::string_view::npos) visit(trimmed(line), number);
  }
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return equal_ignoring_case(text, word); });
}

bool has_extension(const std::filesystem::path& path, std::initializer_list<std::string_view> extensions) {
  return is_one_of(path_text(path.extension()), extensions);
}

bool is_utf8(std::string_view text) {
  return utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), nullptr, 0, {}) >=
         0;
}

bool is_valid_name(std::string_view text) {
  return !text.empty() && text.find('\0') == std::string_view::npos && is_utf8(text);
}

static std::string mapped(std::string_view text, int options) {
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                                 static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return size < 0 ? std::string(text) : std::string(bytes, bytes + size);
}

std::string composed(std::string_view text) { return mapped(text, 0); }

std::string folded(std::string_view text) { return mapped(text, UTF8PROC_CASEFOLD); }

// Every key of a configuration is looked up by this, so ASCII takes a short cut.
bool equal_ignoring_case(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  const auto is_wide = [](unsigned char c) { return c > 127; };
  if (std::ranges::equal(a, b, {}, lower, lower)) return true;
  return (std::ranges::any_of(a, is_wide) || std::ranges::any_of(b, is_wide)) && folded(a) == folded(b);
}

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string_view utf8_text(std::string_view text, const std::string& source) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) fail("{}: is in UTF-16. Save it as UTF-8.", source);
  while (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text;
}

void sort_names(std::vector<std::string>& names) {
  std::ranges::sort(names);
  if (std::ranges::all_of(names, [](const std::string& name) { return whole_number(name).has_value(); }))
    std::ranges::stable_sort(names, {}, whole_number);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLength = 40;
  return Setting(std::string(text.substr(0, kLength)) + (text.size() > kLength ? "..." : "")).str();
}

static size_t edit_distance(std::string_view a, std::string_view b) {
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

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  if (known.empty()) return "There are none to choose from.";
  const auto nearest =
      std::ranges::min_element(known, {}, [&](const auto& name) { return edit_distance(folded(word), folded(name)); });
  if (edit_distance(folded(word), folded(*nearest)) <= std::max(word.size(), nearest->size()) / 2) {
    return fmt::format("Did you mean \"{}\"?", *nearest);
  }
  return fmt::format("Choose from: {}.", fmt::join(known, ", "));
}

std::string some_of(const std::vector<std::string>& items) {
  constexpr size_t kShown = 5;
  const size_t shown = std::min(items.size(), kShown);
  return fmt::format("{}{}", fmt::join(std::span(items).first(shown), ", "),
                     shown < items.size() ? fmt::format(" and {} more", items.size() - shown) : "");
}

}  // namespace tarn
