#pragma once

#include <map>

#include "data/bad_items.hpp"
#include "data/layout/tables.hpp"
#include "system/mapped_file.hpp"

namespace tarn::csv {

/// A file of separated values, as samples.
class Table {
 public:
  /// What the rows are read for. Only training insists on every column that `[data]` names.
  enum class Use : uint8_t { Training, Testing, Prediction };

  struct Sample {
    int64_t line = 0;
    std::vector<float> values;
    /// One of these is filled, except for prediction.
    std::vector<float> targets;
    std::string label;
    /// What the column of `data.groups` says.
    std::string group;
  };

  /// With `regression`, the label columns hold numbers. `classes` counts the model's, if they are known.
  Table(const std::filesystem::path& path, const Preprocessing& options, Use use, bool regression = false,
        int64_t classes = 0);

  /// False for a test file that has only the value columns.
  bool has_labels() const { return !labels_.empty(); }
  size_t value_count() const { return values_.size(); }
  size_t label_count() const { return labels_.size(); }
  /// The names of the value columns, if the header tells them apart.
  std::vector<std::string> value_names() const;
  /// How many of the value columns come before the first label.
  int64_t label_position() const;
  /// What was guessed about the header and the columns.
  const std::vector<std::string>& notes() const { return notes_; }
  /// All that decides, beside the text, what `read` gives.
  std::string recipe() const;

  /// Calls `visit` for each good row until it returns false.
  void read(BadItems& bad, const std::function<bool(const Sample&)>& visit) const;

 private:
  std::optional<size_t> find(const Column& column) const;
  size_t require(const Column& column, std::string_view key) const;
  std::string describe(size_t column) const;
  void find_named_values();
  void leave_out_row_numbers(std::vector<bool>& taken);
  void choose_labels(const std::vector<bool>& taken);
  void choose_columns();
  void note(const std::string& text) { notes_.push_back(source_ + ": " + text); }
  /// Returns the problem, if there is one.
  std::string parse(const Record& record, Numbers& numbers, Sample& sample) const;

  std::string source_;
  const Preprocessing& options_;
  Use use_;
  bool regression_;
  int64_t classes_;
  MappedFile file_;
  std::string_view text_;
  Heading heading_;
  /// The columns by their names as written, and without regard to case, spacing and Unicode form.
  std::multimap<std::string, size_t> exact_names_;
  std::multimap<std::string, size_t> loose_names_;
  std::vector<size_t> values_;
  std::vector<size_t> labels_;
  std::optional<size_t> group_;
  std::vector<std::string> notes_;
};

}  // namespace tarn::csv
