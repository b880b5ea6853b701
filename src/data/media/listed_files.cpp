// Images or recordings whose labels stand in a table, as competitions ship them.
#include <algorithm>
#include <map>
#include <set>

#include "config/text.hpp"
#include "data/classes.hpp"
#include "data/layout/tables.hpp"
#include "data/media/decoder.hpp"
#include "data/readers.hpp"
#include "data/splits/held_out.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using csv::FileTable;
using Line = FileTable::Line;

std::optional<bool> yes_or_no(const std::string& field) {
  if (field.empty() || is_one_of(field, {"false", "no"})) return false;
  if (is_one_of(field, {"true", "yes"})) return true;
  const double number = csv::Numbers().read(field).value_or(-1);
  return number == 0 || number == 1 ? std::optional(number == 1) : std::nullopt;
}

/// The column that says of each row whether it is for training, validation or testing, with what it says of each file.
struct SplitColumn {
  SplitColumn(const FileTable& table, const FileIndex& index, const Preprocessing& options) {
    const auto named = [](const std::string& name) {
      return is_one_of(name, {"split", "set", "subset", "usage", "partition"});
    };
    const auto name = std::ranges::find_if(table.names, named);
    if (name == table.names.end()) return;
    const size_t at = to_size(name - table.names.begin());
    const auto is_it = [&](const Column& other) { return table.find(other) == at; };
    if (std::ranges::any_of(options.ignore, is_it) || std::ranges::any_of(options.label, is_it)) return;
    const Line* unknown = nullptr;
    for (const Line& line : table.lines) {
      const SplitName split = split_hinted(line.fields[at]);
      if (split != SplitName::None) splits[index.files()[line.file]] = split;
      if (split == SplitName::None && unknown == nullptr) unknown = &line;
    }
    if (splits.empty()) return;
    column = at;
    if (unknown == nullptr) return;
    fail("{}: the split {} is not train, val or test. Rename it, or list the column {} in data.ignore.", unknown->place,
         excerpt(unknown->fields[at]), excerpt(*name));
  }

  std::optional<size_t> column;
  std::map<std::filesystem::path, SplitName> splits;
};

class LabelColumns {
 public:
  LabelColumns(const FileTable& table, const ReadRequest& request, std::optional<size_t> split_column)
      : table_(table), request_(request), options_(request.options) {
    for (const Column& column : options_.label) columns_.push_back(table.find(column));
    if (columns_.empty()) choose(split_column);
    const auto holds = [&](std::string_view marks) {
      return std::ranges::any_of(table.lines, [&](const Line& line) {
        return line.fields[columns_[0]].find_first_of(marks) != std::string::npos;
      });
    };
    if (columns_.size() > 1 || !request.hints.multilabel) return;
    std::set<size_t> files;
    const bool has_row_for_each_label =
        !std::ranges::all_of(table.lines, [&](const Line& line) { return files.insert(line.file).second; });
    marks_ = holds("|;,[") || has_row_for_each_label ? "|;," : " ";
    if (marks_ == " " && options_.classes.empty() && holds(" ") && !spaces_separate()) marks_ = {};
  }

  bool has_numbers() const {
    return !request_.hints.multilabel && options_.regression.value_or(request_.hints.wants_one_number());
  }
  /// The names of the label columns, if each stands for a class.
  std::vector<std::string> class_names() const {
    return columns_.size() > 1 ? names_of(columns_) : std::vector<std::string>();
  }

  std::vector<float> numbers(const Line& line) {
    std::vector<float> values;
    for (const size_t column : columns_) {
      const std::optional<double> number = numbers_.read(line.fields[column]);
      if (!number) fail("{}: {} is no number", line.place, excerpt(line.fields[column]));
      values.push_back(static_cast<float>(*number));
    }
    return values;
  }

  std::vector<std::string> labels(const Line& line) const {
    std::vector<std::string> names = columns_.size() == 1 ? split(line.fields[columns_[0]]) : marked(line);
    if (!std::ranges::all_of(names, is_valid_name)) fail("{}: a label is not in UTF-8", line.place);
    if (request_.hints.multilabel || names.size() == 1) return names;
    fail("{}: has {}", line.place, names.empty() ? "no label" : R"(several labels, which needs task = "multilabel")");
  }

 private:
  std::vector<std::string> names_of(const std::vector<size_t>& columns) const {
    std::vector<std::string> names(columns.size());
    std::ranges::transform(columns, names.begin(), [&](size_t column) { return table_.names[column]; });
    return names;
  }

