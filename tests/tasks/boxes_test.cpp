// Boxes: their three formats, their heat maps and their scores.

#include <numeric>

#include "data/boxes/annotations.hpp"
#include "data/files.hpp"
#include "data/images/boxes.hpp"
#include "support/shapes.hpp"
#include "tasks/detect/detect.hpp"

namespace tarn::test {
namespace {

const TaskType kAnyTask{};
const OutputSpec kBoxSpec{.type = kAnyTask, .input = {1, 32, 48}, .output = {6, 16, 24}, .loss = DetectionLoss{}};

/// What a perfect model would give.
std::vector<float> ideal_output(std::span<const Box> boxes) {
  std::vector<float> maps(static_cast<size_t>(kBoxSpec.output.elements()));
  write_heat_maps(kBoxSpec, boxes, maps);
  for (size_t at = 0, plane = maps.size() / 6; at < maps.size(); ++at) {
    if (at < 2 * plane) maps[at] = std::log((maps[at] + 1e-6F) / (1.001F - maps[at]));
    if (at >= 4 * plane) maps[at] = std::log(std::max(maps[at], 1e-3F));
  }
  return maps;
}

}  // namespace

TEST_CASE("boxes come back from their heat maps, and one that doubles another is suppressed") {
  const std::vector<Box> boxes{{3.25, 2, 12, 17.5, 0}, {5, 4, 14, 20, 1}, {40, 20, 48, 32, 1}};
  const std::vector<Box> found = find_boxes(kBoxSpec, ideal_output(boxes), {1, 32, 48}, 0.3);
  REQUIRE(found.size() == 3);
  for (const Box& box : boxes) {
    CHECK(std::ranges::any_of(found, [&](const Box& own) { return own.label == box.label && iou(own, box) > 0.9; }));
  }
  const std::vector<Box> twice{{2, 2, 32, 12, 0}, {10, 2, 40, 12, 0}};
  CHECK(find_boxes(kBoxSpec, ideal_output(twice), {1, 32, 48}, 0.3).size() == 1);
}

TEST_CASE("average precision is pycocotools'") {
  BoxPrecision precision(3);
  precision.add(
      std::vector<Box>{{0, 0, 10, 10, 0, 0.9}, {1, 0, 11, 10, 0, 0.8}, {22, 20, 31, 30, 0, 0.5}, {5, 5, 9, 9, 1, 0.4}},
      std::vector<Box>{{0, 0, 10, 10, 0}, {20, 20, 30, 30, 0}, {5, 5, 9, 10, 1}});
  precision.add(std::vector<Box>{{52, 52, 58, 58, 0, 0.95}, {0, 0, 4, 4, 1, 0.7}, {0, 0, 7, 10, 0, 0.6}},
                std::vector<Box>{{50, 50, 70, 70, 0, 1, true}, {0, 0, 10, 10, 0}, {30, 30, 40, 40, 0}});
  CHECK(precision.each_class(1)[0] == doctest::Approx(0.6287129));
  CHECK(precision.each_class(1)[1] == doctest::Approx(0.5));
  CHECK(precision.each_class(10)[0] == doctest::Approx(0.4430693));
  CHECK(precision.each_class(10)[1] == doctest::Approx(0.35));
  CHECK(std::isnan(precision.each_class(1)[2]));
}

TEST_CASE("repeated and difficult boxes, and more than 100 in an image, leave a perfect detector its score") {
  std::vector<Box> found;
  for (double left = 0; left < 1500; left += 10) found.push_back({left, 0, left + 8, 8});
  std::vector<Box> wanted = found;
  wanted.push_back(found.back());
  wanted.front().is_difficult = true;
  wanted.push_back({0, 50, 8, 58, 0, 1, false, true});
  BoxPrecision precision(1);
  precision.add(found, wanted);
  CHECK(precision.each_class(10)[0] == doctest::Approx(1));
}

TEST_CASE("the loss pulls back a box that has shrunk to a point or grown over the image") {
  std::vector<float> target(static_cast<size_t>(kBoxSpec.output.elements()));
  write_heat_maps(kBoxSpec, std::vector<Box>{{8, 8, 24, 24, 0}}, target);
  const Shape shape = kBoxSpec.output.batched(1);
  for (const float size : {-9.0F, 9.0F}) {
    const Tensor grad =
        Loss(device(), DetectionLoss{})(Tensor::full(device(), shape, size), Tensor(device(), Array(shape, target)))
            .grad;
    const std::vector<float> slopes = grad.to_vector();
    CHECK(size * std::reduce(slopes.end() - 16L * 24, slopes.end()) > 9);
  }
}

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES)

