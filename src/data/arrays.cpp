// Arrays in .npy and safetensors files. They are mapped and read in place. Samples find their labels by name: "X_train"
// goes with "y_train", and "train" or "train_images" with "train_labels".
#include <algorithm>
#include <cmath>

#include "data/mapped_file.hpp"
#include "data/readers.hpp"
#include "data/text.hpp"
#include "formats/safetensors_index.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

bool is_label_word(std::string_view word) {
  return is_one_of(word, {"y", "label", "labels", "target", "targets", "class", "classes"});
}

bool is_sample_word(std::string_view word) {
  return is_one_of(
      word, {"x", "data", "image", "images", "input", "inputs", "sample", "samples", "features", "signals", "values"});
}

bool is_array_file(const fs::path& path) { return has_extension(path, {".npy", ".npz", ".safetensors"}); }

/// The words of a name that samples and their labels share.
std::vector<std::string> shared_words(const fs::path& file, const std::string& tensor = {}) {
  std::vector<std::string> words = words_of(file.stem().string() + " " + tensor);
  std::erase_if(words, [](const std::string& word) { return is_label_word(word) || is_sample_word(word); });
  std::ranges::sort(words);
  return words;
}

PartName part_of(const NamedArray& array) {
  for (const std::string& word : words_of(array.tensor + " " + array.file.stem().string())) {
    if (part_named(word) != PartName::None) return part_named(word);
  }
  return PartName::None;
}

struct Candidates {
  std::vector<NamedArray> samples;
  std::vector<NamedArray> labels;

  void add(const fs::path& file, const DataOptions& options) {
    for (NamedArray& array : map_arrays(file)) {
      const auto is_named = [&](const Column& column) { return !column.name.empty() && column.name == array.tensor; };
      if (std::ranges::any_of(options.ignore, is_named)) continue;
      std::error_code absent;
      const bool is_labels = std::ranges::any_of(options.label, is_named) || array.is_labels() ||
                             (options.labels_path != options.path && fs::equivalent(file, options.labels_path, absent));
      (is_labels ? labels : samples).push_back(std::move(array));
    }
  }
};

NamedArray find_labels(const NamedArray& samples, const Candidates& found, const DataOptions& options) {
  std::vector<NamedArray> labels = found.labels;
  if (!options.labels_path.empty() && options.labels_path != options.path) {
    labels = map_arrays(options.labels_path);
    if (labels.size() == 1) return labels.front();
  } else if (labels.size() == 1 && found.samples.size() == 1) {
    return labels.front();
  } else if (labels.empty()) {
    const auto is_partner = [&](const fs::directory_entry& entry) {
      return is_array_file(entry) && std::ranges::any_of(words_of(entry.path().stem().native()), is_label_word) &&
             shared_words(entry) == shared_words(samples.file);
    };
    const auto beside = list_folder(fs::absolute(samples.file).parent_path(), is_partner);
    if (beside.size() == 1) labels = map_arrays(beside.front());
  }
  std::erase_if(labels, [&](const NamedArray& array) {
    return !array.is_labels() || shared_words(array.file, array.tensor) != shared_words(samples.file, samples.tensor);
  });
  if (labels.size() != 1) {
    fail(
        "{}: cannot tell which array holds its labels. Name their file in data.labels_path or data.test_labels_path, "
        "or their "
        "tensor in data.label.",
        samples.place());
  }
  return labels.front();
}

/// The first row with a number for which `is_bad` holds.
template <class Predicate>
std::optional<int64_t> find_row(const ArrayView& array, Predicate is_bad) {
  if (!array.type().is_floating()) return std::nullopt;
  std::vector<float> values(to_size(array.row_shape().elements()));
  for (int64_t row = 0; row < array.rows(); ++row) {
    array.read(row, values);
    if (std::ranges::count_if(values, is_bad) > 0) return row;
  }
  return std::nullopt;
}

bool holds_targets(const NamedArray& labels, const ReadRequest& request) {
  const auto fraction = find_row(labels.view, [](float value) { return value != std::floor(value); });
  const bool likely = labels.view.row_shape().elements() > 1 || fraction || request.hints.wants_one_number() ||
                      (labels.view.type().is_floating() && request.hints.loss != LabelHints::Loss::CrossEntropy);
  const bool regression = request.options.regression.value_or(likely);
  if (fraction && !regression) fail("{}: the label of sample {} is not a whole number", labels.place(), *fraction);
  return regression;
}

}  // namespace

bool NamedArray::is_labels() const {
  return std::ranges::any_of(words_of(tensor.empty() ? file.stem().string() : tensor), is_label_word);
}

std::vector<NamedArray> map_arrays(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  std::vector<NamedArray> arrays;
  if (has_extension(path, {".safetensors"})) {
    for (const TensorEntry& entry : index_safetensors(path).entries) {
      if (entry.end > file->bytes().size()) fail("{}: changed while it was being read", path.string());
      if (entry.shape.rank() == 0 || entry.shape.elements() == 0) continue;
      const std::vector sizes(entry.shape.begin(), entry.shape.end());
      arrays.push_back({path, entry.name, {file, file->bytes().subspan(entry.begin), number_type(entry.dtype), sizes}});
    }
    return arrays;
  }
  try {
    const NpyArray array = parse_npy(file->bytes());
    arrays.push_back({path, {}, {file, array.values, array.type, array.sizes, array.fortran_order}});
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
  return arrays;
}

std::optional<Stored> read_arrays(const ReadRequest& request) {
  const DataOptions& options = request.options;
  Candidates found;
  for (const fs::path& file :
       is_folder(options.path) ? list_folder(options.path, is_array_file) : std::vector{options.path}) {
    found.add(file, options);
  }
  std::vector<NamedPart> parts;
  parts.reserve(found.samples.size());
  for (const NamedArray& array : found.samples) parts.push_back({part_of(array), array.place()});
  if (parts.size() > 1 && found.labels.empty() && options.labels_path.empty()) {
    fail("{}: no array is named as labels are, such as y or labels. Set data.label or data.labels_path.",
         options.path.string());
  }
  const auto chosen = choose_part(parts, request);
  if (!chosen && request.split == Split::Test) return std::nullopt;
  if (!chosen) fail("{}: found no array of training samples", options.path.string());

  const NamedArray& samples = found.samples[*chosen];
  const NamedArray labels = find_labels(samples, found, options);
  for (const NamedArray* array : {&samples, &labels}) {
    if (const auto row = find_row(array->view, [](float value) { return !std::isfinite(value); })) {
      fail("{}: sample {} holds NaN or infinity", array->place(), *row);
    }
  }
  Stored stored = pair_arrays(samples.view, labels.view, holds_targets(labels, request), labels.place());
  shape_samples(stored, options, samples.place());
  return stored;
}

}  // namespace tarn
