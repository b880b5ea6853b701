#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "predict/job.hpp"
#include "train/report/report.hpp"

namespace tarn {
class Inference;
}

/// The pieces of the pages. Each function that returns text returns markup.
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

std::string swatch(uint32_t color);
/// Each line of text as a note.
std::string paragraphs(const std::vector<std::string>& lines);
/// One of the figures at the top of a page.
std::string headline(std::string_view name, std::string_view value);
void write_page(const std::filesystem::path& path, const std::string& title, const std::string& body);

/// An `img` element that holds the picture as a PNG.
std::string image(const Image& picture, std::string_view description);
/// A sample as a picture of at most `side` pixels, or as lines. Values are channels first.
std::string drawing(std::span<const float> values, const Shape& shape, int64_t side);
/// The same for an image. With `clips`, values outside 0 to 1 do not change its brightness.
std::string drawing(const Image& picture, bool is_signal, bool clips, int64_t side);
/// What a reader has to know about such drawings.
std::string about_drawings(const Shape& shape);

/// The text with a capital at its start.
std::string capitalized(std::string text);

std::string curves_section(const Report& report, const std::vector<Metric>& metrics);
/// Each class's scores, and the confusion matrix if the task has one.
std::string classes_section(const Job& job, const Data& data, const Evaluation& scores);
std::string decision_section(const Job& job, const Evaluation& scores);
/// A veil to lay over a sample, clearest where covering it takes most from the mistake. `windows` is a multiple of
/// 4, and their number along each axis.
Image saliency(const Job& job, Inference& inference, std::span<const float> sample, const Shape& shape,
               const Mistake& mistake, int64_t windows);
std::string mistakes_section(const Job& job, const Data& data, const Evaluation& scores);
/// The worst and the typical cases, with target and prediction side by side.
std::string cases_section(const Job& job, const Data& data, const Evaluation& scores);

}  // namespace tarn::html
