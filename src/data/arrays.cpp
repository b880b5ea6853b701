// Arrays in .npy, .npz and safetensors files. Samples find their labels by name: "X_train" goes with "y_train", and
// "train" or "train_images" with "train_labels".
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "config/text.hpp"
#include "data/bad_items.hpp"
#include "data/readers.hpp"
#include "formats/npz.hpp"
#include "formats/safetensors_index.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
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

/// The words of an array's name, of which "trainX" and "ytest" have two.
std::vector<std::string> array_words(std::string_view name) {
  std::vector<std::string> words;
  for (const std::string& word : words_of(name)) {
    const size_t letter = word.find_first_of("xy");
    const std::string rest = letter == 0 ? word.substr(1) : word.substr(0, word.size() - 1);
    if (letter != std::string::npos && split_named(rest) != SplitName::None) {
      words.insert(words.end(), {word.substr(letter, 1), rest});
    } else {
      words.push_back(word);
    }
  }
  return words;
}

/// The words of a name that samples and their labels share.
std::vector<std::string> shared_words(const fs::path& file, const std::string& tensor = {}) {
  std::vector<std::string> words = array_words(path_text(file.stem()) + " " + tensor);
  std::erase_if(words, [](const std::string& word) { return is_label_word(word) || is_sample_word(word); });
  std::ranges::sort(words);
  return words;
}

NamedSplit split_of(const NamedArray& array) {
  const std::string name = array.tensor + " " + path_text(array.file.stem());
  NamedSplit named{SplitName::None, split_hinted(name), array.place()};
  for (const std::string& word : array_words(name)) {
    if (named.split == SplitName::None) named.split = split_named(word);
  }
  return named;
}

bool is_listed(const std::string& tensor, const std::vector<Column>& columns) {
  return !tensor.empty() && std::ranges::count(columns, tensor, &Column::name) > 0;
}

/// The names that numpy.savez(file, samples, labels) gives. The labels have the shorter rows.
bool is_unnamed_pair(const std::vector<NamedArray>& arrays) {
  return arrays.size() == 2 && arrays[0].tensor == "arr_0" && arrays[1].tensor == "arr_1" &&
         arrays[0].view.row_shape().elements() > arrays[1].view.row_shape().elements();
}

struct Candidates {
  std::vector<NamedArray> samples;
  std::vector<NamedArray> labels;
};

NamedArray find_labels(const NamedArray& samples, const Candidates& found, const ReadRequest& request) {
  const Preprocessing& options = request.options;
  std::vector<NamedArray> labels = found.labels;
  if (!request.layout.labels_path.empty() && request.layout.labels_path != request.layout.path) {
    labels = map_arrays(request.layout.labels_path, options);
    if (labels.size() == 1) return labels.front();
  } else if (labels.size() == 1 && found.samples.size() == 1) {
    const std::array splits{split_of(samples).split, split_of(labels.front()).split};
    if (splits[0] == splits[1] || std::ranges::count(splits, SplitName::None) > 0) return labels.front();
  } else if (labels.empty()) {
    const auto is_partner = [&](const fs::directory_entry& entry) {
      return is_array_file(entry) && std::ranges::any_of(array_words(path_text(entry.path().stem())), is_label_word) &&
             shared_words(entry) == shared_words(samples.file);
    };
    const auto beside = list_folder(real_path(samples.file.parent_path() / "."), is_partner);
    if (beside.size() == 1) labels = map_arrays(beside.front(), options);
  }
  const auto narrow = [&](const auto& keep) {
    if (std::ranges::any_of(labels, keep)) std::erase_if(labels, std::not_fn(keep));
  };
  const auto is_chosen = [&](const NamedArray& array) { return array.is_chosen_label(options); };
  const auto is_in_same_file = [&](const NamedArray& array) { return array.file == samples.file; };
  const bool alone = std::ranges::count_if(found.samples, is_in_same_file) == 1;
  std::erase_if(labels, [&](const NamedArray& array) {
    if (is_chosen(array) && alone && is_in_same_file(array)) return false;
    return !array.is_labels() || shared_words(array.file, array.tensor) != shared_words(samples.file, samples.tensor);
  });
  narrow(is_chosen);
  // An array such as "classes" may only list their names.
  narrow([&](const NamedArray& array) { return array.view.rows() == samples.view.rows(); });
  if (labels.size() != 1) {
    fail(
        "{}: cannot tell which array holds its labels. Name their file in data.labels_path or data.test_labels_path, "
        "or their tensor in data.label.",
        samples.place());
  }
  return labels.front();
}

