#pragma once

#include <map>

#include "data/pairs/mask_shapes.hpp"
#include "data/preprocessing.hpp"

/// From the values in people's masks to classes.
namespace tarn {

/// The values that masks hold, as numbers and as colours, each with the first file that has it.
class MaskSurvey {
 public:
  using Values = std::map<int64_t, std::string>;

  MaskSurvey() = default;
  /// Throws if the image is plainly no mask.
  MaskSurvey(const Image& mask, const std::string& file);

  void merge(const MaskSurvey& other);

  /// Where they lie, for errors.
  std::string folder;
  Values numbers;
  Values colors;
  /// Why the numbers cannot be trusted, with the file that shows it; empty if they can.
  std::string needs_colors;
  MaskShapes shapes;
  /// Whether each mask holds no more than 0 and one of 1, 255 and 65535.
  bool are_binary = true;

 private:
  std::map<int64_t, int64_t> palette_;
};

/// Fills in `classes`, and `colors` or `label_numbers`, from the training masks.
void adopt_mask_classes(const MaskSurvey& survey, std::optional<int64_t> ignored, Preprocessing& options,
                        std::vector<std::string>& notes);

/// The class that each value stands for.
class MaskClasses {
 public:
  MaskClasses(const Preprocessing& options, std::optional<int64_t> ignored);

  /// Throws if the masks cannot be read as numbers, and the classes have no colours.
  void check(const MaskSurvey& survey) const;
  /// The mask with classes in place of its values, and white where it is ignored. Throws for a value that is no class.
  Image apply(const Image& mask, const std::string& file) const;

 private:
  static constexpr int64_t kIgnored = 65535;

  /// Whether a mask writes class 1 as another white than the classes have, such as 1 for 255.
  bool has_other_white(const Image& mask, const std::string& file) const;
  int64_t class_of(int64_t value, const std::string& file) const;

  bool by_color_;
  /// Whether every value but 0 is class 1.
  bool merges_instances_;
  int64_t count_;
  std::optional<int64_t> ignored_;
  std::map<int64_t, int64_t> classes_;
};

/// The colour that shows each class: the masks' own if a `[data]` table has them.
std::vector<uint32_t> class_colors(const Setting& data, int64_t classes);

}  // namespace tarn
