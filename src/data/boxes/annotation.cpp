#include "data/boxes/annotations.hpp"
#include "data/images/boxes.hpp"

namespace tarn {

void Annotation::add_object(const std::string& name, const Box& box, Outline outline, const std::string& group) {
  constexpr size_t kMaxObjects = 10'000;
  const size_t own = group.empty() ? boxes.size() : groups.try_emplace({name, group}, boxes.size()).first->second;
  if (own == kMaxObjects) fail("{}: is past the limit of {} boxes", place, kMaxObjects);
  if (own == boxes.size()) {
    boxes.push_back(box);
    outlines.push_back(std::move(outline));
    if (!name.empty()) names.push_back(name);
    return;
  }
  Outline& all = outlines[own];
  if (all.empty()) all.polygons = {box_polygon(boxes[own])};
  if (outline.empty()) outline.polygons = {box_polygon(box)};
  std::ranges::move(outline.polygons, std::back_inserter(all.polygons));
  std::ranges::move(outline.runs, std::back_inserter(all.runs));
  boxes[own] = box_around_both(boxes[own], box);
}

void Annotation::add_point(const std::string& name, double x, double y) {
  std::vector<std::string> known = point_names != nullptr ? *point_names : std::vector<std::string>();
  const bool is_taken = std::ranges::count(known, name) > 0 || known.size() > kMaxPoints;
  if (poses.empty() || is_taken) poses.emplace_back();
  std::vector<double>& pose = is_taken ? poses.back() : poses.front();
  omits_hidden_points = true;
  // These tools count from the first pixel's corner.
  pose.insert(pose.end(), {x - 0.5, y - 0.5, 1});
  if (is_taken) return;
  known.push_back(name);
  point_names = std::make_shared<const std::vector<std::string>>(std::move(known));
}

}  // namespace tarn
