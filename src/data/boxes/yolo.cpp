// YOLO: a text file for each image, with a class, a middle and a size on each line, in shares of the image's size.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "data/boxes/annotations.hpp"
#include "data/class_names.hpp"
#include "data/csv/fields.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Empty unless all of a line's fields are numbers. A comma separates only where nothing else does.
std::vector<double> numbers_of_line(std::string line) {
  std::ranges::replace(line, '\t', ' ');
  for (const char separator : {';', ' ', ','}) {
    csv::Record record;
    csv::Records(line, separator).next(record);
    std::vector<double> numbers;
    for (const std::string_view field : std::span(record.fields).first(record.filled)) {
      if (const std::optional<double> number = csv::Numbers().read(field)) numbers.push_back(*number);
    }
    if (numbers.size() > 1 && numbers.size() == record.filled) return numbers;
  }
  return {};
}

/// Visits each line that is not blank, with its number.
void for_each_line(std::string_view text, const std::function<void(std::string_view, int64_t)>& visit) {
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    if (line.find_first_not_of(" \t,;") != std::string_view::npos) visit(trimmed(line), number);
  }
}

Box box_of_line(const std::vector<double>& numbers) {
  if (numbers.size() == 5) {
    return {numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[1] + numbers[3] / 2,
            numbers[2] + numbers[4] / 2};
  }
  Box bounds{HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  for (size_t at = 1; at < numbers.size(); at += 2) {
    bounds = {std::min(bounds.left, numbers[at]), std::min(bounds.top, numbers[at + 1]),
              std::max(bounds.right, numbers[at]), std::max(bounds.bottom, numbers[at + 1])};
  }
  return bounds;
}

std::vector<std::string> checked_names(std::vector<std::string> names, const std::string& source) {
  if (!std::ranges::all_of(names, is_valid_name)) fail("{}: a class's name is missing or not in UTF-8", source);
  return names;
}

}  // namespace

Annotation parse_yolo(std::string_view text, const std::string& source) {
  Annotation annotation{.place = source, .is_relative = true};
  for_each_line(utf8_text(text, source), [&](std::string_view line, int64_t number) {
    const bool is_heading = annotation.boxes.empty() && line.find_first_of("0123456789") == std::string_view::npos;
    if (line.starts_with('#') || is_heading) return;
    const std::vector<double> numbers = numbers_of_line(std::string(line));
    if (numbers.size() < 5 || numbers.size() % 2 == 0) {
      fail("{}:{}: expected a class's number and then x, y, width and height, or the points of an outline, got {}",
           source, number, excerpt(line));
    }
    if (numbers[0] < 0 || numbers[0] >= ClassNames::kMaxClasses || numbers[0] != std::floor(numbers[0]))
      fail("{}:{}: {} is no class's number, which counts from 0", source, number, numbers[0]);
    if (std::any_of(numbers.begin() + 1, numbers.end(), [](double share) { return std::abs(share) > 2; }))
      fail("{}:{}: the box seems to be in pixels, but YOLO's numbers are shares of the image, from 0 to 1", source,
           number);
    annotation.boxes.push_back(box_of_line(numbers));
    annotation.boxes.back().label = static_cast<int64_t>(numbers[0]);
  });
  return annotation;
}

std::vector<std::string> parse_name_lines(std::string_view text, const std::string& source) {
  std::vector<std::string> names;
  for_each_line(utf8_text(text, source), [&](std::string_view line, int64_t /*number*/) { names.emplace_back(line); });
  return checked_names(std::move(names), source);
}

std::vector<std::string> parse_name_yaml(std::string_view text, const std::string& source) try {
  const YAML::Node document = YAML::Load(std::string(text));
  if (!document.IsMap() || !document["names"]) return {};
  const YAML::Node given = document["names"];
  if (!given.IsMap()) return checked_names(given.as<std::vector<std::string>>(), source);
  std::vector<std::string> names(given.size());
  for (const auto& entry : given) {
    const auto number = entry.first.as<size_t>();
    if (number >= names.size()) fail("{}: the names must be numbered from 0, without gaps", source);
    names[number] = entry.second.as<std::string>();
  }
  return checked_names(std::move(names), source);
} catch (const YAML::Exception& error) {
  fail("{}:{}: not valid YAML with a list of names: {}", source, error.mark.line + 1, excerpt(error.msg));
}

}  // namespace tarn
