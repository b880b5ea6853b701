#pragma once

#include "data/survey/survey.hpp"

namespace tarn::survey {

/// The files of one type in one folder, or a single file that lists many samples.
struct Place {
  std::filesystem::path path{};
  SplitName split = SplitName::None;
  /// The names that lead to it, without the words for splits, which makes them the same in all splits.
  std::vector<std::string> role{};
  std::vector<std::string> files{};
};

using Places = std::vector<const Place*>;

struct Inventory {
  /// For a folder, a single file or a data.yaml.
  explicit Inventory(const std::filesystem::path& path);

  Places operator[](const std::string& type) const;
  std::string contents() const;

  std::filesystem::path root;
  /// By type: "image", "recording", "table", "array", "list" for COCO's and CVAT's files, or the extension of
  /// annotations that are each for one image.
  std::map<std::string, std::vector<Place>> places;
  /// What a data.yaml calls the classes.
  std::vector<std::string> classes;
};

size_t count_files(const Places& places);
/// Up to `most` of their files, from all over.
std::vector<std::filesystem::path> some_files(const Places& places, size_t most);
/// The one place, or else the deepest folder that holds them all.
std::filesystem::path common_path(const Places& places);
Places those(Places places, const std::function<bool(const Place&)>& keep);
bool has_role_word(const Place& place, std::initializer_list<std::string_view> words);

/// Whether some are for training, and some for testing.
bool are_split(const Places& places);
/// Those for training, or all if they are not split.
Places for_training(const Places& places);
/// By the first name in their roles in which those for training differ. Those of other splits join them.
std::map<std::string, Places> by_role(const Places& places);

/// The keys of `[data]` for inputs with their targets, which may be none. It names each split if they lie apart, and
/// otherwise leaves them to the reader.
Setting data_keys(const Places& inputs, const Places& targets);

// Each finds the readings that one sort of evidence gives.

/// Folders of masks or clean images. `inputs` loses those.
std::vector<Reading> read_as_pairs(const Inventory& inventory, Places& inputs);
std::vector<Reading> read_as_annotated(const Inventory& inventory, const Places& inputs);
std::vector<Reading> read_as_listed(const Inventory& inventory, const Places& inputs, Medium medium,
                                    const Setting& given);
std::vector<Reading> read_as_numbers(const Inventory& inventory, const Setting& given);

}  // namespace tarn::survey