namespace {

struct ShapeFolder : DataFolder {
  ShapeFolder() { write_shapes(*this, 3); }

  Data boxes_from(const std::string& targets, const std::string& keys = "") const {
    Setting given = config(
        fmt::format("validation = 0\npath = 'pictures'\nshape = [1, 32, 48]\ntargets = '{}'\n{}", targets, keys));
    given.set("task", encode(std::string("detect")));
    return load_data(given);
  }

  void check_clean(const std::string& targets) const {
    INFO(targets);
    const Data data = boxes_from(targets);
    // YOLO's and COCO's files number the dot first, and VOC's give no order.
    const bool is_sorted = targets == "voc";
    CHECK(data.class_names == (is_sorted ? Names{"bar", "dot"} : Names{"dot", "bar"}));
    REQUIRE(data.train->size() == 3);
    for (int64_t i = 0; i < 3; ++i) {
      Boxes boxes = data.train->example(i).get<Boxes>("target");
      for (Box& box : boxes) box.label = is_sorted ? box.label : 1 - box.label;
      std::ranges::sort(boxes, {}, &Box::label);
      CHECK(voc_file(boxes) == voc_file(shapes_in(i)));
    }
  }
};

}  // namespace

TEST_CASE_FIXTURE(ShapeFolder, "VOC, YOLO and COCO files give the same boxes, also as people save them") {
  for (const char* targets : {"voc", "yolo", "coco.json"}) check_clean(targets);
  std::string loud = voc_file(shapes_in(1));
  for (size_t at = 0; (at = loud.find("xmin", at)) != std::string::npos;) loud.replace(at, 4, "XMIN");
  std::filesystem::remove(path() / "voc/p1.xml");
  write("voc/P1.XML", "\xEF\xBB\xBF" + loud);
  std::string tabs = yolo_file(shapes_in(2));
  std::ranges::replace(tabs, ' ', '\t');
  std::ranges::replace(tabs, '\n', '\r');
  write("yolo/p2.txt", "class x y w h\r\n\r\n" + tabs);
  std::filesystem::remove(path() / "yolo/classes.txt");
  write("yolo/data.yaml", "names:\n  1: bar\n  0: dot\n");
  for (const char* targets : {"voc", "yolo"}) check_clean(targets);
}

TEST_CASE_FIXTURE(ShapeFolder, "boxes are clipped, empty ones are counted, and an image without any is background") {
  write("voc/p0.xml", voc_file(std::vector<Box>{{-5, 3, 60, 9, 0}, {7, 7, 7, 9, 1}}));
  std::filesystem::remove(path() / "voc/p1.xml");
  const Data data = boxes_from("voc");
  CHECK(voc_file(data.train->example(0).get<Boxes>("target")) == voc_file(std::vector<Box>{{0, 3, 48, 9, 0}}));
  CHECK(data.train->example(1).get<Boxes>("target").empty());
  CHECK(has_note(data, "left out 1 box that is empty"));
  CHECK(has_note(data, "background, as they have no annotation: p1.png"));
}