ArrayView view_of(const NpyArray& array, std::shared_ptr<const void> owner) {
  return {std::move(owner), array.values, array.type, array.sizes, array.fortran_order};
}

std::vector<NamedArray> unpack_arrays(const fs::path& path, const Preprocessing& options) {
  std::vector<NamedArray> arrays;
  for (const NpzMember& member : read_npz(path, [&](const auto& name) { return !is_listed(name, options.ignore); })) {
    with_place(excerpt(member.name) + " (which data.ignore can leave out)", [&] {
      const NpyArray array = parse_npy(member.bytes);
      if (!array.sizes.empty()) arrays.push_back({path, member.name, view_of(array, member.owner)});
    });
  }
  if (is_unnamed_pair(arrays) && options.label.empty()) arrays.back().follows_samples = true;
  return arrays;
}

/// The first row with a floating-point number for which `is_bad` holds.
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

/// The classes that rows of several numbers stand for; nothing if they are targets.
std::optional<ArrayView> one_hot_classes(const NamedArray& labels, const ReadRequest& request) {
  const std::optional<bool> regression = request.options.regression;
  if (regression.value_or(request.hints.loss != TargetHints::Loss::CrossEntropy)) return std::nullopt;
  std::vector<float> values(to_size(labels.view.row_shape().elements()));
  std::vector<int32_t> positions;
  for (int64_t row = 0; row < labels.view.rows(); ++row) {
    labels.view.read(row, values);
    const auto hot = std::ranges::find(values, 1.0F);
    if (hot == values.end() || std::ranges::count(values, 0.0F) != std::ssize(values) - 1) break;
    positions.push_back(static_cast<int32_t>(hot - values.begin()));
  }
  if (positions.empty() && !regression) return std::nullopt;
  if (std::ssize(positions) < labels.view.rows()) {
    fail("{}: the label of sample {} is not one-hot, a single 1 among zeros. For targets, set data.regression = true.",
         labels.place(), positions.size());
  }
  request.notes.push_back(labels.place() + ": the rows are one-hot, so the place of each 1 is the label");
  return ArrayView(Array({std::ssize(positions)}, positions));
}

bool holds_targets(const NamedArray& labels, const ReadRequest& request) {
  using enum TargetHints::Loss;
  const ArrayView& view = labels.view;
  const auto fraction = find_row(view, [](float value) { return value != std::floor(value); });
  // No probability is -1 or 2.
  const bool takes_classes =
      request.hints.loss == CrossEntropy ||
      (request.hints.loss == Bce && find_row(view, [](float value) { return value < 0 || value > 1; }));
  const bool regression = request.options.regression.value_or(fraction || request.hints.wants_one_number() ||
                                                              (view.type().is_floating() && !takes_classes));
  if (fraction && !regression) fail("{}: the label of sample {} is not a whole number", labels.place(), *fraction);
  return regression;
}

