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
  const std::string& format = request.layout.format;
  if (!request.layout.targets.empty()) return read_listed_files(request);
  if (format == "images" || format == "audio") return read_class_folders(request);
  if (format == "csv") return read_csv(request);
  if (format == "idx") return read_idx(request);
  return is_array_format(format) ? read_arrays(request) : read_cifar(request);
}

class SampleReader : public SplitReader {
 public:
  SampleReader(const DataOptions& given, const TargetHints& hints) : SplitReader(given), hints_(hints) {
    const auto is_table = [](const std::filesystem::path& path) {
      return path.empty() || has_extension(path, {".csv", ".tsv", ".txt"});
    };
    if (!is_table(request.targets) || !is_table(request.test_targets) || options.noise > 0 || options.downscale > 1) {
      fail(R"([data]: targets other than a CSV file, noise and downscale need task = "segment", "restore" or "detect" )"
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
    return take_part(std::move(train), Split::Train);
  }

  bool find_test() override { return (test_ = read_test_part()).has_value(); }

  std::shared_ptr<Dataset> read_test() override {
    RawDataset stored = test_ ? std::move(*test_) : read_training_files(Split::Train).value();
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

  std::optional<RawDataset> read(const Layout& layout, Split split, bool for_training = false) {
    return read_format({request, layout, options, hints_, split, data.notes, for_training});
  }

  std::optional<RawDataset> read_training_files(Split split, bool for_training = false) {
    const Layout layout = training_layout(request);
    options.format = layout.format;
    return read(layout, split, for_training);
  }

  std::optional<RawDataset> read_test_part() {
    const std::optional<Layout> own = test_layout(request, options.format);
    if (!own) return read_training_files(Split::Test);
    std::optional<RawDataset> part = read(*own, Split::Test);
    return part ? part : read(*own, Split::Train);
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

std::unique_ptr<SplitReader> sample_reader(const DataOptions& request, const TargetHints& hints) {
  return std::make_unique<SampleReader>(request, hints);
}

}  // namespace tarn
