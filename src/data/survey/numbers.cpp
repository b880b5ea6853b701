// Tables and arrays without images beside them: signals, whose labels hold for a while, or else separate samples.
#include "config/text.hpp"
#include "data/csv/signals.hpp"
#include "data/survey/inventory.hpp"
#include "system/paths.hpp"

namespace tarn::survey {
namespace {

using enum Reading::Fit;

/// A table that is sorted by class has long stretches too, but each label in only one.
Reading::Fit fit_of_signal(int64_t rows, int64_t stretches, int64_t classes, bool has_time) {
  constexpr int64_t kFewestRows = 512;
  if (rows < kFewestRows || rows < 8 * stretches) return Possible;
  return has_time || stretches > classes ? Plain : Doubtful;
}

std::optional<Reading> as_signal_tables(const Places& tables, const Setting& given) {
  const Place& first = *for_training(tables).front();
  Reading reading{&kind_of<Mask>(), Medium::Signals, data_keys(tables, {}), {}};
  try {
    const csv::SignalColumns columns(first.path, Preprocessing(read_options<DataOptions>(given, "[data]")));
    const size_t folders = by_role(tables).size();
    if (!columns.label && (folders < 2 || folders == for_training(tables).size())) return std::nullopt;
    reading.reason = columns.label ? fmt::format("{} has {} rows, and its label changes only {} times",
                                                 path_text(first.path), columns.rows, columns.stretches - 1)
                                   : "each folder holds tables without labels";
    if (columns.label)
      reading.fit = fit_of_signal(columns.rows, columns.stretches, columns.classes,
                                  columns.has_time || for_training(tables).size() > 3);
  } catch (const Error& error) {
    std::tie(reading.reason, reading.fit) =
        std::pair(fmt::format("it may be a signal, once this is mended: {}", error.what()), Doubtful);
  }
  return reading;
}

std::optional<Reading> as_signal_arrays(const Places& arrays) {
  const auto view_of = [](const Place& place) { return map_arrays(place.path, Preprocessing()).front().view; };
  const Places own = those(arrays, [](const Place& place) { return has_extension(place.path, {".npy"}); });
  const Places labels = those(own, [&](const Place& place) {
    return view_of(place).row_shape().rank() == 0 && !view_of(place).type().is_text();
  });
  const Places values = those(own, [&](const Place& place) { return view_of(place).row_shape().rank() == 1; });
  if (labels.empty() || labels.size() != values.size()) return std::nullopt;
  const ArrayView first = view_of(*for_training(labels).front());
  std::set<double> classes;
  int64_t stretches = 0;
  for (int64_t row = 0; row < first.rows(); ++row) {
    if (row > 0 && first.first_of(row) == first.first_of(row - 1)) continue;
    if (!std::isnan(first.first_of(row))) classes.insert(first.first_of(row));
    ++stretches;
  }
  return Reading{&kind_of<Mask>(), Medium::Signals, data_keys(values, labels),
                 fmt::format("{} has {} labels, which change only {} times",
                             path_text(for_training(labels).front()->path), first.rows(), stretches - 1),
                 fit_of_signal(first.rows(), stretches, std::ssize(classes), false)};
}

}  // namespace

std::vector<Reading> read_as_numbers(const Inventory& inventory, const Setting& given) {
  const Places tables = inventory["table"];
  const Places all = tables.empty() ? inventory["array"] : tables;
  if (all.empty()) return {};
  const std::optional<Reading> signal = tables.empty() ? as_signal_arrays(all) : as_signal_tables(tables, given);
  Reading rows{&kind_of<Label>(), Medium::Rows, {}, "each row may be a sample of its own"};
  rows.data.set("path", encode(common_path(all)));
  if (signal && signal->fit == Plain) rows.fit = Possible;
  Setting keys = rows.data;
  if (given) keys.merge(given);
  keys.set("validation", encode(0.0));
  try {
    const Data data = load_data(read_options<DataOptions>(keys, "[data]"));
    const Shape shape = data.train->sample_shape();
    std::tie(rows.shape, rows.samples) = std::pair(std::vector(shape.begin(), shape.end()), data.train->size());
    rows.reason = fmt::format("{} has {} samples of {}, each with its label", path_text(common_path(all)), rows.samples,
                              shape.str());
    if (data.train->target_size() > 0) rows.kind = &kind_of<Array>();
  } catch (const Error&) {
    if (!signal || signal->fit == Possible) throw;
    return {*signal};
  }
  return signal ? std::vector{*signal, rows} : std::vector{rows};
}

}  // namespace tarn::survey
