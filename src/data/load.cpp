// From a `[data]` table to data sets. What the training data decides, such as the classes and the scale, is written
// back into the options. The test data is read with those, and so is all that the trained model is given later.
#include <algorithm>
#include <set>

#include "data/classes.hpp"
#include "data/normalization.hpp"
#include "data/split.hpp"
#include "data/text.hpp"
#include "data/units.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Enough to give the mean and the deviation to several digits.
constexpr int64_t kMeasuredValues = int64_t{1} << 27;
constexpr int64_t kFewestMeasuredSamples = 2000;

bool is_array_format(const std::string& format) { return format == "npy" || format == "safetensors"; }

std::optional<Stored> read_format(const ReadRequest& request) {
  const std::string& format = request.options.format;
  if (format == "images") return read_image_folder(request);
  if (format == "csv") return read_csv(request);
  if (format == "idx") return read_idx(request);
  return is_array_format(format) ? read_arrays(request) : read_cifar(request);
}

class Loader {
 public:
  Loader(DataOptions options, LabelHints hints) : options_(std::move(options)), hints_(hints) {
    std::set<std::string_view> names;
    for (const std::string& name : options_.classes) {
      if (!names.insert(name).second) fail("[data]: classes lists {} twice", excerpt(name));
    }
    const std::vector<int64_t>& numbers = options_.label_numbers;
    if (std::set(numbers.begin(), numbers.end()).size() != numbers.size() ||
        (!numbers.empty() && !names.empty() && numbers.size() != names.size())) {
      fail("[data]: label_numbers must have a different number for each class");
    }
  }

  Data load_all() && {
    if (options_.path.empty()) fail("[data]: path is required");
    Stored train = read_training_part(true);
    adopt(train);
    data_.train = take_part(std::move(train), Split::Train);
    options_.split_of.reset();
    options_.split_hash.clear();
    std::optional<Stored> test = read_test_part();
    if (!test && options_.validation > 0) hold_out();
    measure_training_part();
    if (test) {
      data_.test = take_part(std::move(*test), Split::Test);
      check_parts_agree();
      compare_test_range();
    }
    return finish();
  }

  Data load_test() && {
    if (options_.path.empty() && options_.test_path.empty()) fail("[data]: path or test_path is required");
    std::optional<Stored> stored = read_test_part();
    const bool is_test_part = stored.has_value();
    if (!is_test_part) stored = read_training_part(false);
    const auto is_text = [](const std::string& name) { return !whole_number(name); };
    if (options_.classes.empty() && std::ranges::any_of(stored->label_names, is_text)) {
      options_.classes = find_class_names(*stored, hints_);
      if (hints_.outputs > 0 && std::ssize(options_.classes) != hints_.classes()) {
        fail("{}: the data has {} classes, and the model has {} without names. List those in data.classes.",
             stored->place_of(0), options_.classes.size(), hints_.classes());
      }
      data_.notes.emplace_back("data.classes is not set, so the classes are taken in the order of their names");
    }
    data_.test = take_part(std::move(*stored), Split::Test);
    compare_test_range();
    if (is_test_part) return finish();
    // A split of other samples than the model was trained with would hold nothing out from it.
    const bool same_samples = options_.split_of == data_.test->size() &&
                              (options_.split_hash.empty() || options_.split_hash == hash_some_samples(*data_.test));
    if (options_.validation > 0 && same_samples) {
      data_.train = data_.test;
      hold_out();
      data_.train = nullptr;
      if (data_.test == nullptr) fail("{}: has too few samples to hold any out", options_.path.string());
    } else {
      data_.notes.push_back(fmt::format("testing on all {} samples of {}, whether or not the model was trained on them",
                                        data_.test->size(), options_.path.string()));
    }
    return finish();
  }

 private:
  void settle_format() {
    if (options_.format == "auto") options_.format = infer_format(options_.path);
  }

  Stored read_training_part(bool for_training) {
    settle_format();
    return read_format({options_, hints_, Split::Train, data_.notes, for_training}).value();
  }

  std::optional<Stored> read_test_part() {
    if (options_.test_path.empty()) {
      settle_format();
      return read_format({options_, hints_, Split::Test, data_.notes});
    }
    DataOptions test = options_;
    test.path = options_.test_path;
    test.labels_path = options_.test_labels_path;
    try {
      const std::string format = infer_format(test.path);
      if (!test.format.starts_with(format)) test.format = format;
    } catch (const Error&) {
      if (test.format == "auto") throw;
    }
    std::optional<Stored> part = read_format({test, hints_, Split::Test, data_.notes});
    return part ? part : read_format({test, hints_, Split::Train, data_.notes});
  }

