#pragma once

#include <array>

#include "data/csv/fields.hpp"
#include "tarn/data.hpp"

namespace tarn::csv {

/// What the first rows of a file show.
struct Heading {
  char separator = ',';
  /// The number of columns; 0 if there are no rows of numbers.
  size_t width = 0;
  /// Empty without a header.
  std::vector<std::string> names{};
  /// The line of the first row after titles and the header.
  int64_t first_line = 1;
  /// The columns that hold text in most rows.
  std::vector<size_t> text_columns{};
};

/// Errors name `source`.
Heading read_heading(std::string_view text, const DataOptions& options, const std::string& source);

/// Fewer rows show nothing about their columns.
constexpr size_t kTellingRows = 8;

/// The names that mark a column of labels, likeliest first.
constexpr std::array<std::string_view, 5> kLabelNames{"label", "labels", "class", "target", "y"};

}  // namespace tarn::csv
