#include "data/csv/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "config/text.hpp"
#include "data/layout/tables.hpp"
#include "data/readers.hpp"
#include "data/splits/held_out.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::csv {
namespace {

std::string_view checked_text(std::string_view text, const std::string& source) {
  text = utf8_text(text, source);
  if (text.substr(0, 256).find('\0') != std::string_view::npos) {
    fail("{}: is not text in UTF-8. Unpack it, or save it as CSV.", source);
  }
  return text.substr(0, text.size() - text.ends_with('\x1a'));  // the end-of-file mark of DOS
}

/// Names that tools give to a column of row numbers.
bool is_row_number(std::string_view name) { return is_one_of(name, {"", "id", "Unnamed: 0"}); }

/// The same for "Sepal Length" and "sepal_length".
std::string loose_name(std::string_view name) { return fmt::format("{}", fmt::join(words_of(composed(name)), " ")); }

}  // namespace

Table::Table(const std::filesystem::path& path, const Preprocessing& options, Use use, bool regression, int64_t classes)
    : source_(path_text(path)),
      options_(options),
      use_(use),
      regression_(regression),
      classes_(options.classes.empty() ? classes : std::ssize(options.classes)),
      file_(path),
      text_(checked_text(file_.text(), source_)),
      heading_(read_heading(text_, options, source_)) {
  if (heading_.width == 0) fail("{}: found no rows of numbers", source_);
  if (use == Use::Training && !options.header && (heading_.names.empty() || heading_.first_line > 2)) {
    note(fmt::format("the samples start on line {}, {} header (data.header)", heading_.first_line,
                     heading_.names.empty() ? "with no" : "after the"));
  }
  for (size_t column = 0; column < heading_.names.size(); ++column) {
    exact_names_.emplace(heading_.names[column], column);
    loose_names_.emplace(loose_name(heading_.names[column]), column);
  }
  choose_columns();
  const Shape shape(options.shape);
  if (values_.empty() || (!options.shape.empty() && std::ssize(values_) != shape.elements())) {
    const bool guessed = options.label.empty() && has_labels();
    fail(
        "{}: has {} columns of values, but a sample of {} needs {}. Change model.input, or list columns in "
        "data.ignore.{}",
        source_, values_.size(), shape.str(), shape.elements(),
        guessed ? fmt::format(" If the label is not {}, set data.label.", describe(labels_.front())) : "");
  }
  if (use == Use::Training && options.columns.empty() && counts_rows(text_, heading_, values_.front())) {
    const std::string doubt = describe(values_.front()) + " counts the rows, but is read as a value";
    // In a table that is sorted by class, it would give the labels away.
    if (!regression && !heading_.names.empty() && values_.size() > 1)
      fail("{}: {}. List it in data.ignore, or if it is one, list all values in data.columns.", source_, doubt);
    note(doubt + ". If it is none, list it in data.ignore");
  }
}

std::optional<size_t> Table::find(const Column& column) const {
  if (column.name.empty()) {
    const auto width = static_cast<int64_t>(heading_.width);
    if (column.position < -width || column.position >= width) return std::nullopt;
    return to_size((column.position + width) % width);
  }
  if (exact_names_.contains(column.name)) return exact_names_.lower_bound(column.name)->second;
  const std::string loose = loose_name(column.name);
  return loose_names_.contains(loose) ? std::optional(loose_names_.lower_bound(loose)->second) : std::nullopt;
}

size_t Table::require(const Column& column, std::string_view key) const {
  if (const auto position = find(column)) return *position;
  if (column.name.empty())
    fail("{}: data.{} is {}, but there are {} columns", source_, key, column.position, heading_.width);
  if (heading_.names.empty()) fail("{}: data.{} names \"{}\", but there is no header", source_, key, column.name);
  constexpr size_t kListed = 30;
  fail("{}: has no column \"{}\" for data.{}. {}", source_, column.name, key,
       heading_.width <= kListed ? suggest(column.name, heading_.names) : "Check its header.");
}

std::string Table::describe(size_t column) const {
  return heading_.names.empty() ? fmt::format("field {}", column + 1) : "column " + excerpt(heading_.names[column]);
}

