#pragma once

#include <map>

#include "data/preprocessing.hpp"

/// From the values in people's masks to classes.
namespace tarn {

/// How the values of masks lie, which tells classes from the numbers of instances and from smoothed edges.
class MaskShapes {
 public:
  MaskShapes() = default;
  /// Takes one channel of whole numbers and NaN, or 8-bit colours.
  explicit MaskShapes(const Image& mask);

  void merge(const MaskShapes& other);

  /// Whether each value seems to be one object, as in the masks of Cellpose and StarDist.
  bool number_instances() const;
  /// Whether most values occur only on edges, as blends or as the ringing of a filter.
  bool are_smoothed() const;

 private:
  struct Pixels {
    int64_t all = 0;
    /// Those that lie strictly between their two neighbours in a row or a column.
    int64_t on_slope = 0;
    /// Those whose four neighbours are all the same as they are.
    int64_t inside = 0;
  };

  void count_pixels(const Image& mask);
  void count_regions(const Image& mask);
  /// Whether there are at least `least` such values, which are most of the values but few of the pixels.
  bool are_mostly(bool (*is_such)(const Pixels&), int64_t least) const;

  std::map<int64_t, Pixels> pixels_;
  /// For each n, how many masks hold just the numbers from 1 to n beside the background.
  std::map<int64_t, int64_t> numbered_to_;
  /// The masks that hold more than background, and the sum of their counts of values.
  int64_t masks_ = 0;
  int64_t values_ = 0;
  /// The values of each plane, and those of them that are a single connected region there.
  int64_t plane_values_ = 0;
  int64_t single_regions_ = 0;
  /// Along the rows, the borders with the background and those between two other values.
  int64_t outer_borders_ = 0;
  int64_t inner_borders_ = 0;
  bool has_colors_ = false;
};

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
