#pragma once

#include <array>
#include <functional>

#include "data/csv/fields.hpp"
#include "data/preprocessing.hpp"

namespace tarn::csv {

/// What the first rows of a file show.
struct Heading {
  char separator = ',';
  /// The number of columns; 0 if there are no rows of data.
  size_t width = 0;
  /// Empty without a header.
  std::vector<std::string> names{};
  /// The line of the first row after titles and the header.
  int64_t first_line = 1;
  /// The columns that hold text in most rows.
  std::vector<size_t> text_columns{};
};

bool is_number(std::string_view field);

/// Rows of data are told from titles and the header by the fields for which `is_value` holds. Errors name `source`.
Heading read_heading(std::string_view text, const Preprocessing& options, const std::string& source,
                     const std::function<bool(std::string_view)>& is_value = is_number);

/// Fewer rows show nothing about their columns.
constexpr size_t kTellingRows = 8;

/// The names that mark a column of labels, likeliest first.
constexpr std::array<std::string_view, 5> kLabelNames{"label", "labels", "class", "target", "y"};

}  // namespace tarn::csv
