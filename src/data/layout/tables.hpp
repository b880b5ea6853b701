#pragma once

#include <array>
#include <functional>

#include "data/csv/fields.hpp"
#include "data/folders.hpp"
#include "data/layout/layout.hpp"
#include "data/preprocessing.hpp"

/// The layout of tables: their header, and which columns hold the labels or the names of files.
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

/// A table whose column of labels `data.label` does not name.
struct LabelSearch {
  std::string_view text;
  const Heading& heading;
  const Preprocessing& options;
  /// The columns that it could be, rising; at least one.
  std::vector<size_t> free;
  bool regression;
  /// How many classes the model has; 0 if not known.
  int64_t classes;
};

struct LabelGuess {
  size_t column;
  /// Why, to follow "because".
  std::string_view reason;
};

/// Whether there is both a "class" and a "target" of numbers, either of which could be the label.
bool has_rival_names(const LabelSearch& search);
/// The column that is called as labels are, or is the only one of text.
std::optional<LabelGuess> find_marked_label(const LabelSearch& search);
/// The column that the other names and the values single out. Nothing if they leave a doubt.
std::optional<LabelGuess> infer_label(const LabelSearch& search);

/// Whether a column goes up by one from row to row.
bool counts_rows(std::string_view text, const Heading& heading, size_t column);

/// A CSV file with a column of file names.
struct FileTable {
  struct Line {
    std::string place;
    /// The position in the index.
    size_t file;
    /// As many as there are names.
    std::vector<std::string> fields;
  };

  /// Reads `layout.targets`. Rows without a file go to `bad`.
  FileTable(const FileIndex& index, const Layout& layout, const Preprocessing& options, BadItems& bad);

  /// Throws if there is no such column.
  size_t find(const Column& column) const;

  std::string source;
  /// The header's, or else the columns' numbers.
  std::vector<std::string> names;
  bool has_header = false;
  size_t file_column = 0;
  std::vector<Line> lines;
};

}  // namespace tarn::csv