  void adopt(const Stored& train) {
    const Shape& shape = train.samples.row_shape();
    options_.shape.assign(shape.begin(), shape.end());
    if (train.regression || is_array_format(options_.format)) options_.regression = train.regression;
    if (!train.columns.empty()) options_.columns = train.columns;
    options_.label_position = train.label_position;
    const bool divided = train.scale != 1;
    if (divided && !options_.pixels && !train.source_without_unit.empty()) {
      data_.notes.push_back(
          fmt::format("the values are whole numbers from 0 to 255, so they are divided by 255{}, "
                      "unless data.pixels = false",
                      options_.mean.empty() ? "" : " before data.mean applies"));
    }
    if (options_.format == "csv" || train.samples.type() != kByteType) {
      options_.pixels = divided;
    } else if (train.source_without_unit.empty()) {
      options_.pixels.reset();  // it did not apply, so it must not to later arrays
    }
    if (train.regression) {
      options_.classes.clear();
    } else {
      adopt_classes(train, hints_, options_, data_.notes);
    }
  }

  std::shared_ptr<Dataset> take_part(Stored stored, Split split) {
    data_.skipped += stored.skipped;
    data_.notes.insert(data_.notes.end(), stored.notes.begin(), stored.notes.end());
    if (split == Split::Test) adopt_scale(stored, options_, data_.notes);
    std::shared_ptr<Dataset> part = with_classes(std::move(stored), options_, data_.notes);
    note_missing_classes(*part, split, options_.classes, hints_, data_.notes);
    return part;
  }

  void measure_training_part() {
    constexpr double kWidestRange = 100;
    constexpr double kNarrowestRange = 0.05;
    const Dataset& train = *data_.train;
    const int64_t samples =
        std::min(train.size(), std::max(kMeasuredValues / train.sample_shape().elements(), kFewestMeasuredSamples));
    const bool given = !options_.mean.empty() && !options_.std.empty();
    const Normalization measured = given ? Normalization() : measure_normalization(train, samples);
    if (options_.mean.empty()) options_.mean = measured.mean;
    if (options_.std.empty()) options_.std = measured.std;
    const auto& range = options_.trained_range = measure_range(train, {options_.mean, options_.std}, samples);
    if (given && !range.empty() && (range[1] - range[0] > kWidestRange || range[1] - range[0] < kNarrowestRange)) {
      data_.notes.push_back(fmt::format(
          "warning: data.mean and data.std bring the values to between {:.4g} and {:.4g}. Check them, and data.pixels.",
          range[0], range[1]));
    }
  }

  void compare_test_range() {
    const TrainedRange range(options_);
    RangeWatch watch(range);
    std::vector<float> values(to_size(data_.test->sample_shape().elements()));
    for (int64_t index = 0; index < data_.test->size(); ++index) {
      data_.test->read(index, values);
      watch.add(values, [&] { return data_.test->place_of(index); });
    }
    watch.report("the test data", data_.notes);
  }

  void check_parts_agree() const {
    const auto describe = [](const Dataset& part) {
      return part.sample_shape().str() +
             (part.target_size() > 0 ? fmt::format(" with {} targets", part.target_size()) : " with a class");
    };
    if (data_.train->sample_shape().elements() != data_.test->sample_shape().elements() ||
        data_.train->target_size() != data_.test->target_size()) {
      fail("{} is {}, but the training samples are {}", data_.test->place_of(0), describe(*data_.test),
           describe(*data_.train));
    }
  }

  void hold_out() {
    const int64_t size = data_.train->size();
    const std::string hash = hash_some_samples(*data_.train);
    const SplitData split =
        split_dataset(data_.train, options_.validation, static_cast<uint64_t>(options_.seed.value_or(0)));
    data_.train = split.kept;
    data_.test = split.held_out;
    if (data_.test == nullptr) return;
    options_.split_of = size;
    options_.split_hash = hash;
    data_.notes.push_back(fmt::format("{} of the {} samples are held out for testing", data_.test->size(), size));
  }

  Data finish() {
    if (!options_.mean.empty()) data_.normalization.mean = options_.mean;
    if (!options_.std.empty()) data_.normalization.std = options_.std;
    data_.class_names = options_.classes;
    // The model file takes these from the Data, whose user may still change them.
    options_.mean.clear();
    options_.std.clear();
    options_.classes.clear();
    options_.seed = options_.seed.value_or(0);
    for (auto* path :
         {&options_.path, &options_.test_path, &options_.labels_path, &options_.test_labels_path, &options_.cache}) {
      if (!path->empty()) *path = std::filesystem::weakly_canonical(std::filesystem::absolute(*path));
    }
    data_.settings = Schema::of(options_).write();
    return std::move(data_);
  }

  DataOptions options_;
  LabelHints hints_;
  Data data_;
};

}  // namespace

Data load_data(const DataOptions& options) { return Loader(checked(options, "[data]"), {}).load_all(); }

Data load_idx(const std::filesystem::path& folder) { return load_data(DataOptions{.format = "idx", .path = folder}); }

Data load_data(const Setting& config) { return Loader(read_data_options(config), read_label_hints(config)).load_all(); }

Data load_test_data(const Setting& config) {
  return Loader(read_data_options(config), read_label_hints(config)).load_test();
}

}  // namespace tarn
