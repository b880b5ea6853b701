#include "predict/prediction_folder.hpp"

#include <charconv>

#include "config/files.hpp"
#include "config/text.hpp"
#include "data/csv/fields.hpp"
#include "data/images/pixels.hpp"
#include "data/layout/layout.hpp"
#include "data/splits/held_out.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
#include "tarn/predict.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPredictionList = ".tarn-predictions";
constexpr const char* kPredictionTable = "predictions.csv";

bool gives_array(const fs::path& input) { return has_extension(input, {".npy", ".csv", ".tsv", ".txt"}); }

/// Only in its own place is a file a prediction. A copy of one may have been kept as a label.
std::string list_entry(const fs::path& file, const fs::path& out) {
  return fmt::format("{:016x} {}", identity_of_file(file), path_text(file.lexically_relative(out)));
}

std::string csv_field(const std::string& text) {
  std::string safe = spreadsheet_safe(text);
  if (safe.find_first_of(",;\" ") == std::string::npos) return safe;
  for (size_t at = 0; (at = safe.find('"', at)) != std::string::npos; at += 2) safe.insert(at, 1, '"');
  return '"' + safe + '"';
}

std::string csv_line(std::string line, const std::vector<std::string>& fields) {
  for (const std::string& field : fields) line += ',' + csv_field(field);
  return line + '\n';
}

}  // namespace

// A quote counts too, since a formula may stand within it.
std::string spreadsheet_safe(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' '; }, ' ');
  const size_t start = text.find_first_not_of(' ');
  if (text == "-" || start == std::string::npos || start != text.find_first_of("=+-@\"")) return text;
  double number = 0;
  return std::from_chars(text.data(), text.data() + text.size(), number).ptr == text.data() + text.size() ? text
                                                                                                          : "'" + text;
}

PredictionFolder::PredictionFolder(const std::vector<fs::path>& paths, fs::path out, const Preprocessing& options)
    : out_(std::move(out)) {
  std::map<std::string, fs::path> takers;
  for (const fs::path& path : paths) {
    // Earlier predictions within the input folder are no inputs.
    const bool holds_out = is_inside(out_, path) && !is_inside(path, out_);
    for (const fs::path& input : list_image_files(path, options)) {
      if (holds_out && is_inside(input, out_)) continue;
      const fs::path stem =
          (out_ / (input == path ? input.filename() : input.lexically_relative(path))).replace_extension();
      const auto [taker, is_new] =
          takers.try_emplace(comparable_name(stem.lexically_normal()) + (gives_array(input) ? ".npy" : ""), input);
      if (!is_new)
        fail("{} and {} would both be written to {}. Predict them apart.", path_text(taker->second), path_text(input),
             path_text(stem));
      inputs_.push_back(input);
      stems_.push_back(stem);
    }
    if (inputs_.empty())
      fail("{}: holds only inputs within {}. Choose another --out.", path_text(path), path_text(out_));
  }
  if (std::error_code absent; fs::exists(out_ / kPredictionList, absent)) {
    for_each_line(MappedFile(out_ / kPredictionList).text(),
                  [&](std::string_view line, int64_t /*number*/) { listed_.emplace(line); });
  }
  check_replaces_only_predictions();
}

bool PredictionFolder::is_prediction(const fs::path& file) const { return listed_.contains(list_entry(file, out_)); }

void PredictionFolder::check_replaces_only_predictions() const {
  std::error_code absent;
  std::set<fs::path> inputs;
  for (const fs::path& input : inputs_) inputs.insert(real_path(input));
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const bool is_array = gives_array(inputs_[i]);
    for (const char* extension : is_array ? std::vector{".npy"} : std::vector{".png", ".tif"}) {
      const fs::path output = path_text(stems_[i]) + extension;
      if (!fs::exists(output, absent)) continue;
      const bool is_input = inputs.contains(real_path(output));
      if (!is_input && is_prediction(output)) continue;
      fail("{}: is {}, and the prediction for {} would replace it. Choose another --out.", path_text(output),
           is_input ? "an input" : "not a prediction as Tarn wrote it", path_text(inputs_[i]));
    }
  }
}

fs::path PredictionFolder::write(size_t position, const ImageFile& input, const Image& prediction, int axes,
                                 bool is_mask) const {
  const fs::path& stem = stems_[position];
  std::error_code problem;
  fs::create_directories(stem.parent_path(), problem);
  if (problem) fail("{}: cannot write to the output folder: {}", path_text(stem.parent_path()), problem.message());
  const bool is_picture = prediction.channels == 1 || prediction.channels == 3;
  const bool is_png = prediction.planes == 1 && prediction.type != PixelType::Float && is_picture &&
                      (is_mask || !has_extension(inputs_[position], {".tif", ".tiff"}));
  fs::path path = path_text(stem) + (input.channel_axis ? ".npy" : is_png ? ".png" : ".tif");
  if (input.channel_axis) {
    write_array(path, prediction, axes, is_mask ? ChannelAxis::None : *input.channel_axis);
  } else {
    write_image(path, input.alpha && is_picture && !is_mask ? with_alpha(prediction, *input.alpha) : prediction);
  }
  append_to_file(out_ / kPredictionList, list_entry(path, out_) + '\n');
  return path;
}

void PredictionFolder::read_earlier_table() {
  const fs::path path = out_ / kPredictionTable;
  if (std::error_code absent; !fs::exists(path, absent)) return;
  const MappedFile file(path);
  if (!is_prediction(path) || !file.text().starts_with(header_))
    fail("{}: is not a table as Tarn wrote it for such a model, and would be replaced. Choose another --out.",
         path_text(path));
  for_each_line(file.text().substr(header_.size()), [&](std::string_view line, int64_t /*number*/) {
    csv::Record record;
    if (csv::Records(line, ',').next(record)) (rows_[csv_field(csv::text_of(record.fields[0]))] += line) += '\n';
  });
}

void PredictionFolder::add_rows(size_t position, const TextRows& table) {
  if (header_.empty()) {
    header_ = csv_line("file", table.front());
    read_earlier_table();
  }
  const fs::path name = stems_[position].lexically_relative(out_) += inputs_[position].extension();
  const std::string file = csv_field(path_text(name));
  std::string& lines = rows_[file] = {};
  for (const auto& row : std::span(table).subspan(1)) lines += csv_line(file, row);
}

void PredictionFolder::write_table() const {
  if (std::error_code absent; rows_.empty() || !fs::is_directory(out_, absent)) return;
  std::string text = header_;
  for (const auto& [file, lines] : rows_) text += lines;
  write_atomically(out_ / kPredictionTable, {std::as_bytes(std::span(text))});
  append_to_file(out_ / kPredictionList, list_entry(out_ / kPredictionTable, out_) + '\n');
}

}  // namespace tarn
