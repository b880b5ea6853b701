#pragma once

#include <map>

#include "data/preprocessing.hpp"

/// The units of images: 8 or 16 bits, floats from 0 to 1, or floats that count otherwise.
namespace tarn {

/// With `data.white`, an image of more than 8 bits becomes floats in which that number is 1.
Image scaled_by_white(Image image, const Preprocessing& options);
/// The reverse, for a result that is to be like an input of this type.
Image unscaled_by_white(Image image, PixelType type, const Preprocessing& options);

/// The brightest values of a set of files, for each unit that occurs among them.
class UnitSurvey {
 public:
  UnitSurvey() = default;
  /// Of one image as it was read, before `scaled_by_white`.
  UnitSurvey(const Image& image, const std::string& file, const Preprocessing& options);
  void merge(const UnitSurvey& other);
  /// Adds an image as it was read, and returns it `scaled_by_white`.
  Image add_and_scale(Image image, const std::string& file, const Preprocessing& options);

  /// For a cache.
  explicit UnitSurvey(const std::vector<std::string>& saved);
  std::vector<std::string> saved() const;

  /// For training files: fills in `options.units`. Unless that is given, it throws if their scales do not fit together.
  void adopt(Preprocessing& options) const;
  /// Throws if the files are so much brighter or darker than the training data that they must be in other units.
  void check_fits(const Preprocessing& model) const;
  /// Throws unless white is about 1, as `data.noise` needs.
  void check_white_is_one(std::string_view key) const;

 private:
  struct Peak {
    /// Of the dimmest file that is not black, and of the brightest.
    double least;
    double most;
    std::string file;
  };

  static bool differ(const std::string& unit, const Peak& bright, const std::string& dim_unit, const Peak& dim);

  std::map<std::string, Peak> peaks_;
};

}  // namespace tarn
