#include "data/csv/signals.hpp"

#include <cmath>
#include <cstring>
#include <set>

#include "config/text.hpp"
#include "system/paths.hpp"

namespace tarn::csv {
namespace {

constexpr size_t kMostLabels = 64;

bool has_word_of(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words_of(name), [&](const std::string& word) { return is_one_of(word, words); });
}

bool names_time(std::string_view name) {
  return has_word_of(name, {"time", "timestamp", "date", "datetime"}) || is_one_of(name, {"t", "seconds", "ms"});
}

struct ColumnProfile {
  void add(std::string_view field) {
    const std::optional<double> number = Numbers().read(field);
    texts += number ? 0 : 1;
    has_fractions |= number && *number != std::floor(*number);
    falls |= number < std::exchange(last_number, number);
    changes += std::exchange(last, field) != field ? 1 : 0;
    if (values.size() <= kMostLabels) values.insert(field);
  }

  std::set<std::string_view> values;
  std::string_view last;
  std::optional<double> last_number;
  int64_t changes = 0;
  int64_t texts = 0;
  bool has_fractions = false;
  bool falls = false;
};

std::string describe_columns(const std::vector<Column>& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), [](const Column& column) { return encode(column).str(); });
  return some_of(names);
}

/// With a sample that is one row.
Preprocessing for_rows(Preprocessing options) {
  options.shape.resize(1);
  return options;
}

}  // namespace

bool is_signal_table(const std::filesystem::path& path, const Preprocessing& options) {
  return options.shape.size() == 2 &&
         (format_of_file(path) == "csv" ||
          (has_extension(path, {".txt"}) && !has_word_of(path_text(path.stem()), {"readme", "license"})));
}

SignalColumns::SignalColumns(const std::filesystem::path& path, const Preprocessing& options) {
  const MappedFile file(path);
  const std::string_view text = utf8_text(file.text(), path_text(path));
  const Heading heading = read_heading(text, options, path_text(path));
  if (heading.width == 0) fail("{}: found no rows of numbers", path_text(path));
  std::vector<ColumnProfile> profiles(heading.width);
  Records records(text, heading.separator);
  for (Record record; records.next(record);) {
    if (record.line < heading.first_line || record.fields.size() < heading.width) continue;
    for (size_t at = 0; at < heading.width; ++at) profiles[at].add(record.fields[at]);
    ++rows;
  }
  const auto column_at = [&](size_t at) {
    return Column{heading.names.empty() ? "" : heading.names[at], static_cast<int64_t>(at)};
  };
  const auto is_among = [&](size_t at, const std::vector<Column>& given) {
    return std::ranges::any_of(given, [&](const Column& one) {
      return one.name.empty() ? to_size(one.position + (one.position < 0 ? std::ssize(profiles) : 0)) == at
                              : words_of(one.name) == words_of(column_at(at).name);
    });
  };
  std::vector<size_t> free;
  std::vector<size_t> steady;
  std::vector<size_t> named;
  std::vector<size_t> constant;
  for (size_t at = 0; at < profiles.size(); ++at) {
    const ColumnProfile& own = profiles[at];
    const std::string name = column_at(at).name;
    const bool has_few = own.values.size() <= kMostLabels;
    const bool is_time = names_time(name) || (!has_few && !own.falls && at < 2);
    const bool is_aside = is_time || is_among(at, options.ignore) ||
                          (!name.empty() && equal_ignoring_case(name, options.groups)) ||
                          has_word_of(name, {"id", "subject", "user", "participant", "patient", "session", "trial"});
    has_time |= names_time(name);
    const bool is_steady = has_few && !own.has_fractions && 4 * own.changes <= rows + 4;
    const bool is_named = has_word_of(name, {"label", "labels", "class", "target", "activity", "state", "stage"});
    if (options.label.empty() ? is_named && has_few && !is_among(at, options.ignore) : is_among(at, options.label))
      named.push_back(at);
    if (is_steady && !is_aside && own.values.size() > 1) steady.push_back(at);
    if (own.values.size() == 1 && own.texts > 0 && !own.last.empty() && !is_aside) constant.push_back(at);
    if (std::ranges::count(options.columns, name) > 0 || (options.columns.empty() && !is_aside && 2 * own.texts < rows))
      free.push_back(at);
  }
  if (!options.label.empty() && named.size() != 1)
    fail("{}: data.label must be one of its columns, got {}", path_text(path), encode(options.label).str());
  const std::vector<size_t>& labels = !named.empty() ? named : !steady.empty() ? steady : constant;
  if (labels.size() > 1) {
    fail("{}: the label could be the column {}. Set data.label.", path_text(path),
         describe_columns({column_at(labels[0]), column_at(labels[1])}));
  }
  for (size_t at = 0; at < profiles.size(); ++at) {
    if (std::ranges::count(labels, at) == 0) {
      (std::ranges::count(free, at) > 0 ? channels : others).push_back(column_at(at));
      continue;
    }
    std::tie(label, classes, stretches) =
        std::tuple(column_at(at), std::ssize(profiles[at].values), profiles[at].changes);
  }
  if (channels.empty()) fail("{}: has no column of values that change. List them in data.columns.", path_text(path));
}

std::string SignalColumns::adopt(Preprocessing& options) const {
  if (label) options.label = {*label};
  options.ignore = others;
  if (options.columns.empty() && !channels.front().name.empty())
    std::ranges::transform(channels, std::back_inserter(options.columns), &Column::name);
  if (!options.columns.empty()) options.ignore.clear();
  return fmt::format("the channels are the columns {}, and the label is {} (data.label){}", describe_columns(channels),
                     label ? describe_columns({*label}) : "each file's folder",
                     others.empty() ? "" : "; left out: " + describe_columns(others));
}

Image read_signal(const std::filesystem::path& path, const Preprocessing& options, Table::Use use,
                  const std::function<void(const Table::Sample&)>& visit) {
  const int64_t channels = options.shape[0];
  const Preprocessing own = for_rows(options);
  const Table table(path, own, use);
  if (use != Table::Use::Prediction && !table.has_labels()) fail("{}: has no column of labels", path_text(path));
  Image signal{0, 1, channels, {}, PixelType::Float};
  // A row that is left out would move all that follow it in time.
  BadItems bad(false, "Mend the row, or end the file before it");
  table.read(bad, [&](const Table::Sample& sample) {
    if (++signal.width > Image::kMaxPixels) fail("{}: is past the limit of 128 million rows", path_text(path));
    const auto* const bytes = reinterpret_cast<const uint8_t*>(sample.values.data());
    signal.pixels.insert(signal.pixels.end(), bytes, bytes + sample.values.size() * sizeof(float));
    if (visit) visit(sample);
    return true;
  });
  if (signal.width == 0) fail("{}: no row can be read", path_text(path));
  return signal;
}

void add_times(const std::filesystem::path& path, const Preprocessing& options, Timeline& timeline) {
  Preprocessing own = for_rows(options);
  const MappedFile file(path);
  const std::vector<std::string> names =
      read_heading(utf8_text(file.text(), path_text(path)), options, path_text(path)).names;
  const auto name = std::ranges::find_if(names, names_time);
  if (name == names.end()) return;
  own.groups = *name;  // its text then comes with each row
  auto next = timeline.stretches.begin();
  BadItems bad(false);
  Table(path, own, Table::Use::Prediction).read(bad, [&, row = 0.0](const Table::Sample& sample) mutable {
    if (next != timeline.stretches.end() && next->start == row++) (next++)->time = sample.group;
    return next != timeline.stretches.end();
  });
}

}  // namespace tarn::csv
