#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "train/report/report.hpp"

/// The pieces of report.html. Each function returns markup.
namespace tarn::html {

/// `text` such that it stays text, in an element or in a quoted attribute.
std::string escaped(std::string_view text);
/// A class's name, or its number if it has none.
std::string class_name(const Data& data, int64_t label);

/// 1234567 as "1,234,567".
std::string grouped(int64_t number);
/// 0.5 as "50.0%".
std::string percent(double share);
/// A loss or an error, to four digits.
std::string rounded(double value);

/// The bytes of a picture, row by row, with the channels of a pixel together.
struct Pixels {
  int64_t width = 0;
  int64_t height = 0;
  /// 1 is grey, 3 is RGB and 4 is RGBA.
  int64_t channels = 1;
  std::vector<uint8_t> bytes{};
};
/// An `img` element that holds the picture as a PNG.
std::string image(const Pixels& pixels, std::string_view description);

/// Whether the targets are numbers and not classes.
inline bool is_regression(const Report& report) { return report.data.train->target_size() > 0; }

std::string curves_section(const Report& report);
/// The confusion matrix and each class's accuracy.
std::string classes_section(const Data& data, const Evaluation& scores);
std::string mistakes_section(const Report& report, const Evaluation& scores);

}  // namespace tarn::html
