// Samples of one shape, from any of the formats that have a label or some numbers for each.
#include "config/text.hpp"
#include "data/classes.hpp"
#include "data/readers.hpp"
#include "data/units.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

bool is_array_format(const std::string& format) { return format == "npy" || format == "safetensors"; }

class SampleReader : public SplitReader {
 public:
  SampleReader(const DataOptions& given, const TargetHints& hints) : SplitReader(given), hints_(hints) {
    const auto is_table = [](const std::filesystem::path& path) {
      return path.empty() || has_extension(path, {".csv", ".tsv", ".txt"});
    };
    if (!is_table(request.targets) || !is_table(request.test_targets) || options.noise > 0 || options.downscale > 1) {
      fail(
          R"([data]: targets other than a CSV file, noise and downscale need a task such as "segment", "restore" or "detect" )"
          "at the top of the configuration");
    }
    if (!options.regression) options.regression = hints.regression;
    // What is tagged or counted may lie anywhere in a picture, and not only in its middle.
    if (hints.may_pad && options.regression.value_or(hints.wants_one_number())) options.resize = "pad";
    if (options.format == "audio" && options.sample_rate == 0) fail("[data]: audio needs a sample_rate, such as 16000");
  }

  std::shared_ptr<Dataset> read_training() override {
    RawDataset train = read_training_files(Split::Train, true).value();
    adopt(train);
    return take_split(std::move(train), Split::Train);
  }

  bool find_test() override {
    const std::optional<Layout> own = test_layout(request, options.format);
    test_ = own ? read(*own, Split::Test) : read_training_files(Split::Test);
    if (own && !test_) test_ = read(*own, Split::Train);
    return test_.has_value();
  }

  std::shared_ptr<Dataset> read_test() override {
    RawDataset raw = test_ ? std::move(*test_) : read_training_files(Split::Train).value();
    if (data.train == nullptr) adopt_test_classes(raw, hints_, options, data.notes);
    return take_split(std::move(raw), Split::Test);
  }

 private:
  std::optional<RawDataset> read(const Layout& layout, Split split, bool for_training = false) {
    const ReadRequest reading{request, layout, options, hints_, split, data.notes, for_training};
    if (!layout.targets.empty()) return read_listed_files(reading);
    if (layout.format == "images" || layout.format == "audio") return read_class_folders(reading);
    if (layout.format == "csv") return read_csv(reading);
    if (layout.format == "idx") return read_idx(reading);
    return is_array_format(layout.format) ? read_arrays(reading) : read_cifar(reading);
  }

  std::optional<RawDataset> read_training_files(Split split, bool for_training = false) {
    const Layout layout = training_layout(request);
    options.format = layout.format;
    return read(layout, split, for_training);
  }

  void adopt(const RawDataset& train) {
    const Shape& shape = train.samples.row_shape();
    options.shape.assign(shape.begin(), shape.end());
    if (train.regression || is_array_format(options.format)) options.regression = train.regression;
    if (!train.columns.empty()) options.columns = train.columns;
    options.label_position = train.label_position;
    const bool divided = train.scale != 1;
    if (divided && !options.pixels && !train.source_without_unit.empty()) {
      data.notes.push_back(
          fmt::format("the values are whole numbers from 0 to 255, so they are divided by 255{}, "
                      "unless data.pixels = false",
                      options.mean.empty() ? "" : " before data.mean applies"));
    }
    if (options.format == "csv" || train.samples.type() != kByteType) {
      options.pixels = divided;
    } else if (train.source_without_unit.empty()) {
      options.pixels.reset();  // it did not apply, so it must not to later arrays
    }
    if (train.regression && hints_.multilabel) {
      if (options.classes.empty()) options.classes = train.class_names;
      for (size_t i = options.classes.size(); i < options.label.size() && options.label.size() > 1; ++i)
        options.classes.push_back(options.label[i].name.empty() ? std::to_string(i) : options.label[i].name);
    } else if (train.regression) {
      options.classes.clear();
    } else {
      adopt_classes(train, hints_, options, data.notes);
    }
  }

  std::shared_ptr<Dataset> take_split(RawDataset raw, Split split) {
    data.skipped += raw.skipped;
    data.notes.insert(data.notes.end(), raw.notes.begin(), raw.notes.end());
    if (split == Split::Test) adopt_scale(raw, options, data.notes);
    split == Split::Train ? raw.units.adopt(options) : raw.units.check_fits(options);
    reads_media = raw.source_without_unit.empty();
    std::shared_ptr<Dataset> dataset = with_classes(std::move(raw), options, data.notes);
    note_missing_classes(*dataset, split, options.classes, hints_, data.notes);
    return dataset;
  }

  TargetHints hints_;
  std::optional<RawDataset> test_;
};

}  // namespace

std::unique_ptr<SplitReader> sample_reader(const DataOptions& request, const TargetHints& hints) {
  return std::make_unique<SampleReader>(request, hints);
}

}  // namespace tarn
