// Finds the separator, titles and the header.
#include <algorithm>
#include <map>

#include "config/text.hpp"
#include "data/layout/tables.hpp"
#include "tensor/fail.hpp"

namespace tarn::csv {
namespace {

constexpr size_t kSampledRows = 64;

struct Row : Record {
  /// The fields that are values, such as numbers or names of files, and their count.
  std::vector<bool> is_value;
  size_t values = 0;
};
using Rows = std::vector<Row>;
using IsValue = std::function<bool(std::string_view)>;

Rows sample_rows(std::string_view text, char separator, const IsValue& is_value) {
  Records records(text, separator);
  Rows rows;
  size_t fields = 0;
  for (Row row; rows.size() < kSampledRows && fields < 3 * Record::kMaxFields && records.next(row);) {
    row.is_value.clear();
    std::ranges::transform(row.fields, std::back_inserter(row.is_value), is_value);
    row.values = static_cast<size_t>(std::count(row.is_value.begin(), row.is_value.end(), true));
    fields += rows.emplace_back(row).fields.size();
  }
  return rows;
}

/// The separator that yields the most values. The comma comes late, as it may be a decimal mark.
char find_separator(std::string_view text, const IsValue& is_value) {
  char best = ',';
  size_t most = 0;
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    size_t numbers = 0;
    for (const Row& row : sample_rows(text, separator, is_value)) numbers += row.filled > 1 ? row.values : 0;
    // Words in a title or a label must not make the space win.
    if (numbers > (separator == ' ' ? 2 * most : most)) {
      most = numbers;
      best = separator;
    }
  }
  return best;
}

/// A row of data that has as many fields as most do; null if there is none.
const Row* typical_row(const Rows& rows) {
  const size_t most = std::ranges::max(rows, {}, &Row::values).values;
  std::map<size_t, size_t> votes;
  for (const Row& row : rows) votes[row.filled] += row.values > 0 ? 1 + (2 * row.values > most) : 0;
  const Row* best = nullptr;
  for (const Row& row : rows) {
    if (row.values == 0) continue;
    if (best == nullptr || votes[row.filled] > votes[best->filled] ||
        (row.filled == best->filled && row.values >= best->values)) {
      best = &row;
    }
  }
  return best;
}

/// Whether the fields after the first count up from 0 or 1, as the column names that pandas makes up do.
bool counts_up(const Row& row, int64_t second) {
  for (size_t i = 1; i < row.filled; ++i) {
    if (whole_number(row.fields[i]) != second++) return false;
  }
  return row.filled > 2;
}

bool names_label(const Row& row, const Row& typical, const Preprocessing& options) {
  for (size_t i = 0; i < row.filled; ++i) {
    const auto is_it = [&](std::string_view name) { return !name.empty() && equal_ignoring_case(name, row.fields[i]); };
    // Among numbers, a "y" in a column of text is a label that means yes.
    if (is_it("y") && row.values > 0 && (i >= typical.filled || !typical.is_value[i])) continue;
    if (std::ranges::any_of(kLabelNames, is_it) || std::ranges::any_of(options.label, is_it, &Column::name))
      return true;
  }
  return false;
}

bool is_all_missing(const Row& row, const Row& typical) {
  // The letter case counts: "Na" is sodium.
  constexpr std::array<std::string_view, 9> kMarks{"NA", "NaN", "nan", "N/A", "n/a", "#N/A", "null", "NULL", "?"};
  const auto is_mark = [&](std::string_view field) { return std::ranges::count(kMarks, field) > 0; };
  return static_cast<size_t>(std::ranges::count_if(row.fields, is_mark)) >= typical.values;
}

/// Whether later rows have all of a row's other fields too. It is then data whose values are bad, and no header.
bool recurs(const Row& row, const Rows& rows, const Row& typical) {
  for (size_t i = 0; i < typical.filled; ++i) {
    const auto same = [&](const Row& other) {
      return &other > &row && i < other.filled && other.fields[i] == row.fields[i];
    };
    if (!typical.is_value[i] && std::ranges::none_of(rows, same)) return false;
  }
  return typical.values < typical.filled;
}

/// Whether a row has three or more numbers, each above the one before.
bool rises(const Row& row) {
  std::vector<double> numbers;
  for (const std::string_view field : row.fields) {
    if (const auto number = Numbers().read(field)) numbers.push_back(*number);
  }
  return numbers.size() > 2 && numbers.size() == row.values &&
         std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end();
}

/// As in "0,1,2,3": it is too long to be chance, or other rows have numbers of another kind.
bool could_be_counted_names(const Row& row, const Rows& rows) {
  constexpr size_t kUnlikelyCount = 10;
  if (row.fields[0] != "0" || !counts_up(row, 1)) return false;
  const auto is_small = [&](std::string_view field) {
    const auto number = whole_number(field);
    return number && *number >= 0 && *number < std::ssize(row.fields);
  };
  const auto is_alike = [&](const Row& other) { return &other != &row && std::ranges::all_of(other.fields, is_small); };
  return row.filled >= kUnlikelyCount || (rows.size() >= kTellingRows && std::ranges::none_of(rows, is_alike));
}

/// As in "species,400,500,600": it alone rises, and no other row has its text.
bool could_be_numeric_names(const Row& row, const Rows& rows) {
  const auto text = std::ranges::find_if_not(row.fields, is_number);
  if (rows.size() < kTellingRows || text == row.fields.end() || !rises(row)) return false;
  return std::ranges::none_of(rows, [&](const Row& other) {
    return &other != &row && (rises(other) || std::ranges::count(other.fields, *text) > 0);
  });
}

const Row* find_header(const Rows& rows, const Row& typical, const Preprocessing& options, const std::string& source) {
  if (options.header == false) return nullptr;
  const Row* header = nullptr;
  bool names_labels = false;
  for (const Row& row : rows) {
    const bool is_wide = row.filled >= typical.filled;
    if (names_labels && 2 * row.values > typical.values) break;
    if (2 * row.filled > typical.filled && names_label(row, typical, options)) {
      if (is_wide) return &row;
      header = &row;  // unless it is a title, and a wider row of names follows
      names_labels = true;
    }
    if (!is_wide) continue;
    if (row.values == 0) {
      if (options.header != true && (is_all_missing(row, typical) || recurs(row, rows, typical))) break;
      header = &row;
    } else if (header == nullptr && (options.header || (row.fields[0].empty() && counts_up(row, 0)))) {
      return &row;
    } else if (header == nullptr && could_be_counted_names(row, rows)) {
      fail("{}:{}: 0, 1, 2 and so on could be names or values. Set data.header.", source, row.line);
    } else if (header == nullptr && could_be_numeric_names(row, rows)) {
      fail("{}:{}: these rising numbers could be names or values. Set data.header.", source, row.line);
    } else if (2 * row.values > typical.values) {
      break;
    }
  }
  return header;
}

}  // namespace

