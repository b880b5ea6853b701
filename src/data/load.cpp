// What all data goes through: holding samples out, and measuring the normalisation and the range.
#include "data/load.hpp"

#include <set>

#include "config/text.hpp"
#include "data/splits/held_out.hpp"
#include "data/units.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

class Loading {
 public:
  explicit Loading(SplitReader& reader)
      : reader_(reader), request_(reader.request), options_(reader.options), data_(reader.data), saved_(request_) {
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
    if (request_.path.empty()) fail("[data]: path is required");
    data_.train = reader_.read_training();
    // An earlier split by position can be drawn again only from as many samples.
    if (saved_.split_of.value_or(data_.train->size()) != data_.train->size()) saved_.split = "identity";
    saved_.split_of = 0;
    saved_.split_hash.clear();
    const bool test = reader_.find_test();
    if (!test && request_.validation > 0) hold_out();
    adopt_normalization(*data_.train, options_);
    if (test) {
      data_.test = reader_.read_test();
      check_parts_agree();
      compare_test_range();
    }
    return finish();
  }

  Data load_test() && {
    if (request_.path.empty() && request_.test_path.empty()) fail("[data]: path or test_path is required");
    const bool is_test_part = reader_.find_test();
    data_.test = reader_.read_test();
    compare_test_range();
    if (!is_test_part) data_.test = held_out_earlier(data_.test);
    return finish();
  }

 private:
  Holdout holdout() const {
    return {request_.validation, request_.seed.value_or(0), saved_.split == "position", request_.trained_on,
            std::ssize(options_.classes)};
  }

  /// The samples among the training files that a model has not seen. `split_of` is set once it has been trained.
  std::shared_ptr<const Dataset> held_out_earlier(const std::shared_ptr<const Dataset>& all) {
    const bool has_record = !request_.trained_on.empty();
    if (!saved_.split_of && request_.validation == 0) return all;
    std::shared_ptr<const Dataset> part;
    if (!saved_.split_of || (saved_.split_of == all->size() && (!has_record || saved_.split == "position"))) {
      const SplitData split = split_dataset(all, holdout());
      if (saved_.split_hash.empty() || saved_.split_hash == split.hash) part = split.held_out;
    }
    if (part == nullptr && has_record) part = untrained_samples(all, request_.trained_on);
    if (part == nullptr) {
      fail("{}: {}. Name data to test on in data.test_path.", request_.path.string(),
           has_record || saved_.split_of.value_or(0) == 0 ? "none of its samples was held out from training"
                                                          : "its samples are not those that some were held out from, "
                                                            "and the model's folder has no record of those");
    }
    data_.notes.push_back(fmt::format("{} of the {} samples are held out for testing", part->size(), all->size()));
    return part;
  }

  void compare_test_range() {
    const TrainedRange range(options_);
    RangeWatch watch(range);
    std::vector<float> values(to_size(data_.test->sample_shape().elements()));
    for (int64_t index = 0; index < data_.test->size(); ++index) {
      data_.test->read(index, values);
      watch.add(values, [&] { return data_.test->place_of(index); });
    }
    if (!reader_.reads_media()) watch.check_units("the test data");
    watch.report(data_.notes);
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
    const SplitData split = split_dataset(data_.train, holdout());
    data_.train = split.train;
    data_.test = split.held_out;
    if (data_.test == nullptr) {
      data_.notes.emplace_back(
          "nothing is held out for testing, since each sample is the last of its class, or it or a copy is trained on");
      return;
    }
    saved_.split_of = size;
    saved_.split_hash = split.hash;
    data_.notes.push_back(fmt::format("{} of the {} samples are held out for testing", data_.test->size(), size));
    if (split.copies > 0)
      data_.notes.back() += fmt::format("; {} are copies or near copies, and stay with their originals", split.copies);
  }

  Data finish() {
    if (!options_.mean.empty()) data_.normalization.mean = options_.mean;
    if (!options_.std.empty()) data_.normalization.std = options_.std;
    reader_.adjust(data_.normalization);
    data_.class_names = options_.classes;
    // The model file takes these from the Data, whose user may still change them.
    options_.mean.clear();
    options_.std.clear();
    options_.classes.clear();
    DataOptions all = options_.laid_over(saved_);
    all.seed = all.seed.value_or(0);
    for (auto* path : {&all.path, &all.test_path, &all.labels_path, &all.test_labels_path, &all.cache, &all.targets,
                       &all.test_targets}) {
      if (!path->empty()) *path = std::filesystem::weakly_canonical(std::filesystem::absolute(*path));
    }
    data_.settings = Schema::of(all).write();
    return std::move(data_);
  }

  SplitReader& reader_;
  const DataOptions& request_;
  Preprocessing& options_;
  Data& data_;
  /// The request, with how samples were held out.
  DataOptions saved_;
};

}  // namespace

Data load_splits(SplitReader& reader, WantedSplits parts) {
  return parts == WantedSplits::All ? Loading(reader).load_all() : Loading(reader).load_test();
}

Data load_data(const DataOptions& options) {
  return load_splits(*sample_reader(checked(options, "[data]"), {}), WantedSplits::All);
}

Data load_idx(const std::filesystem::path& folder) { return load_data(DataOptions{.format = "idx", .path = folder}); }

}  // namespace tarn