/// A later file may order the columns otherwise.
void Table::find_named_values() {
  const auto is_there = [&](const std::string& name) { return !name.empty() && find({name}); };
  if (use_ != Use::Training && (options_.columns.empty() || heading_.names.empty())) return;
  if (use_ != Use::Training && std::ranges::none_of(options_.columns, is_there)) {
    fail("{}: has none of the model's columns ({}). List its own ({}) in data.columns, in the model's order.", source_,
         some_of(options_.columns), some_of(heading_.names));
  }
  std::vector<bool> used(heading_.width);
  for (const std::string& name : options_.columns) {
    const size_t column = values_.emplace_back(require({name}, "columns"));
    if (exact_names_.count(heading_.names[column]) > 1 || (used[column] && heading_.names[column] != name)) {
      fail("{}: cannot tell which column is {}. Give each its own name.", source_, excerpt(name));
    }
    used[column] = true;
  }
}

void Table::leave_out_row_numbers(std::vector<bool>& taken) {
  if (heading_.names.empty()) return;
  const auto leave_out = [&](size_t column) {
    taken[column] = true;
    const auto is_it = [&](const Column& label) { return find(label) == column; };
    if (use_ == Use::Training && std::ranges::none_of(options_.label, is_it)) {
      note(describe(column) + " is taken to number the rows, and left out");
    }
  };
  for (size_t column = 0; column < heading_.width; ++column) {
    if (!taken[column] && is_row_number(heading_.names[column])) leave_out(column);
  }
  // A first column of any name may do so too, if the model has no place for it.
  const int64_t needed = std::max<int64_t>(std::ssize(options_.label), 1) + Shape(options_.shape).elements();
  const bool surplus = !options_.shape.empty() && std::ranges::count(taken, false) + std::ssize(values_) > needed;
  if (surplus && !taken[0] && counts_rows(text_, heading_, 0)) leave_out(0);
}

void Table::choose_labels(const std::vector<bool>& taken) {
  for (const Column& column : options_.label) labels_.push_back(require(column, "label"));
  if (!labels_.empty()) return;
  LabelSearch search{text_, heading_, options_, {}, regression_, classes_};
  for (size_t column = 0; column < heading_.width; ++column) {
    if (!taken[column]) search.free.push_back(column);
  }
  if (search.free.empty()) fail("{}: no column is left for the label", source_);
  if (use_ == Use::Training && has_rival_names(search)) {
    fail(R"({}: the label could be "class" or "target". Set data.label.)", source_);
  }
  std::optional<LabelGuess> guess = find_marked_label(search);
  if (!guess && use_ != Use::Training && values_.empty()) {
    const size_t position = std::min(to_size(options_.label_position.value_or(0)), search.free.size() - 1);
    guess = {search.free[position], options_.label_position ? "it was there in training" : "it comes first"};
  }
  if (!guess) guess = infer_label(search);
  if (!guess) {
    fail(
        "{}: cannot tell whether the label is {}, {} or another. Set data.label to its name or position: 0 is the "
        "first, and -1 the last.",
        source_, describe(search.free.front()), describe(search.free.back()));
  }
  labels_ = {guess->column};
  if (use_ == Use::Training || (search.free.size() > 1 && !find({"label"}))) {
    note(fmt::format("{} is taken as the label, because {} (data.label)", describe(guess->column), guess->reason));
  }
}

void Table::choose_columns() {
  find_named_values();
  const bool named = !values_.empty();
  std::vector<bool> taken(heading_.width);
  for (const size_t column : values_) taken[column] = true;
  const auto wanted = to_size(Shape(options_.shape).elements());
  // Later files may come without labels and other extras, and positions then mean nothing.
  for (const Column& column : options_.ignore) {
    const bool applies = column.name.empty() ? heading_.width != wanted && find(column) : find(column).has_value();
    if (use_ == Use::Training || applies) taken[require(column, "ignore")] = true;
  }
  if (is_group_column(options_.groups))
    group_ = use_ == Use::Training ? require({options_.groups}, "groups") : find({options_.groups});
  if (group_) taken[*group_] = true;
  leave_out_row_numbers(taken);

  const auto spare = [&] { return to_size(std::ranges::count(taken, false)); };
  const bool label_found = std::ranges::all_of(options_.label, [&](const Column& column) { return !!find(column); });
  const bool labelled =
      named ? use_ == Use::Testing && spare() > 0 && label_found : spare() != wanted || find({"label"});
  if (use_ == Use::Training || labelled) choose_labels(taken);
  for (const size_t column : labels_) taken[column] = true;
  if (use_ == Use::Prediction) labels_.clear();

  // Columns of text are remarks if the others are just what the model takes.
  const auto texts = std::ranges::count_if(heading_.text_columns, [&](size_t column) { return !taken[column]; });
  if (!options_.shape.empty() && spare() == wanted + to_size(texts)) {
    std::vector<std::string> remarks;
    for (const size_t column : heading_.text_columns) {
      if (!taken[column]) remarks.push_back(describe(column));
      taken[column] = true;
    }
    if (use_ == Use::Training && texts > 0) note("left out for holding text: " + some_of(remarks));
  }
  for (size_t column = 0; column < heading_.width && !named; ++column) {
    if (!taken[column]) values_.push_back(column);
  }
}

