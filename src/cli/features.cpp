// The commands that use a model's layers without training them.
#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "system/paths.hpp"

namespace tarn::cli {
namespace {

Features features_of(Learner& model, const std::vector<std::filesystem::path>& paths, const std::string& layer) {
  std::vector<std::string> notes;
  Features found = model.predictor().features({paths.begin(), paths.end()}, layer, &notes);
  for (const std::string& note : notes) fmt::print(stderr, "{}\n", note);
  return found;
}

}  // namespace

void features(const Arguments& arguments) {
  Learner model(arguments.model, arguments.config());
  if (!arguments.out.empty()) {
    check_may_write(arguments.out, FileKind::Safetensors, arguments.files, model.info().config);
    const Features found = features_of(model, arguments.files, arguments.layer);
    save_features(found, arguments.out);
    return fmt::print("wrote features of {} to {}\n", found.values.shape().str(), path_text(arguments.out));
  }
  const Features found = features_of(model, arguments.files, arguments.layer);
  for (int64_t row = 0; const std::string& place : found.places)
    fmt::print("{}\t{:.6g}\n", spreadsheet_safe(place), fmt::join(found.values.row(row++).to_vector(), "\t"));
}

void search(const Arguments& arguments) {
  Learner model(arguments.model, arguments.config());
  const Features queries = features_of(model, arguments.files, arguments.layer);
  const Features among = arguments.among.extension() == ".safetensors"
                             ? load_features(arguments.among)
                             : features_of(model, {arguments.among}, arguments.layer);
  const auto [indices, similarities] = nearest(queries, among, arguments.count, model.network().device());
  for (size_t at = 0; const int64_t index : indices.values<int64_t>()) {
    fmt::print("{}\t{}\t{:.4f}\n", spreadsheet_safe(queries.places[at / static_cast<size_t>(indices.shape()[1])]),
               spreadsheet_safe(among.places[static_cast<size_t>(index)]), similarities.values<float>()[at]);
    ++at;
  }
}

}  // namespace tarn::cli
