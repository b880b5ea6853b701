// Finds the column of labels. Names are the best evidence. Failing those, it is the first or the last column, and the
// values must show which.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>

#include "config/text.hpp"
#include "data/layout/tables.hpp"
#include "data/readers.hpp"

namespace tarn::csv {
namespace {

/// How much a column's values look like the model's classes.
enum class Likeness : uint8_t { None, FewValues, SomeClasses, AllClasses };

/// A column's fields, in a large file from stretches all over it, since rows are often sorted by class.
std::vector<std::string_view> sample_column(std::string_view text, const Heading& heading, size_t column) {
  constexpr size_t kStretches = 64;
  constexpr size_t kStretchBytes = 1 << 16;
  std::vector<std::string_view> fields;
  const size_t step = std::max(text.size() / kStretches, kStretchBytes);
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start + kStretchBytes), text.size());
    Records records(text.substr(start, end - start), heading.separator);
    for (Record record; records.next(record);) {
      const bool is_row = (start > 0 || record.line >= heading.first_line) && record.filled <= heading.width &&
                          record.fields.size() >= heading.width;
      if (is_row && !record.fields[column].empty()) fields.push_back(record.fields[column]);
    }
    start = text.find_first_of("\r\n", start + step);
  }
  return fields;
}

struct Profile {
  size_t rows = 0;
  bool constant = false;
  Likeness likeness = Likeness::None;
};

Likeness likeness_of(const std::set<double>& values, size_t rows, const LabelSearch& search) {
  const std::vector<std::string>& names = search.options.classes;
  const auto is_whole_value = [](double value) { return value == std::floor(value); };
  if (values.empty() || (search.options.regression != false && !std::ranges::all_of(values, is_whole_value))) {
    return Likeness::None;
  }
  const int64_t count = std::ssize(values);
  const auto room = static_cast<double>(search.classes > 0 ? search.classes : count);
  const auto named = std::ranges::count_if(names, [&](const std::string& name) {
    const auto number = whole_number(name);
    return number && values.contains(static_cast<double>(*number));
  });
  const bool valid = named == count || (*values.begin() >= 0 && *values.rbegin() <= room);
  if (count == 1) return valid && !names.empty() ? Likeness::FewValues : Likeness::None;
  if (count == search.classes) return Likeness::AllClasses;
  if (valid && search.classes == 0) return Likeness::AllClasses;
  if (valid) return Likeness::SomeClasses;
  // Somewhat more values than classes may mean that the model is wrong, and not the column.
  const bool few = search.classes > 0 ? count <= 2 * search.classes : 2 * values.size() <= rows;
  return few ? Likeness::FewValues : Likeness::None;
}

Profile profile_of(const LabelSearch& search, size_t column) {
  std::set<double> values;
  size_t rows = 0;
  for (const std::string_view field : sample_column(search.text, search.heading, column)) {
    if (const auto number = Numbers().read(field)) values.insert(*number);
    ++rows;
  }
  Profile profile{rows, values.size() == 1};
  if (!search.regression) {
    profile.likeness = likeness_of(values, rows, search);
  } else if (!profile.constant && !counts_rows(search.text, search.heading, column)) {
    profile.likeness = Likeness::AllClasses;
  }
  return profile;
}

std::optional<size_t> column_called(const LabelSearch& search, std::string_view name) {
  const std::vector<std::string>& names = search.heading.names;
  if (names.empty()) return std::nullopt;
  auto found = std::ranges::find_if(search.free, [&](size_t column) { return names[column] == name; });
  if (found == search.free.end()) {
    found = std::ranges::find_if(search.free, [&](size_t column) { return equal_ignoring_case(names[column], name); });
  }
  return found == search.free.end() ? std::nullopt : std::optional(*found);
}

