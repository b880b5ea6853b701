// Outlines as masks, objects and boxes, from each tool's files.
#include "support/outlines.hpp"

#include <random>

#include "data/boxes/annotations.hpp"

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES)

using namespace tarn;
using namespace tarn::test;

namespace {

Data load_outlines(const TemporaryFolder& folder, const std::string& task, const std::string& targets) {
  return load_data(parse_config(
      fmt::format(
          "task = '{}'\nmodel.input = [1, 32, 48]\ndata = {{ path = 'pictures', targets = '{}', validation = 0 }}",
          task, targets),
      folder / "run.toml"));
}

/// Rows of "#" and ".".
std::string covered_pixels(const Outline& outline, int64_t width, int64_t height) {
  std::string pixels(to_size(width * height), '.');
  outline.for_each_pixel({1, height, width}, [&](int64_t pixel) { pixels.at(to_size(pixel)) = '#'; });
  return pixels;
}

Annotation cvat_image(const std::string& shapes) {
  return parse_cvat("<annotations><image name='a.png'>" + shapes + "</image></annotations>", "a.xml").images.at(0);
}

}  // namespace

TEST_CASE("the outlines of four tools give the same masks, objects and boxes") {
  const TemporaryFolder folder;
  for (int64_t i = 0; i < 3; ++i) {
    write_below(folder / fmt::format("pictures/p{}.png", i), picture_of(shapes_in(i)));
    folder.write(fmt::format("pictures/p{}.json", i), labelme_file(i));
    folder.write(fmt::format("yolo/p{}.txt", i), yolo_outlines(i));
  }
  folder.write("yolo/classes.txt", "dot\nbar\n");
  folder.write("cvat.xml", cvat_file(3));
  folder.write("coco.json", coco_outlines(3));
  for (const std::string targets : {"pictures", "yolo", "cvat.xml", "coco.json"}) {
    CAPTURE(targets);
    const Data masks = load_outlines(folder, "segment", targets);
    // Only LabelMe's files give their classes no order.
    using Names = std::vector<std::string>;
    CHECK(masks.class_names ==
          (targets == "pictures" ? Names{"background", "bar", "dot"} : Names{"background", "dot", "bar"}));
    const Mask mask = masks.train->example(1).get<Mask>("target");
    const Instances objects = load_outlines(folder, "instances", targets).train->example(1).get<Instances>("target");
    const std::vector<Box> shapes = shapes_in(1);
    for (int64_t pixel = 0; pixel < mask.pixel_count(); ++pixel) {
      const auto [row, column] = std::lldiv(pixel, 48);
      const double x = static_cast<double>(column) + 0.5;
      const double y = static_cast<double>(row) + 0.5;
      const bool in_bar =
          x > shapes[0].left && y > shapes[0].top && (x - shapes[0].left) / 8 + (y - shapes[0].top) / 14 < 1;
      const bool in_dot = x > shapes[1].left && x < shapes[1].right && y > shapes[1].top && y < shapes[1].bottom;
      REQUIRE(masks.class_names[static_cast<size_t>(mask.at(pixel))] == (in_bar   ? "bar"
                                                                         : in_dot ? "dot"
                                                                                  : "background"));
      REQUIRE(objects.at(pixel) == (in_bar ? 1 : in_dot ? 2 : 0));
    }
    const Data boxes = load_outlines(folder, "detect", targets);
    const Boxes found = boxes.train->example(1).get<Boxes>("target");
    REQUIRE(found.size() == 2);
    for (const Box& box : found) {
      const Box& own = shapes[boxes.class_names[to_size(box.label)] == "bar" ? 0 : 1];
      CHECK(std::tie(box.left, box.top, box.right, box.bottom) == std::tie(own.left, own.top, own.right, own.bottom));
    }
  }
  folder.write("boxes.json", coco_file(3));
  CHECK(contains(error_of([&] { load_outlines(folder, "segment", "boxes.json"); }), "has only boxes"));
}

TEST_CASE("run lengths are read by columns in COCO, packed or not, and by rows in CVAT") {
  const auto coco = [](const std::string& counts) {
    return parse_coco(
               R"({"images": [{"id": 1, "file_name": "a"}], "categories": [{"id": 1, "name": "a"}], "annotations":
        [{"image_id": 1, "category_id": 1, "segmentation": {"size": [3, 4], "counts": )" +
                   counts + "}}]}",
               "a.json", Annotated::Outlines)
        .images.at(0)
        .outlines.at(0);
  };
  for (const char* counts : {"[1, 4, 2, 1, 4]", R"("142M2")"})
    CHECK(covered_pixels(coco(counts), 4, 3) == ".#..###.#...");
  CHECK(contains(error_of([&] { coco("[1, 12]"); }), "annotations[0]: its run lengths do not fit"));
  const Annotation brushed = cvat_image("<mask label='a' rle='1, 2, 1' left='1' top='1' width='2' height='2'/>");
  CHECK(covered_pixels(brushed.outlines.at(0), 4, 3) == "......#..#..");
  CHECK(brushed.boxes.at(0).area() == 4);
}

TEST_CASE("CVAT's turned boxes, groups, points and tracks are read") {
  const Annotation own = cvat_image(R"(<box label="a" xtl="0" ytl="2" xbr="6" ybr="4" rotation="90"/>
      <box label="b" xtl="0" ytl="0" xbr="1" ybr="1" group_id="3"/><polygon label="b" points="4,4;6,4;6,7" group_id="3"/>
      <points label="nose" points="2.5,3.5"/><polyline label="c" points="0,0;1,1"/>)");
  REQUIRE(own.boxes.size() == 2);
  CHECK(own.boxes[0].left == doctest::Approx(2));
  CHECK(own.boxes[0].bottom == doctest::Approx(6));
  CHECK(own.boxes[1].area() == 42);
  CHECK(own.poses == std::vector<std::vector<double>>{{2, 3, 1}});
  CHECK(own.passed_over == 1);
  const auto frames = parse_cvat(R"(<annotations><track label="a"><box frame="7" xtl="0" ytl="0" xbr="1" ybr="1"/>
      <box frame="8" outside="1" xtl="0" ytl="0" xbr="1" ybr="1"/></track></annotations>)",
                                 "a.xml")
                          .images;
  REQUIRE(frames.size() == 1);
  CHECK(frames[0].file == "frame_000007");
  CHECK(contains(error_of([] { cvat_image("\n<box label='a' xtl='left'/>"); }), "a.xml:2: <box>: its xtl has"));
}

TEST_CASE("two polygons that share an edge cover each pixel of their box once") {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int trial = 0; trial < 50; ++trial) {
    const auto place = [&] { return static_cast<double>(random() % 65) / 4; };
    const auto [top, x, y, bottom] = std::array{place(), place(), place(), place()};
    std::vector<int> times(256);
    Outline{{{0, 0, top, 0, x, y, bottom, 16, 0, 16}, {16, 0, top, 0, x, y, bottom, 16, 16, 16}}}.for_each_pixel(
        {1, 16, 16}, [&](int64_t pixel) { ++times.at(to_size(pixel)); });
    CHECK(std::ranges::count(times, 1) == 256);
  }
}

#endif
