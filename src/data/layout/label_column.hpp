#pragma once

#include "data/layout/heading.hpp"

namespace tarn::csv {

/// A table whose column of labels the options do not name.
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

}  // namespace tarn::csv