  /// Spaces separate labels if the words come in more combinations than there are words, and are part of the names if
  /// no word comes in two.
  bool spaces_separate() const {
    std::set<std::string> fields;
    for (const Line& line : table_.lines) fields.insert(folded(line.fields[columns_[0]]));
    fields.erase("");
    std::map<std::string, std::string> first_fields;
    std::string doubt;
    for (const std::string& field : fields) {
      for (const std::string& word : split(field)) {
        const std::string& first = first_fields.try_emplace(word, field).first->second;
        if (first != field) doubt = fmt::format("{} and {}", excerpt(first), excerpt(field));
      }
    }
    if (doubt.empty() || fields.size() > first_fields.size()) return !doubt.empty();
    fail("{}: {} could each be one label or several. List the labels in data.classes.", table_.source, doubt);
  }

  void choose(std::optional<size_t> split_column) {
    std::set<size_t> taken{table_.file_column, split_column.value_or(table_.file_column)};
    for (const Column& column : options_.ignore) taken.insert(table_.find(column));
    if (is_group_column(options_.groups)) taken.insert(table_.find({options_.groups}));
    std::vector<size_t> others;
    for (size_t column = 0; column < table_.names.size(); ++column) {
      if (!taken.contains(column) && !table_.names[column].empty()) others.push_back(column);
    }
    std::vector<std::string_view> usual(csv::kLabelNames.begin(), csv::kLabelNames.end());
    usual.insert(usual.end(), {"tags", "classes", "category"});
    for (const std::string_view name : usual) {
      const auto named =
          std::ranges::find_if(others, [&](size_t column) { return is_one_of(table_.names[column], {name}); });
      if (columns_.empty() && named != others.end()) columns_ = {*named};
    }
    if (columns_.empty() && (others.size() == 1 || has_numbers())) columns_ = others;
    if (columns_.empty()) {
      std::ranges::copy_if(others, std::back_inserter(columns_), [&](size_t column) {
        return std::ranges::all_of(table_.lines,
                                   [&](const Line& line) { return yes_or_no(line.fields[column]).has_value(); });
      });
      if (2 * columns_.size() <= others.size()) {
        fail("{}: cannot tell which of the columns {} hold the labels. Name them in data.label.", table_.source,
             some_of(names_of(others)));
      }
    }
    if (columns_.size() == others.size()) return;
    std::erase_if(others, [&](size_t column) { return std::ranges::count(columns_, column) > 0; });
    request_.notes.push_back(fmt::format("{}: the labels are taken from {}, and not from {}, unless data.label is set",
                                         table_.source, some_of(names_of(columns_)), some_of(names_of(others))));
  }

  std::vector<std::string> marked(const Line& line) const {
    std::vector<std::string> names;
    for (const size_t column : columns_) {
      const std::optional<bool> has = yes_or_no(line.fields[column]);
      if (!has) fail("{}: {} is {}, not 0 or 1", line.place, table_.names[column], excerpt(line.fields[column]));
      if (*has) names.push_back(table_.names[column]);
    }
    return names;
  }

  std::vector<std::string> split(std::string_view field) const {
    if (field.empty()) return {};
    if (marks_.empty() || std::ranges::count(options_.classes, field) > 0) return {std::string(field)};
    std::vector<std::string> names;
    for (size_t start = 0, end = 0; start < field.size(); start = end + 1) {
      end = std::min(field.find_first_of(marks_, start), field.size());
      // A list as Python prints it has brackets and quotes.
      const std::string_view part = field.substr(start, end - start);
      const size_t first = part.find_first_not_of(" []'\"");
      if (first != std::string_view::npos)
        names.emplace_back(part.substr(first, part.find_last_not_of(" []'\"") + 1 - first));
    }
    return names;
  }

  const FileTable& table_;
  const ReadRequest& request_;
  const Preprocessing& options_;
  std::vector<size_t> columns_;
  /// What separates the labels in a field.
  std::string_view marks_;
  csv::Numbers numbers_{options_.decimal.empty() ? '\0' : options_.decimal[0]};
};

/// All that the table says of a file.
struct Listing {
  const Line* line = nullptr;
  std::vector<std::string> labels{};
  std::vector<float> numbers{};
};

std::map<size_t, Listing> list_by_file(const FileTable& table, LabelColumns& columns, bool multilabel, BadItems& bad) {
  std::map<size_t, Listing> listings;
  for (const Line& line : table.lines) {
    Listing own{&line};
    try {
      if (columns.has_numbers()) own.numbers = columns.numbers(line);
      if (!columns.has_numbers()) own.labels = columns.labels(line);
    } catch (const Error& error) {
      bad.add(error.what());
      continue;
    }
    const auto [entry, is_new] = listings.try_emplace(line.file, own);
    if (is_new) continue;
    Listing& first = entry->second;
    const bool adds = multilabel && line.fields[table.file_column] == first.line->fields[table.file_column];
    if (adds) first.labels.insert(first.labels.end(), own.labels.begin(), own.labels.end());
    if (!adds && (first.labels != own.labels || first.numbers != own.numbers))
      fail("{} and {} give one file different labels", first.line->place, line.place);
  }
  return listings;
}

