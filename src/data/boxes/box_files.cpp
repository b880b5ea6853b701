// Finds the annotations of a folder of images, and tells which format they are in.
#include <numeric>

#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/folders.hpp"
#include "data/images/image.hpp"
#include "data/readers.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

auto parse_file(const fs::path& path, const auto& parse, size_t most_mebibytes = 16) {
  const MappedFile file(path);
  if (file.text().size() > most_mebibytes << 20)
    fail("{}: is past the limit of {} MiB", path_text(path), most_mebibytes);
  return parse(file.text(), path_text(path));
}

const char* noun_of(Annotated wanted) { return wanted == Annotated::Keypoints ? "points" : "boxes"; }

/// For the formats in which one file lists many images.
AnnotatedImages find_listed_images(std::vector<Annotation> listed, const UnpairedFiles& files, BadItems& bad,
                                   std::vector<std::string>& notes) {
  const FileIndex index(files.input_files, files.inputs);
  AnnotatedImages found;
  for (Annotation& annotation : listed) {
    if (const std::optional<size_t> position = index.find(annotation.file, annotation.place)) {
      Annotation& known = found.by_image[index.files()[*position]];
      if (!known.place.empty()) fail("{} and {} are for one file", known.place, annotation.place);
      // Tools list the images that nobody has looked at yet, too.
      if (annotation.is_empty()) annotation.is_unlabelled = true;
      known = std::move(annotation);
    } else if (!files.has_other_splits) {
      bad.add(fmt::format("{}: there is no image {} among the inputs", annotation.place, excerpt(annotation.file)));
    }
  }
  // The splits of a data set often share a folder, so what a file does not list is no background.
  std::vector<std::string> unlisted;
  for (const fs::path& image : index.files()) {
    if (!found.by_image.contains(image)) unlisted.push_back(path_text(image.filename()));
  }
  if (!unlisted.empty())
    notes.push_back(fmt::format("left out, as {} does not list them: {}",
                                path_text((files.target_files.size() > 1 ? files.targets : files.target_files.front())),
                                some_of(unlisted)));
  return found;
}

AnnotatedImages read_listed(const UnpairedFiles& files, Annotated wanted, BadItems& bad,
                            std::vector<std::string>& notes) {
  const fs::path& file = files.target_files.front();
  const auto parse = [&](std::string_view text, const std::string& source) {
    return has_extension(file, {".xml"}) ? parse_cvat(text, source) : parse_coco(text, source, wanted);
  };
  ListedAnnotations listed = parse_file(file, parse, 1024);
  if (files.target_files.size() > 1) {
    fail("{} and {} could both hold the {}. Name one in data.targets, and any for testing in data.test_targets.",
         path_text(file), path_text(files.target_files.back()), noun_of(wanted));
  }
  return {listed, find_listed_images(std::move(listed.images), files, bad, notes).by_image};
}

AnnotatedImages read_deeplabcut(const UnpairedFiles& files, BadItems& bad, std::vector<std::string>& notes) {
  std::vector<Annotation> rows;
  for (const fs::path& file : files.target_files)
    std::ranges::move(parse_file(file, parse_deeplabcut, 256), std::back_inserter(rows));
  return find_listed_images(std::move(rows), files, bad, notes);
}

void check_outlines_are_no_poses(const AnnotatedImages& found, const fs::path& targets) {
  size_t outlines = 0;
  size_t like_poses = 0;
  for (const auto& [image, annotation] : found.by_image) {
    outlines += annotation.outlines.size() - to_size(std::ranges::count_if(annotation.outlines, &Outline::empty));
    like_poses += annotation.like_poses;
  }
  if (2 * like_poses <= outlines) return;
  fail(
      "{}: its rows seem to be boxes with keypoints, and not outlines. Give their kpt_shape in a data.yaml beside "
      "them.",
      path_text(targets));
}

AnnotatedImages read_file_by_file(const UnpairedFiles& files, Annotated wanted, BadItems& bad,
                                  std::vector<std::string>& notes) {
  const bool is_yolo = !files.target_files.empty() && has_extension(files.target_files.front(), {".txt"});
  const YoloDescription yolo = is_yolo ? describe_yolo(files.targets, notes) : YoloDescription();
  const auto point_names = std::make_shared<const std::vector<std::string>>(yolo.point_names);
  const auto parse = [&](std::string_view text, const std::string& source) {
    if (!is_yolo)
      return has_extension(source, {".xml"}) ? parse_voc(text, source) : parse_labelme(text, source, wanted);
    if (wanted != Annotated::Keypoints) return parse_yolo(text, source, yolo.point_size > 0);
    Annotation annotation = parse_yolo_poses(text, source, yolo.point_size);
    annotation.point_names = point_names;
    return annotation;
  };
  AnnotatedImages found{{yolo.names, std::vector<int64_t>(yolo.names.size()), !yolo.names.empty()}};
  std::iota(found.numbers.begin(), found.numbers.end(), 0);
  std::vector<PairedFiles> pairs = match_files(files, bad);
  read_in_parallel(
      pairs, bad,
      [&](const PairedFiles& own) {
        // LabelMe's files may hold their images.
        return own.target.empty() ? Annotation{.is_unlabelled = true}
                                  : parse_file(own.target, parse, has_extension(own.target, {".json"}) ? 256 : 16);
      },
      [&](const PairedFiles& own, Annotation annotation) { found.by_image[own.input] = std::move(annotation); }, 256);
  check_outlines_are_no_poses(found, files.targets);
  return found;
}

}  // namespace

