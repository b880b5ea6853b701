// YOLO: a text file for each image, with a class, a middle and a size on each line, in shares of the image's size.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>

#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/classes.hpp"
#include "data/csv/fields.hpp"
#include "data/images/boxes.hpp"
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

using Numbers = std::span<const double>;

Box box_from_middle(Numbers row) {
  return {row[0] - row[2] / 2, row[1] - row[3] / 2, row[0] + row[2] / 2, row[1] + row[3] / 2};
}

/// Whether the numbers after a box could be keypoints with a visibility of 0, 1 or 2 each.
bool has_visibilities(Numbers rest) {
  for (size_t at = 2; at < rest.size(); at += 3) {
    if (rest[at] != 0 && rest[at] != 1 && rest[at] != 2) return false;
  }
  return !rest.empty() && rest.size() % 3 == 0;
}

/// Keypoints lie within their box, whose size, if it is taken for a point of an outline, lies far from them.
bool is_like_pose(Numbers row) {
  if (has_visibilities(row.subspan(4))) return true;
  std::vector<double> points{row[0], row[1]};
  for (size_t at = 4; at < row.size(); at += 2) {
    if (row[at] != 0 || row[at + 1] != 0) points.insert(points.end(), {row[at], row[at + 1]});
  }
  const Box around = box_around(points);
  const Box box = box_from_middle(row);
  const double outside =
      std::max({around.left - row[2], row[2] - around.right, around.top - row[3], row[3] - around.bottom});
  return shared_area(around, box) >= 0.8 * around.area() && row.size() != 8 &&
         outside > std::max(around.right - around.left, around.bottom - around.top) / 2;
}

std::vector<std::string> checked_names(std::vector<std::string> names, const std::string& source) {
  if (!std::ranges::all_of(names, is_valid_name)) fail("{}: a class's name is missing or not in UTF-8", source);
  return names;
}

std::vector<std::string> names_in(const YAML::Node& given, const std::string& source) {
  if (!given) return {};
  if (!given.IsMap()) return checked_names(given.as<std::vector<std::string>>(), source);
  std::vector<std::string> names(given.size());
  for (const auto& entry : given) {
    const auto number = entry.first.as<size_t>();
    if (number >= names.size()) fail("{}: the names must be numbered from 0, without gaps", source);
    names[number] = entry.second.as<std::string>();
  }
  return checked_names(std::move(names), source);
}

/// Passes over comments and a heading.
void for_each_row(std::string_view text, const std::string& source,
                  const std::function<void(std::string_view, int64_t)>& visit) {
  bool has_begun = false;
  for_each_line(utf8_text(text, source), [&](std::string_view line, int64_t number) {
    if (line.starts_with('#')) return;
    has_begun |= line.find_first_of("0123456789") != std::string_view::npos;
    if (has_begun) visit(line, number);
  });
}

}  // namespace

Annotation parse_yolo_poses(std::string_view text, const std::string& source, size_t point_size) {
  Annotation annotation{.place = source, .is_relative = true};
  for_each_row(text, source, [&](std::string_view line, int64_t number) {
    const std::vector<double> numbers = numbers_of_line(std::string(line));
    const Numbers rest = Numbers(numbers).subspan(std::min<size_t>(numbers.size(), 5));
    const size_t size = point_size == 0 && has_visibilities(rest) ? 3 : point_size;
    if (rest.empty() || size == 0 || rest.size() % size != 0) {
      fail(
          "{}:{}: expected a class, a box and then x, y and a visibility for each point, or as kpt_shape in a "
          "data.yaml says, got {}",
          source, number, excerpt(line));
    }
    std::vector<double>& pose = annotation.poses.emplace_back();
    for (size_t at = 0; at < rest.size(); at += size) {
      const bool is_visible =
          size == 3 ? rest[at + 2] > 0 : std::min(rest[at], rest[at + 1]) >= 0 && rest[at] + rest[at + 1] > 0;
      pose.insert(pose.end(), {rest[at], rest[at + 1], is_visible ? 1.0 : 0.0});
    }
  });
  return annotation;
}

