// Long tables of sensor values with a label in each row, as signals with masks.
#include "data/classes.hpp"
#include "data/csv/signals.hpp"
#include "data/pairs/pair_reader.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// The first row of each stretch of equal text, with that text.
using Changes = std::vector<std::pair<int64_t, std::string>>;

struct RowTexts {
  Changes labels;
  Changes groups;
};

/// A table without a column of labels has its folder's name throughout.
std::pair<Image, RowTexts> read_labelled(const std::filesystem::path& file, const Preprocessing& options) {
  RowTexts texts;
  const std::string folder = path_text(absolute_path(file).parent_path().filename());
  const auto use = options.label.empty() ? csv::Table::Use::Prediction : csv::Table::Use::Testing;
  int64_t row = 0;
  Image signal = csv::read_signal(file, options, use, [&](const csv::Table::Sample& sample) {
    for (const auto& [changes, text] :
         {std::pair(&texts.labels, options.label.empty() ? &folder : &sample.label), {&texts.groups, &sample.group}}) {
      if (changes->empty() || changes->back().second != *text) changes->emplace_back(row, *text);
    }
    ++row;
  });
  return {std::move(signal), std::move(texts)};
}

class SignalReader : public PairReader {
 public:
  using PairReader::PairReader;

 private:
  bool needs_targets() const override { return false; }

  UnpairedFiles list_files(const std::filesystem::path& inputs,
                           const std::filesystem::path& /*targets*/) const override {
    UnpairedFiles files{inputs, {}, list_image_files(inputs, options)};
    std::erase_if(files.input_files, [&](const auto& file) { return !csv::is_signal_table(file, options); });
    if (files.input_files.empty()) fail("[data]: targets is required: the labels for {}", path_text(inputs));
    return files;
  }

  std::vector<std::pair<int64_t, std::string>> groups_along(const PairedFiles& own) const override {
    return groups_.at(own.input);
  }

  ReadPair prepare(std::vector<PairedFiles>& files, bool for_training, BadItems& bad) override {
    if (for_training) data.notes.push_back(csv::SignalColumns(files.front().input, options).adopt(options));
    std::vector<std::string> seen;
    read_in_parallel(
        files, bad, [&](const PairedFiles& own) { return read_labelled(own.input, options).second; },
        [&](const PairedFiles& own, RowTexts texts) {
          for (auto& [row, label] : texts.labels) seen.push_back(std::move(label));
          groups_[own.input] = std::move(texts.groups);
        });
    const ClassNames classes = settle_classes(options.classes, seen);
    if (for_training && options.classes.size() < 2)
      fail("{}: has only one class. Name the column of the labels in data.label.", path_text(request.path));
    return [classes, given = options](const PairedFiles& own, UnitSurvey& units) {
      auto [signal, texts] = read_labelled(own.input, given);
      Mask mask{Image::blank(signal.size(), 1, given.classes.size() < 256 ? PixelType::Bits8 : PixelType::Bits16)};
      for (int64_t end = mask.width; !texts.labels.empty(); texts.labels.pop_back()) {
        const auto label = static_cast<float>(classes.find(texts.labels.back().second, path_text(own.input)));
        while (end > texts.labels.back().first) mask.set(--end, label);
      }
      return Example{{{"input", units.add_and_scale(std::move(signal), path_text(own.input), given)},
                      {"target", std::move(mask)}}};
    };
  }

  std::map<std::filesystem::path, Changes> groups_;
};

}  // namespace

std::unique_ptr<SplitReader> signal_reader(const DataOptions& request, const TargetHints& hints) {
  return std::make_unique<SignalReader>(request, hints);
}

}  // namespace tarn
