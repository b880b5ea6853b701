// What all data goes through: holding samples out, and measuring the normalisation and the range.
#include <set>
#include <utility>

#include "config/text.hpp"
#include "data/readers.hpp"
#include "data/splits/held_out.hpp"
#include "data/units.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

void check_class_keys(const Preprocessing& options) {
  std::set<std::string_view> names;
  for (const std::string& name : options.classes) {
    if (!names.insert(name).second) fail("[data]: classes lists {} twice", excerpt(name));
  }
  const std::vector<int64_t>& numbers = options.label_numbers;
  if (std::set(numbers.begin(), numbers.end()).size() != numbers.size() ||
      (!numbers.empty() && !names.empty() && numbers.size() != names.size())) {
    fail("[data]: label_numbers must have a different number for each class");
  }
}

Holdout holdout_of(const DataOptions& asked, const Preprocessing& options) {
  return {asked.validation, asked.seed.value_or(0),      asked.split == "position",
          asked.trained_on, std::ssize(options.classes), asked.groups};
}

/// Takes the test samples from the training data, and notes in `saved` how to draw them again.
void hold_out(Data& data, DataOptions& saved, const Preprocessing& options) {
  const int64_t size = data.train->size();
  const SplitData split = split_dataset(data.train, holdout_of(saved, options));
  data.train = split.train;
  data.test = split.held_out;
  if (data.test == nullptr && !saved.groups.empty() && saved.trained_on.empty())
    fail("{}: no group of data.groups can be held out, since each is the last with some class", path_text(saved.path));
  if (data.test == nullptr) {
    data.notes.emplace_back(
        "nothing is held out for testing, since each sample is the last of its class, or it or a copy is trained on");
    return;
  }
  saved.split_of = size;
  saved.split_hash = split.hash;
  data.notes.push_back(fmt::format("{} of the {} samples are held out for testing", data.test->size(), size));
  if (!saved.groups.empty()) data.notes.back() += ", in whole groups";
  if (split.copies > 0)
    data.notes.back() += fmt::format("; {} are copies or near copies, and stay with their originals", split.copies);
}

/// Keeps the samples among the training files that a model has not seen. `split_of` is set once it has been trained.
void keep_held_out(Data& data, const DataOptions& asked, const Preprocessing& options) {
  const bool has_record = !asked.trained_on.empty();
  if (!asked.split_of && asked.validation == 0) return;
  const std::shared_ptr<const Dataset> all = std::exchange(data.test, nullptr);
  if (!asked.split_of || (asked.split_of == all->size() && (!has_record || asked.split == "position"))) {
    const SplitData split = split_dataset(all, holdout_of(asked, options));
    if (asked.split_hash.empty() || asked.split_hash == split.hash) data.test = split.held_out;
  }
  if (data.test == nullptr && has_record) data.test = untrained_samples(all, holdout_of(asked, options));
  if (data.test == nullptr) {
    fail("{}: {}. Name data to test on in data.test_path.", path_text(asked.path),
         has_record || asked.split_of.value_or(0) == 0 ? "none of its samples was held out from training"
                                                       : "its samples are not those that some were held out from, "
                                                         "and the model's folder has no record of those");
  }
  data.notes.push_back(fmt::format("{} of the {} samples are held out for testing", data.test->size(), all->size()));
}

void check_splits_agree(const Dataset& train, const Dataset& test) {
  const auto describe = [](const Dataset& split) {
    return split.sample_shape().str() +
           (split.target_size() > 0 ? fmt::format(" with {} targets", split.target_size()) : " with a class");
  };
  if (train.sample_shape().elements() != test.sample_shape().elements() || train.target_size() != test.target_size())
    fail("{} is {}, but the training samples are {}", test.place_of(0), describe(test), describe(train));
}

/// Reads the test data, and compares it with the training data.
void read_checked_test(SplitReader& reader) {
  Data& data = reader.data;
  data.test = reader.read_test();
  if (data.train != nullptr) check_splits_agree(*data.train, *data.test);
  const TrainedRange range(reader.options);
  RangeWatch watch(range);
  std::vector<float> values(to_size(data.test->sample_shape().elements()));
  for (int64_t index = 0; index < data.test->size(); ++index) {
    data.test->read(index, values);
    watch.add(values, [&] { return data.test->place_of(index); });
  }
  if (!reader.reads_media) watch.check_units("the test data");
  watch.report(data.notes);
}

/// The `[data]` table for the model file, which takes the normalisation and the classes from the Data instead, since
/// its user may still change them.
Setting settings_to_save(const DataOptions& saved, const Preprocessing& options) {
  DataOptions all = options.laid_over(saved);
  all.mean.clear();
  all.std.clear();
  all.classes.clear();
  all.seed = all.seed.value_or(0);
  for (auto* path : {&all.path, &all.test_path, &all.labels_path, &all.test_labels_path, &all.cache, &all.targets,
                     &all.test_targets}) {
    if (!path->empty()) *path = real_path(*path);
  }
  return Schema::of(all).write();
}

}  // namespace

Data load_splits(SplitReader& reader, WantedSplits wanted) {
  Data& data = reader.data;
  Preprocessing& options = reader.options;
  DataOptions saved = reader.request;
  check_class_keys(options);
  if (wanted == WantedSplits::TestOnly) {
    if (saved.path.empty() && saved.test_path.empty()) fail("[data]: path or test_path is required");
    const bool has_test = reader.find_test();
    read_checked_test(reader);
    if (!has_test) keep_held_out(data, saved, options);
  } else {
    if (saved.path.empty()) fail("[data]: path is required");
    data.train = reader.read_training();
    // An earlier split by position can be drawn again only from as many samples.
    if (saved.split_of.value_or(data.train->size()) != data.train->size()) saved.split = "identity";
    saved.split_of = 0;
    saved.split_hash.clear();
    if (options.glance != nullptr) options.glance->is_test = true;
    const bool has_test = reader.find_test();
    if (!has_test && saved.validation > 0) hold_out(data, saved, options);
    adopt_normalization(*data.train, options);
    if (has_test) read_checked_test(reader);
    if (has_test && !saved.groups.empty()) check_groups_stay_apart(*data.train, *data.test, saved.groups);
  }
  if (!options.mean.empty()) data.normalization.mean = options.mean;
  if (!options.std.empty()) data.normalization.std = options.std;
  reader.adjust(data.normalization);
  data.class_names = options.classes;
  data.settings = settings_to_save(saved, options);
  return std::move(data);
}

Data load_data(const DataOptions& options) {
  return load_splits(*sample_reader(checked(options, "[data]"), {}), WantedSplits::All);
}

Data load_idx(const std::filesystem::path& folder) { return load_data(DataOptions{.format = "idx", .path = folder}); }

}  // namespace tarn
