#include "tarn/predict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "tarn/task.hpp"

namespace tarn::cli {
namespace {

constexpr size_t kTopClasses = 3;
/// Results are printed in pieces of this size, so a short job that fails leaves no half result.
constexpr size_t kPieceBytes = 1 << 16;

/// Bytes that are not UTF-8 become the replacement character.
std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_number(float value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; }

std::string as_json(const Prediction& prediction, const Predictor& predictor) {
  std::string text = R"({"file": )" + json_string(prediction.file.string());
  if (!prediction.written.empty())
    return fmt::format(R"({}, "out": {}}})", text, json_string(prediction.written.string()));
  if (prediction.index) text += fmt::format(R"(, "index": {})", *prediction.index);
  if (prediction.line) text += fmt::format(R"(, "line": {})", *prediction.line);
  if (const auto label = prediction.label) {
    text += fmt::format(R"(, "label": {}, "class": {})", *label, json_string(predictor.class_name(*label)));
  }
  std::vector<std::string> numbers(prediction.values.size());
  std::ranges::transform(prediction.values, numbers.begin(), json_number);
  return fmt::format(R"({}, "{}": [{}]}})", text, predictor.gives_probabilities() ? "probabilities" : "values",
                     fmt::join(numbers, ", "));
}

std::string as_text(const Prediction& prediction, const Predictor& predictor) {
  std::string text = text_cell(prediction.place());
  if (!prediction.written.empty()) return text + '\t' + text_cell(prediction.written.string());
  if (!prediction.label) return fmt::format("{}\t{:.6g}", text, fmt::join(prediction.values, "\t"));
  std::vector<float> left = prediction.values;
  for (size_t rank = 0; rank < std::min(kTopClasses, left.size()); ++rank) {
    const auto best = std::ranges::max_element(left);
    text += '\t' + text_cell(predictor.class_name(best - left.begin()));
    text += predictor.gives_probabilities() ? fmt::format(" {:.1f}%", 100 * *best) : fmt::format(" {:.4g}", *best);
    *best = -INFINITY;
  }
  return text;
}

}  // namespace

void predict(const Arguments& arguments) {
  const Predictor predictor(arguments.model, arguments.config());
  std::string piece = arguments.json ? "[" : "";
  const char* comma = "";
  const auto add = [&](const Prediction& prediction) {
    piece += arguments.json ? fmt::format("{}\n  {}", std::exchange(comma, ","), as_json(prediction, predictor))
                            : as_text(prediction, predictor) + '\n';
    if (piece.size() >= kPieceBytes) fmt::print("{}", std::exchange(piece, {}));
  };
  std::vector<std::string> notes;
  const auto print_notes = [&] {
    for (const std::string& note : std::exchange(notes, {})) fmt::print(stderr, "{}\n", note);
  };
  if (predictor.task().has_cells() || !arguments.out.empty()) {
    predictor.predict_into(arguments.files, arguments.out, add, &notes);
    print_notes();
  } else {
    for (const auto& file : arguments.files) {
      predictor.predict_each(file, add, &notes);
      print_notes();
    }
  }
  fmt::print("{}{}", piece, arguments.json ? "\n]\n" : "");
}

}  // namespace tarn::cli