std::vector<std::string> labels_in(const std::map<size_t, Listing>& listings) {
  std::vector<std::string> seen;
  for (const auto& [file, listing] : listings) seen.insert(seen.end(), listing.labels.begin(), listing.labels.end());
  return seen;
}

/// A 1 for each class that a file has.
void mark_classes(std::map<size_t, Listing>& listings, std::vector<std::string>& classes) {
  const ClassNames names = settle_classes(classes, labels_in(listings));
  if (classes.empty()) fail("{}: no file has a label", listings.begin()->second.line->place);
  Shape({std::ssize(listings), std::ssize(classes)});  // refuses too many before memory is spent on them
  for (auto& [file, listing] : listings) {
    listing.numbers.resize(classes.size());
    for (const std::string& label : listing.labels)
      listing.numbers[to_size(names.find(label, listing.line->place))] = 1;
  }
}

/// A sample's label is its file's position among the listings.
RawDataset decode_listed(const FileIndex& index, const std::map<size_t, Listing>& listings, SplitName split,
                         const ReadRequest& request) {
  CacheRequest cache{
      request.layout.path,
      fmt::format(" split {} of {}", static_cast<int>(split), path_text(absolute_path(request.layout.targets))),
      {},
      request.asked.cache};
  for (const auto& [position, listing] : listings) {
    walk_files(index.files()[position], false, [&](const std::filesystem::path& file, const FileStatus& status) {
      cache.fingerprint.add(std::string_view(path_text(file)).substr(path_text(request.layout.path).size()), status);
    });
  }
  const auto list = [&](const Decoder::AddFile& add, CacheSummary& /*summary*/) {
    for (int32_t number = 0; const auto& [position, listing] : listings) add(index.files()[position], number++);
  };
  return Decoder(request.options).read_all(cache, list, {});
}

/// Drops the rows of other splits than the wanted one, and returns that. It is None if the rows have no splits.
SplitName keep_split(FileTable& table, const FileIndex& index, SplitColumn stated, const ReadRequest& request) {
  if (request.asked.split == "position") return SplitName::None;
  std::set<std::filesystem::path> listed;
  for (const Line& line : table.lines) listed.insert(index.files()[line.file]);
  const OwnSplits splits({listed.begin(), listed.end()}, request.layout.path, std::move(stated.splits));
  if (!splits) return SplitName::None;
  const SplitName tested = splits.has(SplitName::Validation) ? SplitName::Validation : SplitName::Test;
  const SplitName wanted = request.split == Split::Train ? SplitName::Train : tested;
  std::erase_if(table.lines, [&](const Line& line) { return splits.of(index.files()[line.file]) != wanted; });
  request.notes.push_back(splits.note(wanted));
  return wanted;
}

/// Keeps the first file of each label too.
void keep_some(std::map<size_t, Listing>& listings, const FileIndex& index, Glance& glance) {
  const size_t bytes =
      listings.size() * to_size(status_of(index.files()[listings.begin()->first]).value_or(FileStatus()).size);
  const size_t stride = Glance::stride(listings.size(), bytes, Glance::kMostSamples);
  std::set<std::string> seen;
  size_t number = 0;
  std::erase_if(listings, [&](const auto& entry) {
    const std::vector<std::string>& labels = entry.second.labels;
    glance.add(index.files()[entry.first]);
    glance.count(labels);
    const bool is_first = !labels.empty() && seen.insert(labels.front()).second;
    return number++ % stride != 0 && !is_first;
  });
}

FileIndex index_files(const std::filesystem::path& folder, const Decoder& decoder) {
  if (!is_folder(folder)) fail("{}: is no folder, in which to find the files of data.targets", path_text(folder));
  std::vector<std::filesystem::path> files;
  for_each_file(folder, [&](const std::filesystem::path& file) {
    if (decoder.holds(file)) files.push_back(file);
  });
  if (files.empty()) fail("{}: holds no {} {}s", path_text(folder), decoder.formats(), decoder.noun());
  return {std::move(files), folder};
}

}  // namespace

