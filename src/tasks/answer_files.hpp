#pragma once

#include "data/images/cell_files.hpp"

/// Where the answers of a task with cells go.
namespace tarn {

struct AnswerFile {
  std::filesystem::path input;
  /// Without its extension, which may depend on the answer.
  std::filesystem::path stem;
};

/// The files among `paths`, each with its place below `out`. Throws if two would share one, or if an answer could
/// replace one of them or a file of the model's data.
std::vector<AnswerFile> plan_answers(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& out,
                                     const DataOptions& data);

/// Writes an answer in the form of its input, and returns the file. `axes` are the model's.
std::filesystem::path write_answer(const AnswerFile& file, const CellFile& input, const Image& answer, int axes);

}  // namespace tarn
