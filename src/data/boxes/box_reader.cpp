// From a folder of images and their annotations to pairs. All three formats give the same classes and boxes.
#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "data/boxes/annotations.hpp"
#include "data/class_names.hpp"
#include "data/file_index.hpp"
#include "data/images/boxes.hpp"
#include "data/images/cell_files.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/pairs/pair_set.hpp"
#include "data/text.hpp"
#include "system/mapped_file.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBoxes = 10'000;

auto parse_file(const fs::path& path, const auto& parse, size_t most_mebibytes = 16) {
  const MappedFile file(path);
  if (file.text().size() > most_mebibytes << 20) fail("{}: is past the limit of {} MiB", path.string(), most_mebibytes);
  return parse(file.text(), path.string());
}

bool lists_names(const fs::path& file) {
  return has_extension(file, {".names"}) ||
         is_one_of(file.filename().native(), {"classes.txt", "labels.txt", "_darknet.labels"});
}

/// Text files that lie among YOLO's, and are no image's.
bool is_other_text(const fs::path& file) {
  const std::string stem = folded(file.stem().native());
  return lists_names(file) || stem.starts_with("readme") || stem == "license" || part_named(stem) != PartName::None;
}

/// Looks in the folder and the two above it, as Ultralytics has data.yaml beside labels/train.
std::vector<std::string> find_yolo_names(const fs::path& targets, std::vector<std::string>& notes) {
  fs::path folder = fs::weakly_canonical(fs::absolute(targets));
  for (int level = 0; level < 3 && folder.has_relative_path(); ++level, folder = folder.parent_path()) {
    std::vector<std::string> names;
    fs::path first;
    for (const fs::path& file : list_folder(folder, [](const fs::directory_entry& entry) {
           return lists_names(entry) ||
                  is_one_of(entry.path().filename().native(), {"data.yaml", "data.yml", "dataset.yaml"});
         })) {
      const std::vector<std::string> own = parse_file(file, lists_names(file) ? parse_name_lines : parse_name_yaml);
      if (names.empty()) std::tie(names, first) = std::pair(own, file);
      if (!own.empty() && own != names) fail("{} and {} name the classes differently", first.string(), file.string());
    }
    if (names.empty()) continue;
    notes.push_back("the names of the classes are those in " + first.string());
    return names;
  }
  return {};
}

void check_size(const Annotation& annotation, const Image& image, const fs::path& file) {
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  if (annotation.width <= 0 || annotation.height <= 0 || (annotation.width == width && annotation.height == height))
    return;
  fail("{}: is for an image of {}x{}, but {} is {} as it is displayed. {}", annotation.place, annotation.width,
       annotation.height, file.string(), size_text(image.sides()),
       annotation.width == height && annotation.height == width
           ? "Was it labelled without regard to its EXIF orientation?"
           : "Was it resized after it was labelled?");
}

/// In one order and to a 64th of a pixel, so that the format and its digits do not matter.
std::vector<Box> boxes_in_pixels(const Annotation& annotation, const Image& image) {
  std::vector<Box> boxes = annotation.boxes;
  for (Box& box : boxes) {
    if (annotation.is_relative) box = moved_between(box, {1, 1, 1}, image.sides());
    for (double* side : {&box.left, &box.top, &box.right, &box.bottom}) *side = std::round(*side * 64) / 64;
  }
  std::ranges::sort(boxes, {},
                    [](const Box& box) { return std::tuple(box.label, box.top, box.left, box.bottom, box.right); });
  return boxes;
}

class BoxReader : public PairReader {
 public:
  explicit BoxReader(DataOptions given) : PairReader(std::move(given)) {
    if (options.noise > 0 || options.downscale > 1) fail(R"([data]: noise and downscale are for task = "restore")");
  }

 private:
  /// What the pairs of one part are read from. The threads that read count the empty boxes.
  struct Part {
    std::map<fs::path, Annotation> by_image;
    std::mutex mutex;
    std::map<std::string, size_t> empty_boxes;
  };

  std::vector<Partners> find_files(const fs::path& inputs, const fs::path& targets, BadItems& bad) override {
    part_ = std::make_shared<Part>();
    yolo_names_.clear();
    std::map<std::string, std::vector<fs::path>> by_kind;
    if (std::error_code absent; !fs::exists(targets, absent))
      fail("{}: there is no such file or folder", targets.string());
    for_each_file(targets, [&](const fs::path& file) {
      if (has_extension(file, {".xml", ".json"}) || (has_extension(file, {".txt"}) && !is_other_text(file)))
        by_kind[folded(file.extension().native())].push_back(file);
    });
    if (by_kind.size() > 1) by_kind.erase(".json");  // such as the notes of a tool
    if (by_kind.empty()) fail("{}: holds no VOC .xml, YOLO .txt or COCO .json files", targets.string());
    const auto& [kind, files] = *by_kind.begin();
    if (by_kind.size() > 1 || (kind == ".json" && files.size() > 1)) {
      fail("{} and {} could both hold the boxes. Name one COCO file, or a folder of one format.",
           files.front().string(), by_kind.rbegin()->second.back().string());
    }
    const std::vector<fs::path> images = list_cell_files(inputs);
    if (kind == ".json") return read_coco(FileIndex(images, inputs), files.front(), bad);
    if (kind == ".txt")
      yolo_names_ = find_yolo_names(is_folder(targets) ? targets : fs::absolute(targets).parent_path(), data.notes);
    std::vector<Partners> pairs = match_partners(images, inputs, files, targets, bad);
    const auto parse = kind == ".xml" ? parse_voc : parse_yolo;
    std::vector<std::string> bare;
    visit_all(
        pairs, bad,
        [&](const Partners& own) { return own.target.empty() ? Annotation() : parse_file(own.target, parse); },
        [&](const Partners& own, Annotation annotation) {
          if (own.target.empty()) bare.push_back(own.input.filename());
          part_->by_image[own.input] = std::move(annotation);
        });
    if (!bare.empty()) data.notes.push_back("taken as background, as they have no annotation: " + some_of(bare));
    return pairs;
  }