std::optional<ListedLabels> survey_listed_files(const DataOptions& asked) {
  constexpr size_t kMostNumberedClasses = 20;
  const Preprocessing options(asked);
  const Layout layout{"images", asked.path, asked.targets};
  std::vector<std::string> notes;
  const ReadRequest request{asked, layout, options, {.multilabel = true}, Split::Train, notes};
  const FileIndex index = index_files(asked.path, Decoder(options));
  BadItems later(true);
  std::optional<FileTable> table;
  try {
    table.emplace(index, layout, options, later);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (std::ranges::any_of(table->names, [](const std::string& name) {
        return is_one_of(name, {"xmin", "x_min", "x1", "bbox", "EncodedPixels"});
      }))
    fail("{}: holds boxes or masks, and a table of those is not read. Export them as COCO, YOLO or VOC files.",
         table->source);
  std::optional<LabelColumns> chosen;
  try {
    chosen.emplace(*table, request, SplitColumn(*table, index, options).column);
  } catch (const Error& error) {
    return ListedLabels{.doubt = error.what()};
  }
  LabelColumns& columns = *chosen;
  const std::map<size_t, Listing> listings = list_by_file(*table, columns, true, later);
  ListedLabels found{.repeats_folders = true};
  for (const auto& [file, listing] : listings) {
    found.has_several |= std::set(listing.labels.begin(), listing.labels.end()).size() > 1 ||
                         (listing.labels.empty() && !columns.class_names().empty());
    found.repeats_folders &=
        listing.labels.size() == 1 &&
        equal_ignoring_case(listing.labels.front(), path_text(index.files()[file].parent_path().filename()));
  }
  const std::vector<std::string> all = labels_in(listings);
  const std::set<std::string> labels(all.begin(), all.end());
  found.are_numbers = !found.has_several && std::ranges::all_of(labels, csv::is_number) &&
                      (labels.size() > kMostNumberedClasses || !std::ranges::all_of(labels, is_whole));
  return found;
}

std::optional<RawDataset> read_listed_files(const ReadRequest& request) {
  const Preprocessing& options = request.options;
  const FileIndex index = index_files(request.layout.path, Decoder(options));
  BadItems bad(options);
  FileTable table(index, request.layout, options, bad);
  std::vector<bool> is_listed(index.files().size());
  for (const Line& line : table.lines) is_listed[line.file] = true;
  const SplitColumn stated(table, index, options);
  const SplitName split = keep_split(table, index, stated, request);
  if (split == SplitName::None && request.split == Split::Test) return std::nullopt;
  LabelColumns columns(table, request, stated.column);
  std::map<size_t, Listing> listings = list_by_file(table, columns, request.hints.multilabel, bad);
  if (listings.empty()) fail("{}: has no row that can be read", table.source);
  std::vector<std::string> classes = options.classes.empty() ? columns.class_names() : options.classes;
  if (request.hints.multilabel) mark_classes(listings, classes);
  if (options.glance != nullptr) keep_some(listings, index, *options.glance);

  RawDataset raw = decode_listed(index, listings, split, request);
  std::vector<const Listing*> in_order;
  std::vector<std::string> unlisted;
  for (size_t position = 0; position < index.files().size(); ++position) {
    if (const auto listing = listings.find(position); listing != listings.end()) in_order.push_back(&listing->second);
    if (!is_listed[position]) unlisted.push_back(path_text(index.files()[position].filename()));
  }
  const auto listing_of = [&, positions = raw.labels](int64_t row) -> const Listing& {
    return *in_order.at(static_cast<size_t>(positions.first_of(row)));
  };
  if (is_group_column(options.groups)) {
    const size_t column = table.find({options.groups});
    for (int64_t row = 0; row < raw.samples.rows(); ++row) raw.groups.push_back(listing_of(row).line->fields[column]);
  }
  raw.regression = request.hints.multilabel || columns.has_numbers();
  if (raw.regression) {
    std::vector<float> targets;
    for (int64_t row = 0; row < raw.samples.rows(); ++row)
      targets.insert(targets.end(), listing_of(row).numbers.begin(), listing_of(row).numbers.end());
    raw.labels = ArrayView(Array({raw.samples.rows(), std::ssize(listing_of(0).numbers)}, targets));
    if (request.hints.multilabel) raw.class_names = classes;
  } else {
    std::vector<std::string> spellings;
    const ClassNames names = settle_classes(spellings, labels_in(listings));
    name_labels(raw, [&](int64_t row) { return spellings[to_size(names.find(listing_of(row).labels.front(), ""))]; });
  }
  raw.skipped += bad.count();
  for (std::string& note : bad.notes()) raw.notes.push_back(std::move(note));
  if (!unlisted.empty())
    raw.notes.push_back(fmt::format("left out, as {} has no label for them: {}", table.source, some_of(unlisted)));
  return raw;
}

}  // namespace tarn