Annotation parse_yolo(std::string_view text, const std::string& source, bool has_keypoints) {
  Annotation annotation{.place = source, .is_relative = true};
  for_each_row(text, source, [&](std::string_view line, int64_t number) {
    const std::vector<double> numbers = numbers_of_line(std::string(line));
    const Numbers row = Numbers(numbers).subspan(std::min<size_t>(numbers.size(), 1));
    const Numbers rest = row.subspan(std::min<size_t>(row.size(), 4));
    // A single further number is a detector's confidence. No point of an outline lies at 2.
    const bool is_box = has_keypoints || rest.size() < 2 ||
                        (has_visibilities(rest) && (rest.size() % 2 == 1 || std::ranges::count(rest, 2) > 0));
    if (row.size() < 4 || (!is_box && row.size() % 2 == 1)) {
      fail("{}:{}: expected a class's number and then x, y, width and height, or the points of an outline, got {}",
           source, number, excerpt(line));
    }
    if (numbers[0] < 0 || numbers[0] >= kMaxClasses || numbers[0] != std::floor(numbers[0]))
      fail("{}:{}: {} is no class's number, which counts from 0", source, number, numbers[0]);
    if (std::ranges::any_of(is_box ? row.first(4) : row, [](double share) { return std::abs(share) > 2; }))
      fail("{}:{}: the box seems to be in pixels, but YOLO's numbers are shares of the image, from 0 to 1", source,
           number);
    Box box = is_box ? box_from_middle(row) : box_around(row);
    box.label = static_cast<int64_t>(numbers[0]);
    annotation.add_object({}, box, is_box ? Outline() : Outline{{{row.begin(), row.end()}}});
    if (!is_box && is_like_pose(row)) ++annotation.like_poses;
  });
  return annotation;
}

YoloDescription parse_name_lines(std::string_view text, const std::string& source) {
  std::vector<std::string> names;
  for_each_line(utf8_text(text, source), [&](std::string_view line, int64_t number) {
    if (number > std::ssize(names) + 1)
      fail("{}:{}: is blank, and tools differ in whether that takes a class's number. Remove it, or name that class.",
           source, names.size() + 1);
    names.emplace_back(line);
  });
  return {checked_names(std::move(names), source)};
}

YoloDescription parse_name_yaml(std::string_view text, const std::string& source) try {
  const YAML::Node document = YAML::Load(std::string(text));
  if (!document.IsMap()) return {};
  YoloDescription found{names_in(document["names"], source)};
  if (const YAML::Node root = document["path"]; root && root.IsScalar()) found.root = root.as<std::string>();
  for (auto split = found.splits.begin(); const char* key : {"train", "val", "test"}) {
    const YAML::Node given = document[key];
    const YAML::Node one = given && given.IsSequence() && given.size() == 1 ? given[0] : given;
    *split++ = !one || one.IsNull() ? "" : one.IsScalar() ? one.as<std::string>() : "several";
  }
  if (const YAML::Node shape = document["kpt_shape"]) {
    found.point_size = shape.IsSequence() && shape.size() == 2 ? shape[1].as<size_t>(0) : 0;
    if (found.point_size != 2 && found.point_size != 3) fail("{}: kpt_shape must be the points, and 2 or 3", source);
  }
  // Ultralytics lists them for each class.
  const YAML::Node points = document["kpt_names"];
  const bool is_by_class = points && points.IsMap() && points.size() > 0 && points.begin()->second.IsSequence();
  found.point_names = names_in(is_by_class ? YAML::Node(points.begin()->second) : points, source);
  return found;
} catch (const YAML::Exception& error) {
  fail("{}:{}: not valid YAML with a list of names: {}", source, error.mark.line + 1, excerpt(error.msg));
}

}  // namespace tarn