bool is_number(std::string_view field) { return Numbers().read(field).has_value(); }

Heading read_heading(std::string_view text, const Preprocessing& options, const std::string& source,
                     const IsValue& is_value) {
  Heading heading{options.separator.empty() ? find_separator(text, is_value) : options.separator.front()};
  const Rows rows = sample_rows(text, heading.separator, is_value);
  const Row* typical = rows.empty() ? nullptr : typical_row(rows);
  if (typical == nullptr) return heading;
  if (typical->fields.size() == Record::kMaxFields && typical->problem != nullptr) {
    fail("{}:{}: {}", source, typical->line, typical->problem);
  }
  heading.width = typical->filled;
  if (const Row* header = find_header(rows, *typical, options, source)) {
    heading.first_line = header->line + 1;
    for (size_t i = 0; i < header->filled; ++i) heading.names.push_back(text_of(header->fields[i]));
    // NumPy's savetxt marks the header as a comment.
    if (heading.names[0].starts_with("# ")) heading.names[0].erase(0, 2);
    if (heading.names[0] == "#" && heading.separator == ' ') heading.names.erase(heading.names.begin());
    heading.width = heading.names.size();
  } else {
    heading.first_line = std::ranges::find_if(rows, [&](const Row& row) {
                           return row.filled >= typical->filled || 2 * row.values > typical->values ||
                                  (row.filled > 1 && row.is_value[0]);
                         })->line;
  }
  for (size_t i = 0; i < heading.width; ++i) {
    int64_t texts_ahead = 0;
    for (const Row& row : rows) {
      if (row.line < heading.first_line || i >= row.filled || row.fields[i].empty()) continue;
      texts_ahead += row.is_value[i] ? -1 : 1;
    }
    if (texts_ahead > 0) heading.text_columns.push_back(i);
  }
  return heading;
}

}  // namespace tarn::csv
