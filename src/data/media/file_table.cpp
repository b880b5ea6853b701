#include "data/media/file_table.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "config/spelling.hpp"
#include "config/text.hpp"
#include "system/mapped_file.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr size_t kMaxTableBytes = 1 << 30;
constexpr size_t kMaxColumns = 65536;
constexpr size_t kMaxCells = 1 << 26;

using Records = std::vector<csv::Record>;

Records first_records(std::string_view text, char separator, size_t most, const std::string& source) {
  csv::Records reader(text, separator);
  Records records;
  size_t width = 0;
  for (csv::Record record; records.size() < most && reader.next(record); records.push_back(record)) {
    width = std::max(width, record.fields.size());
    if (width > kMaxColumns || width * records.size() > kMaxCells)
      fail("{}: is past the limit of {} columns or {} cells", source, kMaxColumns, kMaxCells);
  }
  return records;
}

std::string cell_of(const csv::Record& record, size_t column) {
  return column < record.fields.size() ? csv::text_of(record.fields[column]) : "";
}

struct FileColumn {
  char separator = ',';
  size_t column = 0;
  /// Names with an extension count double, since a column of numbers may match by chance.
  size_t votes = 0;
  bool is_tied = false;
};

FileColumn find_file_column(std::string_view text, const FileIndex& index, const DataOptions& options,
                            const std::string& source) {
  constexpr size_t kLookedAt = 256;
  FileColumn best;
  for (const char separator : options.separator.empty() ? std::string(",;\t| ") : options.separator) {
    const Records records = first_records(text, separator, kLookedAt, source);
    std::map<size_t, std::set<std::pair<size_t, bool>>> votes;
    for (const csv::Record& record : records) {
      for (size_t column = 0; record.fields.size() > 1 && column < record.filled; ++column) {
        const std::string cell = cell_of(record, column);
        const std::optional<size_t> file = index.guess(cell);
        if (file) votes[column].insert({{*file, false}, {*file, Decoder(options).has_extension(cell)}});
      }
    }
    for (const auto& [column, files] : votes) {
      const std::string name = cell_of(records.front(), column);
      const auto ignores = [&, at = column](const Column& other) {
        return other.name.empty() ? to_size(other.position) == at : folded(other.name) == folded(name);
      };
      const auto differs = [&, at = column](const csv::Record& record) {
        return index.guess(cell_of(record, at)) != index.guess(cell_of(record, best.column));
      };
      // A column without a name is the row numbers that pandas writes.
      if (std::ranges::any_of(options.ignore, ignores) || (name.empty() && column == 0 && votes.size() > 1)) continue;
      if (files.size() > best.votes) best = {separator, column, files.size()};
      best.is_tied |=
          files.size() == best.votes && separator == best.separator && std::ranges::any_of(records, differs);
    }
  }
  if (best.votes == 0) {
    fail("{}: has no column that names files of {}, such as {}, beside one of labels", source, options.path.string(),
         index.files().front().filename().string());
  }
  if (best.is_tied) fail("{}: two columns could name the files. List the other in data.ignore.", source);
  return best;
}

/// A first row whose file is missing would otherwise pass for a header.
bool recurs(const csv::Record& first, std::span<const csv::Record> others, size_t file_column) {
  for (size_t column = 0; column < first.filled; ++column) {
    const auto same = [&](const csv::Record& other) { return cell_of(other, column) == cell_of(first, column); };
    if (column != file_column && std::ranges::none_of(others, same)) return false;
  }
  return true;
}

}  // namespace

FileTable::FileTable(const FileIndex& index, const DataOptions& options, BadItems& bad) : source(options.targets) {
  const MappedFile file(options.targets);
  if (file.text().size() > kMaxTableBytes) fail("{}: a table of labels is limited to 1 GiB", source);
  const std::string_view text = utf8_text(file.text(), source);
  const FileColumn found = find_file_column(text, index, options, source);
  file_column = found.column;
  const Records records = first_records(text, found.separator, SIZE_MAX, source);
  auto first = std::ranges::find_if(records, [&](const csv::Record& record) {
    const std::string cell = cell_of(record, file_column);
    return record.fields.size() > 1 && (index.guess(cell) || Decoder(options).has_extension(cell));
  });
  const auto follows_full_row = [&] {
    return first != records.begin() && first[-1].filled > std::max<size_t>(file_column, 1);
  };
  while (follows_full_row() && recurs(first[-1], {first, records.end()}, file_column) &&
         !(options.header == true && first - 1 == records.begin()))
    --first;
  has_header = follows_full_row() && options.header != false;
  size_t width = has_header ? first[-1].filled : 0;
  for (auto record = first; record != records.end() && !has_header; ++record) width = std::max(width, record->filled);
  for (size_t column = 0; column < width; ++column)
    names.push_back(has_header ? cell_of(first[-1], column) : std::to_string(column));

  for (const csv::Record& record : std::span(first, records.end())) {
    Line line{fmt::format("{}:{}", source, record.line), 0, {}};
    for (size_t column = 0; column < width; ++column) line.cells.push_back(cell_of(record, column));
    const std::optional<size_t> position = index.find(cell_of(record, file_column), line.place);
    if (record.problem != nullptr || record.filled > width) {
      bad.add(fmt::format("{}: {}", line.place,
                          record.problem != nullptr
                              ? record.problem
                              : "has more fields than the header. Put a list of labels in quotes"));
    } else if (!position) {
      bad.add(fmt::format("{}: there is no {} {} in {}", line.place, Decoder(options).noun(),
                          excerpt(cell_of(record, file_column)), options.path.string()));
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

}  // namespace tarn
