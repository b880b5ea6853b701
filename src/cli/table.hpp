#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tarn/predict.hpp"

namespace tarn::cli {

using Rows = std::vector<std::vector<std::string>>;

/// Prints aligned columns. The first `text_columns` are set left, and the numbers after them right.
inline void print_table(Rows rows, size_t text_columns) {
  std::vector<size_t> widths;
  for (auto& row : rows) {
    for (std::string& field : row) field = spreadsheet_safe(std::move(field));
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line +=
          i < text_columns ? fmt::format("{:<{}}  ", row[i], widths[i]) : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace tarn::cli