/// Joins samples with their labels, which may be numbers, text, one-hot rows or targets for regression.
RawDataset label_samples(const ArrayView& samples, const NamedArray& labels, const ReadRequest& request) {
  const ArrayView& view = labels.view;
  check_finite(labels);
  if (view.type().is_text()) {
    if (request.options.regression == true) fail("{}: holds text, but data.regression is true", labels.place());
    RawDataset raw = pair_arrays(samples, view, false, labels.place());
    name_labels(raw, [&](int64_t row) {
      std::string name(trimmed(view.text_of(row)));
      if (!is_valid_name(name)) fail("{}: the label of sample {} is empty or not in UTF-8", labels.place(), row);
      return name;
    });
    return raw;
  }
  if (view.row_shape().elements() == 1) {
    return pair_arrays(samples, view, holds_targets(labels, request), labels.place());
  }
  const std::optional<ArrayView> classes = one_hot_classes(labels, request);
  return pair_arrays(samples, classes.value_or(view), !classes, labels.place());
}

}  // namespace

bool NamedArray::is_chosen_label(const Preprocessing& options) const {
  return follows_samples || is_listed(tensor, options.label);
}

bool NamedArray::is_labels() const {
  return std::ranges::any_of(array_words(tensor.empty() ? path_text(file.stem()) : tensor), is_label_word);
}

void check_finite(const NamedArray& array) {
  if (const auto row = find_row(array.view, [](float value) { return !std::isfinite(value); })) {
    fail("{}: sample {} holds NaN or infinity", array.place(), *row);
  }
}

std::vector<NamedArray> map_arrays(const fs::path& path, const Preprocessing& options) {
  const auto file = std::make_shared<const MappedFile>(path);
  if (has_extension(path, {".npz"})) return with_place(path_text(path), [&] { return unpack_arrays(path, options); });
  if (!has_extension(path, {".safetensors"}))
    return {NamedArray{path, {}, with_place(path_text(path), [&] { return view_of(parse_npy(file->bytes()), file); })}};
  std::vector<NamedArray> arrays;
  for (const TensorEntry& entry : index_safetensors(path).entries) {
    if (entry.end > file->bytes().size()) fail("{}: changed while it was being read", path_text(path));
    if (entry.shape.rank() == 0 || entry.shape.elements() == 0 || is_listed(entry.name, options.ignore)) continue;
    const std::vector sizes(entry.shape.begin(), entry.shape.end());
    arrays.push_back({path, entry.name, {file, file->bytes().subspan(entry.begin), number_type(entry.dtype), sizes}});
  }
  return arrays;
}

std::optional<RawDataset> read_arrays(const ReadRequest& request) {
  const Preprocessing& options = request.options;
  const Layout& layout = request.layout;
  Candidates found;
  std::vector<NamedSplit> splits;
  for (const fs::path& file :
       is_folder(layout.path) ? list_folder(layout.path, is_array_file) : std::vector{layout.path}) {
    std::error_code absent;
    const bool is_label_file = layout.labels_path != layout.path && fs::equivalent(file, layout.labels_path, absent);
    for (NamedArray& array : map_arrays(file, options)) {
      if (is_label_file || array.is_chosen_label(options) || array.is_labels()) {
        found.labels.push_back(std::move(array));
      } else if (!array.view.type().is_text()) {
        splits.push_back(split_of(array));
        found.samples.push_back(std::move(array));
      }
    }
  }
  if (splits.size() > 1 && found.labels.empty() && layout.labels_path.empty()) {
    fail("{}: no array is named as labels are, such as y or labels. Set data.label or data.labels_path.",
         path_text(layout.path));
  }
  const auto chosen = choose_split(splits, request);
  if (!chosen && request.split == Split::Test) return std::nullopt;
  if (!chosen) fail("{}: found no array of training samples", path_text(layout.path));

  const NamedArray& samples = found.samples[*chosen];
  const NamedArray labels = find_labels(samples, found, request);
  if (request.for_training && layout.labels_path.empty() && options.label.empty()) {
    request.notes.push_back(fmt::format("the labels of {} are {}", samples.place(), labels.place()));
  }
  check_finite(samples);
  RawDataset raw = label_samples(samples.view, labels, request);
  shape_samples(raw, options, samples.place(), request.notes);
  return raw;
}

}  // namespace tarn