TEST_CASE("rows with a confidence or keypoints, outlines and turned boxes give the box") {
  const auto yolo = [](const std::string& row, bool has_keypoints = false) {
    return voc_file(parse_yolo(row, "", has_keypoints).boxes);
  };
  const std::string box = yolo("0 0.5 0.75 0.25 0.5");
  CHECK(yolo("0 0.5 0.75 0.25 0.5 0.93") == box);
  CHECK(yolo("0 0.5 0.75 0.25 0.5 0.4 0.6 2 0.6 0.9 1") == box);
  CHECK(yolo("0 0.5 0.75 0.25 0.5 0.4 0.6 0.6 0.9", true) == box);
  CHECK(yolo("0 0.375 0.5 0.625 0.5 0.5 1") == box);
  const auto coco = [](const std::string& keys) {
    const std::string text = R"({"images": [{"id": 1, "file_name": "a"}], "categories": [{"id": 1, "name": "bar"}],
                                 "annotations": [{"image_id": 1, "category_id": 1, )" +
                             keys + "}]}";
    return parse_coco(text, "").images.at(0).boxes.at(0);
  };
  CHECK(iou(coco(R"("segmentation": [[4, 0, 6, 0, 5, 10]], "bbox": [])"), {4, 0, 6, 10}) == 1);
  CHECK(iou(coco(R"("bbox": [0, 4, 10, 2], "attributes": {"rotation": 90})"), {4, 0, 6, 10}) > 0.999);
  CHECK(parse_voc("<annotation><object><name>a</name><difficult>1</difficult><bndbox><xmin>1</xmin><ymin>1</ymin>"
                  "<xmax>2</xmax><ymax>2</ymax></bndbox></object></annotation>",
                  "")
            .boxes.at(0)
            .is_difficult);
}

TEST_CASE_FIXTURE(ShapeFolder, "annotations from which nothing can be learnt stop the run") {
  const auto with_object = [&](const std::string& keys) {
    write("one.json", R"({"images": [{"id": 1, "file_name": "p0.png"}], "categories": [{"id": 1, "name": "bar"}],
                          "annotations": [{"image_id": 1, "category_id": 1, )" +
                          keys + "}]}");
    boxes_from("one.json");
  };
  CHECK_FAILS("iscrowd", with_object(R"("bbox": [1, 1, 9, 9], "iscrowd": 1)"));
  CHECK_FAILS("shares", with_object(R"("bbox": [0.1, 0.1, 0.3, 0.3])"));
  CHECK_FAILS("outside the image", with_object(R"("bbox": [100, 100, 9, 9])"));
  CHECK_FAILS("data.side", with_object(R"("bbox": [1, 1, 2, 2])"));
  for (const char* name : {"voc/p0.xml", "voc/p1.xml"}) std::filesystem::remove(path() / name);
  CHECK_FAILS("data.unlabelled", boxes_from("voc"));
  CHECK(boxes_from("voc", "unlabelled = 'skip'").train->size() == 1);
  CHECK(boxes_from("voc", "unlabelled = 'background'").train->size() == 3);
  write("poses/p0.txt", "0 0.8 0.8 0.1 0.1 0.78 0.78 0.8 0.82 0.83 0.8");
  CHECK_FAILS("kpt_shape", boxes_from("poses"));
}

TEST_CASE_FIXTURE(ShapeFolder, "declared classes stay apart by case, and one may have boxes only in the test data") {
  write("yolo/classes.txt", "a\nA\nrare\nunused\n");
  write("test/p0.txt", "2 0.5 0.5 0.2 0.2");
  CHECK(boxes_from("yolo", "test_targets = 'test'\nunlabelled = 'skip'").class_names ==
        Names{"a", "A", "rare", "unused"});
}

TEST_CASE_FIXTURE(ShapeFolder, "a bad annotation is named, with the cause") {
  const auto refusal = [&](const std::string& targets, const std::string& file, const std::string& text) {
    const std::string before = read_file(path() / file);
    write(file, text);
    std::string message = error_of([&] { boxes_from(targets); });
    write(file, before);
    return message;
  };
  for (const auto& [targets, file, text, cause] : std::vector<std::array<std::string, 4>>{
           {"voc", "voc/p0.xml", "<annotation>\n<object>", "p0.xml:2: not valid XML"},
           {"voc", "voc/p0.xml", "<annotation><object><name>a</name></object></annotation>",
            "needs a number as its <xmin>"},
           {"voc", "voc/p0.xml", "<annotation><size><width>32</width><height>48</height></size></annotation>", "EXIF"},
           {"yolo", "yolo/p1.txt", "\n0 20 10 8 8", "p1.txt:2: the box seems to be in pixels"},
           {"yolo", "yolo/p1.txt", "2 0.5 0.5 0.1 0.1", "has the class 2, but only 2 are named"},
           {"yolo", "yolo/classes.txt", "dot\n\nbar", "classes.txt:2: is blank"},
           {"coco.json", "coco.json", coco_file(4), "images[3]: there is no image"},
           {"coco.json", "coco.json", coco_file(3).substr(0, 90), "coco.json: not valid JSON"}}) {
    const std::string message = refusal(targets, file, text);
    CHECK_MESSAGE(contains(message, cause), message);
  }
  write_below(path() / "other/p0.png", picture_of(shapes_in(5)));
  std::string elsewhere = coco_file(3);
  write("other.json", elsewhere.insert(elsewhere.find("p0.png"), "other/"));
  CHECK_FAILS("which is another file", boxes_from("other.json"));
  write("voc/lost.xml", voc_file(shapes_in(0)));
  CHECK_FAILS("lost.xml", boxes_from("voc"));
  CHECK(boxes_from("voc", "skip_bad = true").train->size() == 3);
}

#endif

}  // namespace tarn::test
