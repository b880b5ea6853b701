// Finds the annotations of a folder of images, and tells which format they are in.
#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/folders.hpp"
#include "data/images/image.hpp"
#include "data/readers.hpp"
#include "system/mapped_file.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

auto parse_file(const fs::path& path, const auto& parse, size_t most_mebibytes = 16) {
  const MappedFile file(path);
  if (file.text().size() > most_mebibytes << 20) fail("{}: is past the limit of {} MiB", path.string(), most_mebibytes);
  return parse(file.text(), path.string());
}

const char* noun_of(Annotated wanted) { return wanted == Annotated::Boxes ? "boxes" : "points"; }

bool lists_names(const fs::path& file) {
  return has_extension(file, {".names"}) ||
         is_one_of(file.filename().native(), {"classes.txt", "labels.txt", "_darknet.labels"});
}

/// Text files that lie among YOLO's, and are no image's.
bool is_other_text(const fs::path& file) {
  const std::string stem = folded(file.stem().native());
  return lists_names(file) || stem.starts_with("readme") || stem == "license" || split_named(stem) != SplitName::None ||
         stem == "trainval";
}

/// Looks in the folder and the two above it, as Ultralytics has data.yaml beside labels/train.
YoloDescription describe_yolo(const fs::path& targets, std::vector<std::string>& notes) {
  const auto describes = [](const fs::path& file) {
    return lists_names(file) || is_one_of(file.filename().native(), {"data.yaml", "data.yml", "dataset.yaml"});
  };
  YoloDescription found;
  fs::path folder =
      fs::weakly_canonical(is_folder(targets) ? fs::absolute(targets) : fs::absolute(targets).parent_path());
  for (int level = 0; level < 3 && folder.has_relative_path(); ++level, folder = folder.parent_path()) {
    fs::path first;
    for (const fs::path& file : list_folder(folder, describes)) {
      const YoloDescription own = parse_file(file, lists_names(file) ? parse_name_lines : parse_name_yaml);
      if (own.point_size > 0)
        std::tie(found.point_size, found.point_names) = std::pair(own.point_size, own.point_names);
      if (found.names.empty()) std::tie(found.names, first) = std::pair(own.names, file);
      if (!own.names.empty() && own.names != found.names)
        fail("{} and {} name the classes differently", first.string(), file.string());
    }
    if (found.names.empty()) continue;
    notes.push_back("the names of the classes are those in " + first.string());
    break;
  }
  return found;
}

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
    if (!found.by_image.contains(image)) unlisted.push_back(image.filename());
  }
  if (!unlisted.empty())
    notes.push_back(fmt::format("left out, as {} does not list them: {}",
                                (files.target_files.size() > 1 ? files.targets : files.target_files.front()).string(),
                                some_of(unlisted)));
  return found;
}

AnnotatedImages read_coco(const UnpairedFiles& files, Annotated wanted, BadItems& bad,
                          std::vector<std::string>& notes) {
  const fs::path& file = files.target_files.front();
  CocoFile coco = parse_file(
      file, [&](std::string_view text, const std::string& source) { return parse_coco(text, source, wanted); }, 1024);
  if (files.target_files.size() > 1) {
    fail("{} and {} could both hold the {}. Name one in data.targets, and any for testing in data.test_targets.",
         file.string(), files.target_files.back().string(), noun_of(wanted));
  }
  AnnotatedImages found = find_listed_images(std::move(coco.images), files, bad, notes);
  found.declared = {coco.categories.begin(), coco.categories.end()};
  return found;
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
    outlines += annotation.outlines;
    like_poses += annotation.like_poses;
  }
  if (2 * like_poses <= outlines) return;
  fail(
      "{}: its rows seem to be boxes with keypoints, and not outlines. Give their kpt_shape in a data.yaml beside "
      "them.",
      targets.string());
}

}  // namespace

UnpairedFiles list_annotated_files(const fs::path& inputs, const fs::path& targets, Annotated wanted) {
  if (std::error_code absent; !fs::exists(targets, absent))
    fail("{}: there is no such file or folder", targets.string());
  std::map<std::string, std::vector<fs::path>> by_kind;
  for_each_file(targets, [&](const fs::path& file) {
    if (has_extension(file, {wanted == Annotated::Boxes ? ".xml" : ".csv", ".json"}) ||
        (has_extension(file, {".txt"}) && !is_other_text(file)))
      by_kind[folded(file.extension().native())].push_back(file);
  });
  if (by_kind.size() > 1) by_kind.erase(".json");  // such as the notes of a tool
  if (by_kind.empty())
    fail("{}: holds no {}, YOLO .txt or COCO .json files", targets.string(),
         wanted == Annotated::Boxes ? "VOC .xml" : "DeepLabCut .csv");
  auto& [kind, files] = *by_kind.begin();
  if (by_kind.size() > 1) {
    fail("{} and {} could both hold the {}. Name one COCO file, or a folder of one format.", files.front().string(),
         by_kind.rbegin()->second.back().string(), noun_of(wanted));
  }
  // DeepLabCut keeps a model's guesses beside what people have marked.
  const auto is_marked = [](const fs::path& file) { return folded(file.stem().native()).starts_with("collecteddata"); };
  if (kind == ".csv" && std::ranges::any_of(files, is_marked)) std::erase_if(files, std::not_fn(is_marked));
  // One file for all images is named as none of them, so only its content can show another tool's format.
  if (kind == ".xml" && files.size() == 1) parse_file(files.front(), parse_voc);
  return {inputs, targets, list_image_files(inputs), files};
}

AnnotatedImages read_annotations(const UnpairedFiles& files, Annotated wanted, BadItems& bad,
                                 std::vector<std::string>& notes) {
  const auto are = [&](std::string_view extension) {
    return !files.target_files.empty() && has_extension(files.target_files.front(), {extension});
  };
  if (are(".json")) return read_coco(files, wanted, bad, notes);
  if (are(".csv")) return read_deeplabcut(files, bad, notes);
  const YoloDescription yolo = are(".txt") ? describe_yolo(files.targets, notes) : YoloDescription();
  const auto point_names = std::make_shared<const std::vector<std::string>>(yolo.point_names);
  const auto parse = [&, is_voc = are(".xml")](std::string_view text, const std::string& source) {
    if (wanted == Annotated::Boxes)
      return is_voc ? parse_voc(text, source) : parse_yolo(text, source, yolo.point_size > 0);
    Annotation annotation = parse_yolo_poses(text, source, yolo.point_size);
    annotation.point_names = point_names;
    return annotation;
  };
  AnnotatedImages found{{}, yolo.names, {yolo.names.begin(), yolo.names.end()}};
  std::vector<PairedFiles> pairs = match_files(files, bad);
  read_in_parallel(
      pairs, bad,
      [&](const PairedFiles& own) {
        return own.target.empty() ? Annotation{.is_unlabelled = true} : parse_file(own.target, parse);
      },
      [&](const PairedFiles& own, Annotation annotation) { found.by_image[own.input] = std::move(annotation); });
  check_outlines_are_no_poses(found, files.targets);
  return found;
}

}  // namespace tarn
