// Arrays in .npy, .npz and safetensors files. Samples find their labels by name: "X_train" goes with "y_train", and
// "train" or "train_images" with "train_labels".
#include <algorithm>
#include <array>
#include <functional>

#include "config/text.hpp"
#include "data/array_labels.hpp"
#include "data/readers.hpp"
#include "formats/npz.hpp"
#include "formats/safetensors_index.hpp"
#include "system/mapped_file.hpp"
#include "tensor/fail.hpp"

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
  std::vector<std::string> words = array_words(file.stem().string() + " " + tensor);
  std::erase_if(words, [](const std::string& word) { return is_label_word(word) || is_sample_word(word); });
  std::ranges::sort(words);
  return words;
}

NamedSplit part_of(const NamedArray& array) {
  const std::string name = array.tensor + " " + array.file.stem().string();
  NamedSplit named{SplitName::None, split_hinted(name), array.place()};
  for (const std::string& word : array_words(name)) {
    if (named.part == SplitName::None) named.part = split_named(word);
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

  void add(const fs::path& file, const ReadRequest& request) {
    const Preprocessing& options = request.options;
    std::error_code absent;
    const bool is_label_file =
        request.layout.labels_path != request.layout.path && fs::equivalent(file, request.layout.labels_path, absent);
    for (NamedArray& array : map_arrays(file, options)) {
      if (is_label_file || array.is_chosen_label(options) || array.is_labels()) {
        labels.push_back(std::move(array));
      } else if (!array.view.type().is_text()) {
        samples.push_back(std::move(array));
      }
    }
  }
};

NamedArray find_labels(const NamedArray& samples, const Candidates& found, const ReadRequest& request) {
  const Preprocessing& options = request.options;
  std::vector<NamedArray> labels = found.labels;
  if (!request.layout.labels_path.empty() && request.layout.labels_path != request.layout.path) {
    labels = map_arrays(request.layout.labels_path, options);
    if (labels.size() == 1) return labels.front();
  } else if (labels.size() == 1 && found.samples.size() == 1) {
    const std::array parts{part_of(samples).part, part_of(labels.front()).part};
    if (parts[0] == parts[1] || std::ranges::count(parts, SplitName::None) > 0) return labels.front();
  } else if (labels.empty()) {
    const auto is_partner = [&](const fs::directory_entry& entry) {
      return is_array_file(entry) && std::ranges::any_of(array_words(entry.path().stem().native()), is_label_word) &&
             shared_words(entry) == shared_words(samples.file);
    };
    const auto beside = list_folder(fs::absolute(samples.file).parent_path(), is_partner);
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
    try {
      const NpyArray array = parse_npy(member.bytes);
      if (!array.sizes.empty()) arrays.push_back({path, member.name, view_of(array, member.owner)});
    } catch (const Error& error) {
      fail("{} (which data.ignore can leave out): {}", excerpt(member.name), error.what());
    }
  }
  if (is_unnamed_pair(arrays) && options.label.empty()) arrays.back().follows_samples = true;
  return arrays;
}

}  // namespace

bool NamedArray::is_chosen_label(const Preprocessing& options) const {
  return follows_samples || is_listed(tensor, options.label);
}

bool NamedArray::is_labels() const {
  return std::ranges::any_of(array_words(tensor.empty() ? file.stem().string() : tensor), is_label_word);
}

std::vector<NamedArray> map_arrays(const fs::path& path, const Preprocessing& options) {
  const auto file = std::make_shared<const MappedFile>(path);
  std::vector<NamedArray> arrays;
  if (has_extension(path, {".safetensors"})) {
    for (const TensorEntry& entry : index_safetensors(path).entries) {
      if (entry.end > file->bytes().size()) fail("{}: changed while it was being read", path.string());
      if (entry.shape.rank() == 0 || entry.shape.elements() == 0 || is_listed(entry.name, options.ignore)) continue;
      const std::vector sizes(entry.shape.begin(), entry.shape.end());
      arrays.push_back({path, entry.name, {file, file->bytes().subspan(entry.begin), number_type(entry.dtype), sizes}});
    }
    return arrays;
  }
  try {
    if (has_extension(path, {".npz"})) return unpack_arrays(path, options);
    arrays.push_back({path, {}, view_of(parse_npy(file->bytes()), file)});
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
  return arrays;
}

std::optional<RawDataset> read_arrays(const ReadRequest& request) {
  const Preprocessing& options = request.options;
  Candidates found;
  for (const fs::path& file : is_folder(request.layout.path) ? list_folder(request.layout.path, is_array_file)
                                                             : std::vector{request.layout.path}) {
    found.add(file, request);
  }
  std::vector<NamedSplit> parts;
  parts.reserve(found.samples.size());
  for (const NamedArray& array : found.samples) parts.push_back(part_of(array));
  if (parts.size() > 1 && found.labels.empty() && request.layout.labels_path.empty()) {
    fail("{}: no array is named as labels are, such as y or labels. Set data.label or data.labels_path.",
         request.layout.path.string());
  }
  const auto chosen = choose_split(parts, request);
  if (!chosen && request.split == Split::Test) return std::nullopt;
  if (!chosen) fail("{}: found no array of training samples", request.layout.path.string());

  const NamedArray& samples = found.samples[*chosen];
  const NamedArray labels = find_labels(samples, found, request);
  if (request.for_training && request.layout.labels_path.empty() && options.label.empty()) {
    request.notes.push_back(fmt::format("the labels of {} are {}", samples.place(), labels.place()));
  }
  check_finite(samples);
  RawDataset stored = label_samples(samples.view, labels, request);
  shape_samples(stored, options, samples.place(), request.notes);
  return stored;
}

}  // namespace tarn