std::vector<std::string> Table::value_names() const {
  if (heading_.names.empty()) return {};
  std::vector<std::string> names;
  names.reserve(values_.size());
  for (const size_t column : values_) names.push_back(heading_.names[column]);
  const bool usable =
      std::ranges::all_of(names, is_valid_name) && std::set(names.begin(), names.end()).size() == names.size();
  return usable ? names : std::vector<std::string>();
}

int64_t Table::label_position() const {
  return std::ranges::count_if(values_, [&](size_t column) { return column < labels_.front(); });
}

std::string Table::recipe() const {
  return fmt::format("csv {} {} {} {} {} {} {} / {} / {}", heading_.separator, heading_.first_line, heading_.width,
                     options_.decimal, options_.skip_bad, regression_, options_.regression == false,
                     fmt::join(labels_, " "), fmt::join(values_, " "));
}

std::string Table::parse(const Record& record, Numbers& numbers, Sample& sample) const {
  if (record.problem != nullptr) return record.problem;
  if (record.filled > heading_.width || record.fields.size() < heading_.width) {
    return fmt::format("the row has {} fields, but the table has {} columns", record.filled, heading_.width);
  }
  if (group_) sample.group = text_of(record.fields[*group_]);
  const auto read_all = [&](const std::vector<size_t>& columns, std::vector<float>& values) -> std::string {
    values.clear();
    for (const size_t column : columns) {
      const std::string_view field = record.fields[column];
      if (const auto number = numbers.read(field)) {
        values.push_back(static_cast<float>(*number));
      } else if (field.empty()) {
        return describe(column) + " is empty";
      } else {
        return fmt::format("{} holds {}, which {}", describe(column), excerpt(field),
                           Numbers().read(field)
                               ? fmt::format("does not fit the decimal mark \"{}\" (data.decimal)", numbers.decimal())
                               : "is not a finite number");
      }
    }
    return {};
  };
  if (std::string problem = read_all(values_, sample.values); !problem.empty() || labels_.empty()) return problem;
  if (regression_) return read_all(labels_, sample.targets);

  sample.label = text_of(record.fields[labels_.front()]);
  if (!is_valid_name(sample.label)) return sample.label.empty() ? "the label is empty" : "the label is not in UTF-8";
  const auto number = whole_number(sample.label) ? std::nullopt : Numbers().read(sample.label);
  if (number && *number == std::floor(*number)) {
    sample.label = fmt::format("{:.0f}", *number);  // tools write the class 3 as 3.0
  } else if (number && options_.regression != false) {
    return fmt::format("the label {} is not a class. Name another column in data.label, or set data.regression = true",
                       excerpt(sample.label));
  }
  return {};
}

void Table::read(BadItems& bad, const std::function<bool(const Sample&)>& visit) const {
  Records records(text_, heading_.separator);
  Numbers numbers(options_.decimal.empty() ? '\0' : options_.decimal.front());
  Sample sample;
  int64_t doubt_line = 0;
  bool seen_total = false;
  for (Record record; records.next(record);) {
    if (record.line < heading_.first_line) continue;
    // Files that were joined repeat their header.
    if (std::ranges::equal(std::span(record.fields).first(record.filled), heading_.names)) continue;
    sample.line = record.line;
    // A last row that is the only one to start with such a word sums up the others.
    Record next;
    const bool is_total = is_one_of(record.fields[0], {"total", "totals", "sum", "grand total"}) &&
                          !std::exchange(seen_total, true) && !Records(records).next(next);
    const std::string problem = is_total ? "the row seems to hold totals" : parse(record, numbers, sample);
    if (!problem.empty()) {
      bad.add(fmt::format("{}:{}: {}", source_, record.line, problem));
    } else if (!visit(sample)) {
      return;
    }
    if (doubt_line == 0 && !numbers.doubt().empty()) doubt_line = record.line;
  }
  if (!numbers.doubt().empty() && numbers.decimal() != (heading_.separator == ';' ? ',' : '.')) {
    fail("{}:{}: {} could be a fraction or thousands. Set data.decimal to \".\" or \",\".", source_, doubt_line,
         excerpt(numbers.doubt()));
  }
}

}  // namespace tarn::csv
