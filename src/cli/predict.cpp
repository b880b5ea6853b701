#include <fmt/format.h>

#include "cli/commands.hpp"

namespace tarn::cli {
namespace {

/// Results are printed in pieces of this size, so a short job that fails leaves no half result.
constexpr size_t kPieceBytes = 1 << 16;

std::string line_of(const Prediction& prediction, const Predictor& predictor) {
  std::string line = spreadsheet_safe(prediction.place());
  for (const std::string& column : predictor.columns(prediction)) line += '\t' + spreadsheet_safe(column);
  return line + '\n';
}

}  // namespace

void predict(const Arguments& arguments) {
  Learner model(arguments.model, arguments.config());
  const Predictor& predictor = model.predictor();
  std::string piece = arguments.json ? "[" : "";
  const char* comma = "";
  const auto add = [&](const Prediction& prediction) {
    if (!prediction.image.pixels.empty() && predictor.columns(prediction).empty()) {
      throw Error(fmt::format(R"(the task "{}" gives an image for each input. Name their folder with --out.)",
                              predictor.task().name));
    }
    piece += arguments.json ? fmt::format("{}\n  {}", std::exchange(comma, ","), predictor.json(prediction))
                            : line_of(prediction, predictor);
    if (piece.size() >= kPieceBytes) fmt::print("{}", std::exchange(piece, {}));
  };
  std::vector<std::string> notes;
  if (!arguments.out.empty()) predictor.predict_into(arguments.files, arguments.out, add, &notes);
  for (size_t i = 0; i < arguments.files.size() && arguments.out.empty(); ++i)
    predictor.predict_each(arguments.files[i], add, &notes);
  for (const std::string& note : notes) fmt::print(stderr, "{}\n", note);
  fmt::print("{}{}", piece, arguments.json ? "\n]\n" : "");
}

}  // namespace tarn::cli
