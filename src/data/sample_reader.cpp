// Samples of one shape, from any of the formats that have a label or some numbers for each.
#include <algorithm>

#include "config/text.hpp"
#include "data/classes.hpp"
#include "data/load.hpp"
#include "data/units.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

bool is_array_format(const std::string& format) { return format == "npy" || format == "safetensors"; }

std::optional<RawDataset> read_format(const ReadRequest& request) {
  const std::string& format = request.options.format;
  if (!request.options.targets.empty()) return read_listed_files(request);
  if (format == "images" || format == "audio") return read_class_folders(request);
  if (format == "csv") return read_csv(request);
  if (format == "idx") return read_idx(request);
  return is_array_format(format) ? read_arrays(request) : read_cifar(request);
}

class SampleReader : public SplitReader {
 public:
  SampleReader(DataOptions given, const TargetHints& hints) : SplitReader(std::move(given)), hints_(hints) {
    const auto is_table = [](const std::filesystem::path& path) {
      return path.empty() || has_extension(path, {".csv", ".tsv", ".txt"});
    };
    if (!is_table(options.targets) || !is_table(options.test_targets) || options.noise > 0 || options.downscale > 1) {
      fail(R"([data]: targets other than a CSV file, noise and downscale need task = "segment", "restore" or "detect" )"
           "at the top of the configuration");
    }
    if (!options.regression) options.regression = hints.regression;
    // What is tagged or counted may lie anywhere in a picture, and not only in its middle.
    if (hints.may_pad && options.regression.value_or(hints.wants_one_number())) options.resize = "pad";
    if (options.format == "audio" && options.sample_rate == 0) fail("[data]: audio needs a sample_rate, such as 16000");
  }

  std::shared_ptr<Dataset> read_training() override {
    RawDataset train = read_training_part(true);
    adopt(train);
    return take_part(std::move(train), Split::Train);
  }

  bool find_test() override { return (test_ = read_test_part()).has_value(); }

  std::shared_ptr<Dataset> read_test() override {
    RawDataset stored = test_ ? std::move(*test_) : read_training_part(false);
    if (data.train == nullptr) name_classes(stored);
    return take_part(std::move(stored), Split::Test);
  }

  bool reads_media() const override { return reads_media_; }

 private:
  /// For a model that has no names for them.
  void name_classes(const RawDataset& stored) {
    const auto is_text = [](const std::string& name) { return !whole_number(name); };
    if (!options.classes.empty() || std::ranges::none_of(stored.label_names, is_text)) return;
    options.classes = find_class_names(stored, hints_);
    if (hints_.outputs > 0 && std::ssize(options.classes) != hints_.classes()) {
      fail("{}: the data has {} classes, and the model has {} without names. List those in data.classes.",
           stored.place_of(0), options.classes.size(), hints_.classes());
    }
    data.notes.emplace_back("data.classes is not set, so the classes are taken in the order of their names");
  }

  void settle_format() {
    if (options.format == "auto") options.format = options.targets.empty() ? infer_format(options.path) : "images";
    if (options.format == "images" && options.sample_rate > 0) options.format = "audio";
  }

  RawDataset read_training_part(bool for_training) {
    settle_format();
    return read_format({options, hints_, Split::Train, data.notes, for_training}).value();
  }

  std::optional<RawDataset> read_test_part() {
    if (options.test_path.empty() && options.test_targets.empty()) {
      settle_format();
      return read_format({options, hints_, Split::Test, data.notes});
    }
    DataOptions test = options;
    if (!options.test_path.empty()) test.path = options.test_path;
    test.targets = options.test_targets;
    test.labels_path = options.test_labels_path;
    try {
      const std::string format = test.targets.empty() ? infer_format(test.path) : "images";
      if (!test.format.starts_with(format)) test.format = format;
    } catch (const Error&) {
      if (test.format == "auto") throw;
    }
    std::optional<RawDataset> part = read_format({test, hints_, Split::Test, data.notes});
    return part ? part : read_format({test, hints_, Split::Train, data.notes});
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

  std::shared_ptr<Dataset> take_part(RawDataset stored, Split split) {
    data.skipped += stored.skipped;
    data.notes.insert(data.notes.end(), stored.notes.begin(), stored.notes.end());
    if (split == Split::Test) adopt_scale(stored, options, data.notes);
    split == Split::Train ? stored.units.adopt(options) : stored.units.check_fits(options);
    reads_media_ = stored.source_without_unit.empty();
    std::shared_ptr<Dataset> part = with_classes(std::move(stored), options, data.notes);
    note_missing_classes(*part, split, options.classes, hints_, data.notes);
    return part;
  }

  TargetHints hints_;
  std::optional<RawDataset> test_;
  bool reads_media_ = true;
};

}  // namespace

std::unique_ptr<SplitReader> sample_reader(DataOptions options, const TargetHints& hints) {
  return std::make_unique<SampleReader>(std::move(options), hints);
}

}  // namespace tarn
