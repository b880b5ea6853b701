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

std::string json_list(std::span<const float> values) {
  std::vector<std::string> numbers(values.size());
  std::ranges::transform(values, numbers.begin(), json_number);
  return fmt::format("[{}]", fmt::join(numbers, ", "));
}

std::string as_text(const Prediction& prediction, const Predictor& predictor) {
  std::string text = text_cell(prediction.place());
  if (!prediction.written.empty()) return text + '\t' + text_cell(prediction.written.string());
  const auto add = [&](int64_t label, double value, bool is_share) {
    text += '\t' + text_cell(predictor.class_name(label));
    text += is_share ? fmt::format(" {:.1f}%", 100 * value) : fmt::format(" {:.4g}", value);
  };
  if (prediction.boxes) {
    for (const Box& box : *prediction.boxes) {
      add(box.label, box.score, true);
      text += fmt::format(" [{:.0f}, {:.0f}, {:.0f}, {:.0f}]", box.left, box.top, box.right, box.bottom);
    }
  } else if (prediction.labels) {
    for (const int64_t label : *prediction.labels)
      add(label, prediction.values[static_cast<size_t>(label)], predictor.gives_probabilities());
  } else if (prediction.label) {
    std::vector<float> left = prediction.values;
    for (size_t rank = 0; rank < std::min(kTopClasses, left.size()); ++rank) {
      const auto best = std::ranges::max_element(left);
      add(best - left.begin(), std::exchange(*best, -INFINITY), predictor.gives_probabilities());
    }
  } else if (prediction.outputs.size() > 1 && predictor.task().metrics().empty()) {
    for (const auto& [name, output] : prediction.outputs)
      text += fmt::format("\t{}\t{:.6g}", text_cell(name), fmt::join(output.values<float>(), "\t"));
  } else {
    text += fmt::format("\t{:.6g}", fmt::join(prediction.values, "\t"));
  }
  return text;
}

}  // namespace

std::string as_json(const Prediction& prediction, const Predictor& predictor) {
  std::string text = R"({"file": )" + json_string(prediction.file.string());
  if (!prediction.written.empty()) text += R"(, "out": )" + json_string(prediction.written.string());
  std::vector<std::string> items;
  if (prediction.boxes) {
    for (const Box& box : *prediction.boxes) {
      items.push_back(
          fmt::format(R"({{"class": {}, "label": {}, "score": {:.7g}, "box": [{:.2f}, {:.2f}, {:.2f}, {:.2f}]}})",
                      json_string(predictor.class_name(box.label)), box.label, box.score, box.left, box.top, box.right,
                      box.bottom));
    }
    text += fmt::format(R"(, "boxes": [{}])", fmt::join(items, ", "));
  }
  if (predictor.task().takes_any_size()) return text + '}';
  if (prediction.labels) {
    for (const int64_t label : *prediction.labels) items.push_back(json_string(predictor.class_name(label)));
    text += fmt::format(R"(, "labels": [{}], "classes": [{}])", fmt::join(*prediction.labels, ", "),
                        fmt::join(items, ", "));
  }
  if (prediction.index) text += fmt::format(R"(, "index": {})", *prediction.index);
  if (prediction.line) text += fmt::format(R"(, "line": {})", *prediction.line);
  if (const auto label = prediction.label) {
    text += fmt::format(R"(, "label": {}, "class": {})", *label, json_string(predictor.class_name(*label)));
  }
  text += fmt::format(R"(, "{}": {})", predictor.gives_probabilities() ? "probabilities" : "values",
                      json_list(prediction.values));
  if (prediction.outputs.size() < 2) return text + '}';
  items.clear();
  for (const auto& [name, output] : prediction.outputs)
    items.push_back(json_string(name) + ": " + json_list(output.values<float>()));
  return fmt::format(R"({}, "outputs": {{{}}}}})", text, fmt::join(items, ", "));
}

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