  std::vector<Partners> read_coco(const FileIndex& index, const fs::path& file, BadItems& bad) {
    for (Annotation& annotation : parse_file(file, parse_coco, 1024)) {
      const std::optional<size_t> position = index.find(annotation.file, annotation.place);
      if (!position) {
        bad.add(fmt::format("{}: there is no image {} among the inputs", annotation.place, excerpt(annotation.file)));
        continue;
      }
      Annotation& known = part_->by_image[index.files()[*position]];
      if (!known.place.empty()) fail("{} and {} are for one file", known.place, annotation.place);
      known = std::move(annotation);
    }
    // The parts of a data set often share a folder, so what a file does not list is no background.
    std::vector<Partners> pairs;
    std::vector<std::string> unlisted;
    for (const fs::path& image : index.files())
      part_->by_image.contains(image) ? pairs.push_back({image, file}) : unlisted.push_back(image.filename());
    if (!unlisted.empty())
      data.notes.push_back(fmt::format("left out, as {} does not list them: {}", file.string(), some_of(unlisted)));
    return pairs;
  }

  /// Without a file of names, a number is one of `label_numbers`, or a position among named classes, or itself a name.
  std::string name_of_number(int64_t number, const std::string& place) const {
    const bool are_numbers =
        std::ranges::all_of(options.classes, [](const std::string& name) { return whole_number(name).has_value(); });
    const std::vector<int64_t>& numbers = options.label_numbers;
    if (yolo_names_.empty() && !numbers.empty() && !options.classes.empty()) {
      const auto known = std::ranges::find(numbers, number);
      if (known == numbers.end()) fail("{}: the class {} is not among data.label_numbers", place, number);
      return options.classes[to_size(known - numbers.begin())];
    }
    if (yolo_names_.empty() && are_numbers) return std::to_string(number);
    const std::vector<std::string>& names = yolo_names_.empty() ? options.classes : yolo_names_;
    if (number >= std::ssize(names))
      fail("{}: has the class {}, but only {} are named, from 0", place, number, names.size());
    return names[to_size(number)];
  }

  void number_classes(bool for_training) {
    std::vector<std::string> seen;
    for (auto& [image, annotation] : part_->by_image) {
      if (annotation.boxes.size() > kMaxBoxes) fail("{}: is past the limit of {} boxes", annotation.place, kMaxBoxes);
      for (size_t i = annotation.names.size(); i < annotation.boxes.size(); ++i)
        annotation.names.push_back(name_of_number(annotation.boxes[i].label, annotation.place));
      seen.insert(seen.end(), annotation.names.begin(), annotation.names.end());
    }
    if (seen.empty() && for_training) fail("{}: no image has a box", options.targets.string());
    const ClassNames classes(options.classes, seen);
    for (auto& [image, annotation] : part_->by_image) {
      for (size_t i = 0; i < annotation.boxes.size(); ++i)
        annotation.boxes[i].label = classes.find(annotation.names[i], annotation.place);
    }
    if (!for_training || yolo_names_.empty()) return;
    // Later files without names then count as these did.
    options.label_numbers.clear();
    for (int64_t unused = std::ssize(yolo_names_); const std::string& name : options.classes) {
      const auto known = std::ranges::find(yolo_names_, folded(name), folded);
      options.label_numbers.push_back(known != yolo_names_.end() ? known - yolo_names_.begin() : unused++);
    }
  }

  ReadPair prepare(std::vector<Partners>& /*files*/, bool for_training, BadItems& /*bad*/) override {
    number_classes(for_training);
    return [part = part_, given = options](const Partners& own) {
      const Annotation& annotation = part->by_image.at(own.input);
      const Image image = read_cells(own.input, given, given.shape[0]).image;
      check_size(annotation, image, own.input);
      ImagePair pair;
      try {
        pair = fitted_pair(image, boxes_in_pixels(annotation, image), Shape(given.shape), filter_of(given));
      } catch (const Error& error) {
        fail("{}: {}", own.input.string(), error.what());
      }
      const std::lock_guard lock(part->mutex);
      if (pair.boxes.size() < annotation.boxes.size())
        part->empty_boxes[annotation.place] = annotation.boxes.size() - pair.boxes.size();
      return pair;
    };
  }

  void finish_part() override {
    size_t count = 0;
    for (const auto& [place, own] : part_->empty_boxes) count += own;
    if (count == 0) return;
    data.notes.push_back(fmt::format("left out {} box{} empty or outside the image, as in {}", count,
                                     count == 1 ? " that is" : "es that are", part_->empty_boxes.begin()->first));
  }

  std::shared_ptr<Part> part_;
  std::vector<std::string> yolo_names_;
};

}  // namespace

std::unique_ptr<PartReader> box_reader(DataOptions options) { return std::make_unique<BoxReader>(std::move(options)); }

}  // namespace tarn
