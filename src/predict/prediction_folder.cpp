#include <map>
#include <set>

#include "config/files.hpp"
#include "config/text.hpp"
#include "data/images/pixels.hpp"
#include "data/layout/layout.hpp"
#include "data/splits/held_out.hpp"
#include "predict/predictor_state.hpp"
#include "system/mapped_file.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPredictionList = ".tarn-predictions";

/// Only in its own place is a file a prediction. A copy of one may have been kept as a label.
std::string list_entry(const fs::path& file, const fs::path& out) {
  return fmt::format("{:016x} {}", identity_of_file(file), file.lexically_relative(out).string());
}

}  // namespace

PredictionFolder::PredictionFolder(const std::vector<fs::path>& paths, fs::path out) : out_(std::move(out)) {
  std::map<fs::path, fs::path> takers;
  for (const fs::path& path : paths) {
    // Earlier predictions within the input folder are no inputs.
    const bool holds_out = is_inside(out_, path) && !is_inside(path, out_);
    for (const fs::path& input : list_image_files(path)) {
      if (holds_out && is_inside(input, out_)) continue;
      const fs::path stem =
          (out_ / (input == path ? input.filename() : input.lexically_relative(path))).replace_extension();
      const auto [taker, is_new] =
          takers.try_emplace(stem.native() + (has_extension(input, {".npy"}) ? ".npy" : ""), input);
      if (!is_new)
        fail("{} and {} would both be written to {}. Predict them apart.", taker->second.string(), input.string(),
             stem.string());
      inputs_.push_back(input);
      stems_.push_back(stem);
    }
    if (inputs_.empty()) fail("{}: holds only inputs within {}. Choose another --out.", path.string(), out_.string());
  }
  check_replaces_only_predictions();
}

void PredictionFolder::check_replaces_only_predictions() const {
  std::error_code absent;
  std::set<std::string> predictions;
  if (fs::exists(out_ / kPredictionList, absent)) {
    for_each_line(MappedFile(out_ / kPredictionList).text(),
                  [&](std::string_view line, int64_t /*number*/) { predictions.emplace(line); });
  }
  std::set<fs::path> inputs;
  for (const fs::path& input : inputs_) inputs.insert(fs::canonical(input, absent));
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const bool is_array = has_extension(inputs_[i], {".npy"});
    for (const char* extension : is_array ? std::vector{".npy"} : std::vector{".png", ".tif"}) {
      const fs::path output = stems_[i].native() + extension;
      if (!fs::exists(output, absent)) continue;
      const bool is_input = inputs.contains(fs::canonical(output, absent));
      if (!is_input && predictions.contains(list_entry(output, out_))) continue;
      fail("{}: is {}, and the prediction for {} would replace it. Choose another --out.", output.string(),
           is_input ? "an input" : "not a prediction as Tarn wrote it", inputs_[i].string());
    }
  }
}

fs::path PredictionFolder::write(size_t position, const ImageFile& input, const Image& prediction, int axes) const {
  const fs::path& stem = stems_[position];
  std::error_code problem;
  fs::create_directories(stem.parent_path(), problem);
  if (problem) fail("{}: cannot write to the output folder: {}", stem.parent_path().string(), problem.message());
  const bool is_mask = !prediction.palette.empty();
  const bool is_picture = prediction.channels == 1 || prediction.channels == 3;
  const bool is_png = prediction.planes == 1 && prediction.type != PixelType::Float && is_picture &&
                      (is_mask || !has_extension(inputs_[position], {".tif", ".tiff"}));
  fs::path path = stem.native() + (input.channel_axis ? ".npy" : is_png ? ".png" : ".tif");
  if (input.channel_axis) {
    write_array(path, prediction, axes, is_mask ? ChannelAxis::None : *input.channel_axis);
  } else {
    write_image(path, input.alpha && is_picture && !is_mask ? with_alpha(prediction, *input.alpha) : prediction);
  }
  append_to_file(out_ / kPredictionList, list_entry(path, out_) + '\n');
  return path;
}

}  // namespace tarn
