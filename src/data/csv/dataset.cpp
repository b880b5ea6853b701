// Tables as data sets. They are parsed once, into the cache.
#include <algorithm>
#include <iterator>
#include <map>

#include "data/cache.hpp"
#include "data/classes.hpp"
#include "data/csv/table.hpp"
#include "data/splits/held_out.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> find_table(const ReadRequest& request) {
  const fs::path& path = request.layout.path;
  if (!is_folder(path)) return request.split == Split::Train ? std::optional(path) : std::nullopt;
  std::vector<NamedSplit> splits;
  for (const fs::path& file : list_folder(path, [](const fs::path& entry) { return format_of_file(entry) == "csv"; })) {
    NamedSplit& named =
        splits.emplace_back(NamedSplit{SplitName::None, split_hinted(path_text(file.stem())), path_text(file)});
    for (const std::string& word : words_of(path_text(file.stem())))
      named.split = std::max(named.split, split_named(word));
  }
  if (const auto chosen = choose_split(splits, request)) return splits[*chosen].name;
  if (request.split == Split::Train) fail("{}: has no file like train.csv", path_text(path));
  return std::nullopt;
}

bool is_byte(float value) { return value >= 0 && value <= 255 && static_cast<float>(static_cast<int>(value)) == value; }

/// Returns false if the values were to be bytes and one is not.
bool write_rows(const csv::Table& table, const fs::path& path, BadItems bad, CacheSummary& summary,
                CacheWriter& writer) {
  std::map<std::string, int32_t> positions;
  std::vector<uint8_t> bytes(table.value_count());
  bool fits = true;
  summary.label_names.clear();
  table.read(bad, [&](const csv::Table::Sample& sample) {
    auto values = std::as_bytes(std::span(sample.values));
    if (summary.bytes) {
      if (!(fits = std::ranges::all_of(sample.values, is_byte))) return false;
      std::ranges::transform(sample.values, bytes.begin(), [](float value) { return static_cast<uint8_t>(value); });
      values = std::as_bytes(std::span(bytes));
    }
    const std::string place = fmt::format(":{}", sample.line);
    if (summary.targets > 0) {
      writer.add(values, std::as_bytes(std::span(sample.targets)), place);
      return true;
    }
    const auto [entry, is_new] = positions.try_emplace(sample.label, static_cast<int32_t>(positions.size()));
    if (is_new) summary.label_names.push_back(sample.label);
    if (positions.size() > kMaxClasses) {
      fail("{}{}: past the limit of {} different labels. Check data.label.", path_text(path), place, kMaxClasses);
    }
    writer.add(values, entry->second, place);
    return true;
  });
  summary.skipped = bad.count();
  summary.notes = bad.notes();
  return fits;
}

}  // namespace

std::optional<RawDataset> read_csv(const ReadRequest& request) {
  const Preprocessing& options = request.options;
  const std::optional<fs::path> path = find_table(request);
  if (!path) return std::nullopt;
  const bool regression = options.regression.value_or(options.label.size() > 1 || request.hints.wants_one_number());
  if (!regression && options.label.size() > 1)
    fail("data.label lists several columns, so data.regression must be true");
  const auto use = request.for_training ? csv::Table::Use::Training : csv::Table::Use::Testing;
  Fingerprint fingerprint;
  fingerprint.add(*path);
  const csv::Table table(*path, options, use, regression, request.hints.classes());
  const CacheRequest cache{*path, table.recipe(), fingerprint, request.asked.cache};
  if (!table.has_labels()) {
    if (request.split == Split::Train) fail("{}: has no column of labels to test with", path_text(*path));
    request.notes.push_back(path_text(*path) + " has no labels, so it is not used for testing");
    return std::nullopt;
  }
  std::ranges::copy(table.notes(), std::back_inserter(request.notes));
  RawDataset raw = open_cached(cache, [&](CacheWriter& writer) {
    CacheSummary summary{.sample_values = static_cast<int64_t>(table.value_count()),
                         .targets = regression ? static_cast<int64_t>(table.label_count()) : 0,
                         .columns = table.value_names()};
    while (!write_rows(table, *path, BadItems(options), summary, writer)) {
      summary.bytes = false;
      writer.restart();
    }
    if (writer.rows() == 0) {
      fail("{}: no row can be read{}", path_text(*path), summary.notes.empty() ? "" : "; " + summary.notes.front());
    }
    return summary;
  });
  if (BadItems known(true); is_group_column(options.groups)) {
    table.read(known, [&](const csv::Table::Sample& sample) {
      raw.groups.push_back(sample.group);
      return true;
    });
  }
  raw.label_position = table.label_position();
  shape_samples(raw, options, path_text(*path), request.notes);
  return raw;
}

}  // namespace tarn
