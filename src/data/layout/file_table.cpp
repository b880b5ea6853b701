// Reads a table that lists files, and finds its column of their names.
#include <algorithm>
#include <map>
#include <set>

#include "config/text.hpp"
#include "data/layout/tables.hpp"
#include "data/media/decoder.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::csv {
namespace {

constexpr size_t kMaxTableBytes = 1 << 30;
constexpr size_t kMaxColumns = 65536;
constexpr size_t kMaxFields = 1 << 26;

std::string field_of(const Record& record, size_t column) {
  return column < record.fields.size() ? text_of(record.fields[column]) : "";
}

/// The column that names the most files.
std::optional<size_t> find_file_column(const FileTable& table, std::span<const Record> rows, const FileIndex& index,
                                       const Preprocessing& options) {
  // Names with an extension count double, since a column of numbers may match by chance.
  std::map<size_t, std::set<std::pair<size_t, bool>>> votes;
  for (const Record& row : rows) {
    for (size_t column = 0; column < std::min(row.filled, table.names.size()); ++column) {
      const std::string name = field_of(row, column);
      if (const auto file = index.guess(name))
        votes[column].insert({{*file, false}, {*file, Decoder(options).has_extension(name)}});
    }
  }
  // A column without a name is the row numbers that pandas writes.
  if (table.names.front().empty() && votes.size() > 1) votes.erase(0);
  for (const Column& column : options.ignore) votes.erase(table.find(column));
  if (votes.empty()) return std::nullopt;
  const auto best = std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second.size(); });
  for (const auto& other : votes) {
    const auto differs = [&](const Record& row) {
      return index.guess(field_of(row, other.first)) != index.guess(field_of(row, best->first));
    };
    if (other.second.size() == best->second.size() && std::ranges::any_of(rows, differs))
      fail("{}: two columns could name the files. List the other in data.ignore.", table.source);
  }
  return best->first;
}

}  // namespace

FileTable::FileTable(const FileIndex& index, const Layout& layout, const Preprocessing& options, BadItems& bad)
    : source(path_text(layout.targets)) {
  constexpr size_t kLookedAt = 256;
  const MappedFile file(layout.targets);
  if (file.text().size() > kMaxTableBytes) fail("{}: a table of labels is limited to 1 GiB", source);
  const std::string_view text = utf8_text(file.text(), source);
  const Decoder decoder(options);
  const Heading heading = read_heading(text, options, source, [&](std::string_view field) {
    return index.guess(text_of(field)) || (decoder.has_extension(field) && field.find_first_of(",;\t|") == field.npos);
  });
  names = heading.names;
  has_header = !names.empty();
  std::vector<Record> rows;
  Records reader(text, heading.separator);
  for (Record row; reader.next(row);) {
    if (row.line >= heading.first_line) rows.push_back(row);
    while (!has_header && row.line >= heading.first_line && names.size() < row.filled)
      names.push_back(std::to_string(names.size()));
    if (const size_t width = std::max(names.size(), row.fields.size());
        width > kMaxColumns || width * rows.size() > kMaxFields)
      fail("{}: is past the limit of {} columns or {} fields", source, kMaxColumns, kMaxFields);
  }
  const auto found = names.size() > 1 ? find_file_column(*this, std::span(rows).first(std::min(rows.size(), kLookedAt)),
                                                         index, options)
                                      : std::nullopt;
  if (!found) {
    fail("{}: has no column that names files of {}, such as {}, beside one of labels", source, path_text(layout.path),
         path_text(index.files().front().filename()));
  }
  file_column = *found;

  for (const Record& row : rows) {
    Line line{fmt::format("{}:{}", source, row.line), 0, {}};
    for (size_t column = 0; column < names.size(); ++column) line.fields.push_back(field_of(row, column));
    const std::optional<size_t> position = index.find(line.fields[file_column], line.place);
    if (row.problem != nullptr || row.filled > names.size()) {
      bad.add(fmt::format(
          "{}: {}", line.place,
          row.problem != nullptr ? row.problem : "has more fields than the header. Put a list of labels in quotes"));
    } else if (!position) {
      bad.add(fmt::format("{}: there is no {} {} in {}", line.place, decoder.noun(), excerpt(line.fields[file_column]),
                          path_text(layout.path)));
    } else {
      line.file = *position;
      lines.push_back(std::move(line));
    }
  }
}

size_t FileTable::find(const Column& column) const {
  const auto named = std::ranges::find(names, folded(column.name), folded);
  const int64_t position =
      column.name.empty() ? column.position + (column.position < 0 ? std::ssize(names) : 0) : named - names.begin();
  if (position >= 0 && position < std::ssize(names)) return to_size(position);
  fail("{}: has no column {}. {}", source, encode(column).str(), suggest(column.name, names));
}

}  // namespace tarn::csv
