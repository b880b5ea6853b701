#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace tarn::cli {

using Rows = std::vector<std::vector<std::string>>;

/// With a space for each tab or line end, which would break the layout.
inline std::string one_line(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' '; }, ' ');
  return text;
}

/// On one line, and after an apostrophe if a spreadsheet would take it for a formula, or unquote it into one.
inline std::string spreadsheet_safe(std::string text) {
  text = one_line(std::move(text));
  const size_t start = text.find_first_not_of(' ');
  return text != "-" && start != std::string::npos && start == text.find_first_of("=+-@\"") ? "'" + text : text;
}

/// Prints aligned columns. The first `text_columns` are set left, and the numbers after them right.
inline void print_table(Rows rows, size_t text_columns) {
  std::vector<size_t> widths;
  for (auto& row : rows) {
    for (size_t i = 0; i < std::min(text_columns, row.size()); ++i) row[i] = spreadsheet_safe(std::move(row[i]));
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line +=
          i < text_columns ? fmt::format("{:<{}}  ", row[i], widths[i]) : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    fmt::print("{}\n", one_line(line.substr(0, line.find_last_not_of(' ') + 1)));
  }
}

}  // namespace tarn::cli