YoloDescription read_yolo_description(const fs::path& file) {
  return parse_file(file, lists_names(file) ? parse_name_lines : parse_name_yaml);
}

YoloDescription describe_yolo(const fs::path& targets, std::vector<std::string>& notes) {
  const auto describes = [](const fs::path& file) {
    return lists_names(file) ||
           (has_extension(file, {".yaml", ".yml"}) &&
            is_one_of(path_text(file.stem()), {"data", "dataset", path_text(file.parent_path().filename())}));
  };
  YoloDescription found;
  fs::path folder = real_path(is_folder(targets) ? targets : targets.parent_path() / ".");
  for (int level = 0; level < 3 && folder.has_relative_path(); ++level, folder = folder.parent_path()) {
    fs::path first;
    for (const fs::path& file : list_folder(folder, describes)) {
      const YoloDescription own = read_yolo_description(file);
      if (own.point_size > 0)
        std::tie(found.point_size, found.point_names) = std::pair(own.point_size, own.point_names);
      if (found.names.empty()) std::tie(found.names, first) = std::pair(own.names, file);
      if (!own.names.empty() && own.names != found.names)
        fail("{} and {} name the classes differently", path_text(first), path_text(file));
    }
    if (found.names.empty()) continue;
    const std::string note = "the names of the classes are those in " + path_text(first);
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    break;
  }
  return found;
}

UnpairedFiles list_annotated_files(const fs::path& inputs, const fs::path& targets, Annotated wanted) {
  if (std::error_code absent; !fs::exists(targets, absent))
    fail("{}: there is no such file or folder", path_text(targets));
  std::map<std::string, std::vector<fs::path>> by_kind;
  for_each_file(targets, [&](const fs::path& file) {
    if (is_annotation_file(file) || (wanted == Annotated::Keypoints && has_extension(file, {".csv"})))
      by_kind[folded(path_text(file.extension()))].push_back(file);
  });
  // Tools keep their notes in JSON files, and lists in text files.
  if (by_kind.contains(".json")) {
    std::vector<fs::path> own = by_kind[".json"];
    std::erase_if(own, std::not_fn(is_for_one_image));
    if (by_kind.size() > 1 || !own.empty()) by_kind[".json"] = own;
    if (by_kind[".json"].empty()) by_kind.erase(".json");
    if (by_kind.size() > 1 && by_kind.contains(".txt") && 2 * by_kind[".txt"].size() < own.size())
      by_kind.erase(".txt");
  }
  if (by_kind.empty())
    fail("{}: holds no {}, YOLO .txt, COCO .json, LabelMe or CVAT files", path_text(targets),
         wanted == Annotated::Keypoints ? "DeepLabCut .csv" : "VOC .xml");
  auto& [kind, files] = *by_kind.begin();
  if (by_kind.size() > 1) {
    fail("{} and {} could both hold the {}. Name one COCO file, or a folder of one format.", path_text(files.front()),
         path_text(by_kind.rbegin()->second.back()), noun_of(wanted));
  }
  // DeepLabCut keeps a model's guesses beside what people have marked.
  const auto is_marked = [](const fs::path& file) {
    return folded(path_text(file.stem())).starts_with("collecteddata");
  };
  if (kind == ".csv" && std::ranges::any_of(files, is_marked)) std::erase_if(files, std::not_fn(is_marked));
  return {inputs, targets, list_image_files(inputs), std::move(files)};
}

AnnotatedImages read_annotations(const UnpairedFiles& files, Annotated wanted, BadItems& bad,
                                 std::vector<std::string>& notes) {
  const bool is_listed = !files.target_files.empty() && !is_for_one_image(files.target_files.front());
  AnnotatedImages found = !is_listed ? read_file_by_file(files, wanted, bad, notes)
                          : has_extension(files.target_files.front(), {".csv"})
                              ? read_deeplabcut(files, bad, notes)
                              : read_listed(files, wanted, bad, notes);
  size_t others = 0;
  for (const auto& [image, annotation] : found.by_image)
    others += annotation.passed_over + (wanted != Annotated::Keypoints ? annotation.poses.size() : 0);
  if (others > 0)
    notes.push_back(fmt::format("left out {} lines, tags or other shapes that give no {}", others, noun_of(wanted)));
  return found;
}

}  // namespace tarn
