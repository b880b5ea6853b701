// What annotations hold, before it is known which task they are for.
#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// Names the format once the file's name or its start shows it, also if it then cannot be parsed.
std::vector<Annotation> parse_any(const std::filesystem::path& file, size_t point_size, std::string& format) {
  const MappedFile mapped(file);
  const std::string_view text = mapped.text();
  const auto holds = [&](std::string_view mark) { return text.find(mark) != std::string_view::npos; };
  if (text.size() > size_t{1} << 30) return {};
  if (has_extension(file, {".txt"})) {
    format = "YOLO's";
    Annotation own = parse_yolo(text, path_text(file), point_size > 0);
    if (std::ranges::all_of(own.outlines, &Outline::empty)) try {
        own.poses = parse_yolo_poses(text, path_text(file), point_size).poses;
      } catch (const Error&) {
        own.poses.clear();  // they are only boxes
      }
    return {own};
  }
  if (has_extension(file, {".xml"})) {
    format = is_for_one_image(file) ? "VOC's" : "CVAT's";
    return is_for_one_image(file) ? std::vector{parse_voc(text, path_text(file))}
                                  : parse_cvat(text, path_text(file)).images;
  }
  if (is_for_one_image(file)) {
    format = "LabelMe's";
    return {parse_labelme(text, path_text(file), Annotated::Boxes)};
  }
  if (!holds(R"("annotations")") && !holds(R"("images")")) return {};
  format = "COCO's";
  if (!holds(R"("keypoints")")) return parse_coco(text, path_text(file), Annotated::Outlines).images;
  std::vector<Annotation> posed = parse_coco(text, path_text(file), Annotated::Keypoints).images;
  if (!holds(R"("bbox")") && !holds(R"("segmentation")")) return posed;
  std::vector<Annotation> images = parse_coco(text, path_text(file), Annotated::Outlines).images;
  for (size_t at = 0; at < images.size(); ++at) images[at].poses = std::move(posed[at].poses);
  return images;
}

}  // namespace

ShapeCounts count_shapes(const std::vector<std::filesystem::path>& files) {
  std::vector<std::string> unwanted;
  const size_t point_size =
      has_extension(files.front(), {".txt"}) ? describe_yolo(files.front(), unwanted).point_size : 0;
  ShapeCounts counts;
  for (const std::filesystem::path& file : files) {
    try {
      for (const Annotation& own : parse_any(file, point_size, counts.format)) {
        ++counts.images;
        counts.objects += own.boxes.size();
        counts.outlines += to_size(std::ranges::count_if(own.outlines, &Outline::has_shape));
        counts.poses += own.poses.size();
        counts.crowded += own.poses.size() > 1 ? 1U : 0;
      }
    } catch (const Error&) {
      continue;  // reading the data reports it
    }
  }
  return counts;
}

}  // namespace tarn
