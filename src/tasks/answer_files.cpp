#include "tasks/answer_files.hpp"

#include <map>
#include <set>

#include "data/pairs/partners.hpp"
#include "data/readers.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

void check_replaces_nothing(const std::vector<AnswerFile>& files, const DataOptions& data) {
  std::error_code absent;
  std::set<fs::path> inputs;
  for (const AnswerFile& file : files) inputs.insert(fs::canonical(file.input, absent));
  for (const AnswerFile& file : files) {
    const bool is_array = has_extension(file.input, {".npy"});
    for (const char* extension : is_array ? std::vector{".npy"} : std::vector{".png", ".tif"}) {
      const fs::path output = file.stem.native() + extension;
      if (!fs::exists(output, absent)) continue;
      if (inputs.contains(fs::canonical(output, absent)))
        fail("{}: is an input, and the answer for {} would replace it. Choose another --out.", output.string(),
             file.input.string());
      for (const fs::path& own : {data.path, data.targets, data.test_path, data.test_targets}) {
        if (own.empty() || !is_inside(fs::canonical(output, absent), own)) continue;
        fail("{}: is among the model's data, and an answer would replace it. Choose another --out.", output.string());
      }
    }
  }
}

}  // namespace

std::vector<AnswerFile> plan_answers(const std::vector<fs::path>& paths, const fs::path& out, const DataOptions& data) {
  std::vector<AnswerFile> files;
  std::map<fs::path, fs::path> takers;
  for (const fs::path& path : paths) {
    // Earlier answers within the input folder are no inputs.
    const bool holds_out = is_inside(out, path) && !is_inside(path, out);
    for (const fs::path& input : list_cell_files(path)) {
      if (holds_out && is_inside(input, out)) continue;
      const fs::path stem =
          (out / (input == path ? input.filename() : input.lexically_relative(path))).replace_extension();
      const auto [taker, is_new] =
          takers.try_emplace(stem.native() + (has_extension(input, {".npy"}) ? ".npy" : ""), input);
      if (!is_new)
        fail("{} and {} would both be written to {}. Predict them apart.", taker->second.string(), input.string(),
             stem.string());
      files.push_back({input, stem});
    }
    if (files.empty()) fail("{}: holds only inputs within {}. Choose another --out.", path.string(), out.string());
  }
  check_replaces_nothing(files, data);
  return files;
}

fs::path write_answer(const AnswerFile& file, const CellFile& input, const Image& answer, int axes) {
  std::error_code problem;
  fs::create_directories(file.stem.parent_path(), problem);
  if (problem) fail("{}: cannot write to the output folder: {}", file.stem.parent_path().string(), problem.message());
  const bool is_mask = !answer.palette.empty();
  if (input.channel_axis) {
    fs::path path = file.stem.native() + ".npy";
    write_array(path, answer, axes, is_mask ? ChannelAxis::None : *input.channel_axis);
    return path;
  }
  const bool fits_png =
      answer.planes == 1 && answer.type != PixelType::Float && (answer.channels == 1 || answer.channels == 3);
  fs::path path =
      file.stem.native() + (fits_png && (is_mask || !has_extension(file.input, {".tif", ".tiff"})) ? ".png" : ".tif");
  write_image(path, answer);
  return path;
}

}  // namespace tarn
