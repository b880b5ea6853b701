#pragma once

#include "data/csv/table.hpp"

/// Tables in which each row is a step in time, and each column of values a channel.
namespace tarn::csv {

/// Whether a model takes signals, and a file is named as such a table is.
bool is_signal_table(const std::filesystem::path& path, const Preprocessing& options);

/// What a table's rows show of its columns.
struct SignalColumns {
  /// Those of `options.label`, `ignore` and `columns` are taken as given. Throws if several could be the label.
  SignalColumns(const std::filesystem::path& path, const Preprocessing& options);

  /// Fills in those three keys, and says how.
  std::string adopt(Preprocessing& options) const;

  /// None if no column changes as rarely as a label does.
  std::optional<Column> label;
  std::vector<Column> channels;
  std::vector<Column> others;
  bool has_time = false;
  int64_t rows = 0;
  /// The different labels, and the stretches of equal ones.
  int64_t classes = 0;
  int64_t stretches = 0;
};

/// The values as one row of pixels. `visit` gets each row too, with its label unless `use` is for prediction.
Image read_signal(const std::filesystem::path& path, const Preprocessing& options,
                  Table::Use use = Table::Use::Prediction, const std::function<void(const Table::Sample&)>& visit = {});

/// Gives each stretch the time of its first row, if a column has that.
void add_times(const std::filesystem::path& path, const Preprocessing& options, Timeline& timeline);

}  // namespace tarn::csv