/// What "pixel0" and "pixel12" have in common, or "a" and "b".
std::string series_of(std::string name) {
  if (name.size() == 1) return {};
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

/// The one column whose name is not of the series that all others form.
std::optional<size_t> odd_one_out(const LabelSearch& search) {
  if (search.heading.names.empty() || search.free.size() < 3) return std::nullopt;
  std::map<std::string, std::vector<size_t>> series;
  for (const size_t column : search.free) series[series_of(search.heading.names[column])].push_back(column);
  for (const auto& [stem, columns] : series) {
    if (series.size() == 2 && columns.size() == 1) return columns.front();
  }
  return std::nullopt;
}

bool suggests_label(const LabelSearch& search, size_t column) {
  if (search.heading.names.empty()) return false;
  const std::string& name = search.heading.names[column];
  const auto is_telling = [](const std::string& word) { return is_one_of(word, {"label", "target"}); };
  return std::ranges::any_of(words_of(name), is_telling) ||
         is_one_of(name, {"class_id", "category", "digit", "species", "kind", "diagnosis", "outcome", "output",
                          "result", "response", "price"});
}

/// Whether a named column between the first and the last holds all classes. Among many, one would by chance.
bool has_inner_fit(const LabelSearch& search) {
  constexpr size_t kMostColumns = 32;
  if (search.heading.names.empty() || search.free.size() > kMostColumns) return false;
  return std::any_of(search.free.begin() + 1, search.free.end() - 1,
                     [&](size_t column) { return profile_of(search, column).likeness == Likeness::AllClasses; });
}

}  // namespace

bool has_rival_names(const LabelSearch& search) {
  const auto target = column_called(search, "target");
  return target && !std::ranges::binary_search(search.heading.text_columns, *target) &&
         column_called(search, "class") && !column_called(search, "label") && !column_called(search, "labels");
}

bool counts_rows(std::string_view text, const Heading& heading, size_t column) {
  constexpr size_t kEnough = 64;
  Records records(text, heading.separator);
  std::optional<int64_t> before;
  size_t rows = 0;
  for (Record record; rows < kEnough && records.next(record);) {
    if (record.line < heading.first_line || column >= record.filled) continue;
    const auto number = whole_number(record.fields[column]);
    if (!number || *number < 0 || (before && *number - 1 != *before)) return false;
    before = number;
    ++rows;
  }
  return rows >= kTellingRows;
}

std::optional<LabelGuess> find_marked_label(const LabelSearch& search) {
  for (const std::string_view name : kLabelNames) {
    const auto column = column_called(search, name);
    if (!column) continue;
    const bool is_text = std::ranges::binary_search(search.heading.text_columns, *column);
    const bool is_coordinate = name == "y" && !is_text && search.free.size() > 2 && column_called(search, "x") &&
                               (column_called(search, "z") || profile_of(search, *column).likeness == Likeness::None) &&
                               *column != search.free.front() && *column != search.free.back();
    if (!is_coordinate) return LabelGuess{*column, "of its name"};
  }
  std::vector<size_t> texts;
  std::ranges::set_intersection(search.heading.text_columns, search.free, std::back_inserter(texts));
  return texts.size() == 1 ? std::optional(LabelGuess{texts.front(), "it alone holds text"}) : std::nullopt;
}

std::optional<LabelGuess> infer_label(const LabelSearch& search) {
  constexpr std::string_view kFits = "its values fit the classes";
  const size_t first = search.free.front();
  const size_t last = search.free.back();
  const LabelGuess by_default{first, "it comes first"};
  if (first == last || std::ranges::binary_search(search.heading.text_columns, first)) return by_default;
  if (const auto odd = odd_one_out(search); odd && profile_of(search, *odd).likeness != Likeness::None) {
    return LabelGuess{*odd, "the other names form a series"};
  }
  const Profile front = profile_of(search, first);
  const Profile back = profile_of(search, last);
  if (const bool at_front = suggests_label(search, first); at_front != suggests_label(search, last)) {
    if ((at_front ? front : back).likeness != Likeness::None) return LabelGuess{at_front ? first : last, "of its name"};
  }
  if (search.regression) {
    // Any numbers could be targets. Only files without a header have a custom.
    const bool customary = search.heading.names.empty() && front.likeness != Likeness::None;
    return customary || front.rows < kTellingRows ? std::optional(by_default) : std::nullopt;
  }
  if (front.likeness > back.likeness) {
    const bool has_rival =
        front.likeness != Likeness::AllClasses && front.rows >= kTellingRows && has_inner_fit(search);
    return has_rival ? std::nullopt : std::optional(LabelGuess{first, kFits});
  }
  if (front.rows < kTellingRows) return by_default;
  if (front.likeness == Likeness::None && back.likeness >= Likeness::SomeClasses) return LabelGuess{last, kFits};
  // If neither fits, reading the first names the row at fault.
  return back.likeness == Likeness::None && !front.constant ? std::optional(by_default) : std::nullopt;
}

}  // namespace tarn::csv
