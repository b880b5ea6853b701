// Objects: their masks, their flows, their tiles and their table.

#include <numeric>

#include "data/files.hpp"
#include "data/images/pixels.hpp"
#include "support/cells.hpp"
#include "tasks/instances/flows.hpp"

namespace tarn::test {
namespace {

ObjectMap through_flows(const ObjectMap& objects) {
  const size_t pixels = objects.numbers.size();
  std::vector<float> maps(3 * pixels);
  write_flows(objects, maps);
  std::vector<FlowPixel> flows(pixels);
  const auto stored = [&](size_t at) { return static_cast<int8_t>(maps[at] * FlowPixel::kUnit); };
  for (size_t at = 0; at < pixels; ++at) flows[at] = {maps[at] > 0, stored(pixels + at), stored(2 * pixels + at)};
  return find_objects(flows, {1, objects.height, objects.width});
}

/// What a perfect model would give, as an image for a model that gives its input.
Image flows_as_image(const Image& labels) {
  std::vector<float> maps(static_cast<size_t>(3 * labels.pixel_count()));
  write_flows(ObjectMap(labels), maps);
  return image_of(maps, 3, labels.size());
}

Learner perfect_model(int64_t tile) {
  const Setting config = config_of(fmt::format(
      "task = 'instances'\npredict.tile = {}\nmodel = {{input = [3, 16, 16], layers = [{{type = 'identity'}}]}}",
      tile));
  return Learner(config);
}

}  // namespace

TEST_CASE("objects come back from their flows: touching, long and side by side, bent, or with a hole") {
  for (int64_t seed = 0; seed < 8; ++seed) {
    const ObjectMap discs(disc_labels({1, 40, 50 + seed}, seed));
    CHECK(through_flows(discs).numbers == discs.numbers);
  }
  Image labels = Image::blank({1, 60, 200}, 1);
  for (int64_t pixel = 0; pixel < labels.pixel_count(); ++pixel) {
    const int64_t y = pixel / 200;
    const int64_t x = pixel % 200;
    const double away = std::hypot(y - 40, x % 100 - 50);
    const bool is_in_ring = away > 9 && away < 16 && (x < 100 || y > 35);
    const int64_t number = y < 18 ? 1 + y / 6 : is_in_ring ? 4 + x / 100 : 0;
    labels.set(pixel, static_cast<float>(number));
  }
  const ObjectMap shapes(labels);
  REQUIRE(shapes.count == 5);
  CHECK(through_flows(shapes).numbers == shapes.numbers);
}

TEST_CASE("tiles cut none of thousands of objects, and F1 pools the images") {
  const Image labels = disc_labels({1, 700, 700}, 1);
  const ObjectMap wanted(labels);
  REQUIRE(wanted.count > 2000);
  Learner model = perfect_model(100);
  CHECK(model.predictor().predict(flows_as_image(labels)).image.pixels == wanted.image().pixels);

  const Image some = disc_labels({1, 130, 130}, 2);
  const Image none = Image::blank(some.size(), 1);
  const std::vector<LabelledSample> samples{{flows_as_image(some), some}, {flows_as_image(none), some}};
  const Evaluation scores = model.evaluate(model.dataset_of(samples));
  CHECK(scores.metric("precision") == 1);
  CHECK(scores.metric("recall") == 0.5);
  CHECK(scores.metric("f1") == doctest::Approx(2.0 / 3));
  CHECK(scores.worst.front().index == 1);
}

TEST_CASE("more objects than 16 bits can number keep their numbers") {
  ObjectMap map(SpatialSize{1, 300, 300});
  std::iota(map.numbers.begin(), map.numbers.end(), 1);
  map.count = 90'000;
  CHECK(ObjectMap(map.image()).numbers == map.numbers);
}

#ifdef TARN_HAS_IMAGES

TEST_CASE("a mask of objects may hold any numbers, colours, or black and white") {
  const DataFolder folder;
  const auto objects_in = [&](const Image& mask, const std::string& name = "a.png") {
    std::filesystem::remove_all(folder / "masks");
    write_below(folder / "images/a.png", Image::blank(mask.width > 8 ? mask.size() : SpatialSize{1, 12, 40}, 1));
    write_below(folder / "masks" / name, mask);
    Setting config = folder.config("validation = 0\npath = 'images'\ntargets = 'masks'\nshape = [1, 8, 8]");
    config.set("task", encode(std::string("instances")));
    return ObjectMap(load_data(config).train->example(0).get<Instances>("target")).count;
  };
  const auto bars = [](const std::array<float, 4>& values, PixelType type, int64_t channels = 1) {
    Image mask = Image::blank({1, 12, 40}, channels, type);
    for (int64_t pixel = 0; pixel < 480; ++pixel)
      mask.set(pixel * channels, pixel % 10 < 6 ? values.at(static_cast<size_t>(pixel % 40 / 10)) : 0);
    return mask;
  };
  CHECK(objects_in(bars({7, 60000, 3, 300}, PixelType::Bits16)) == 4);
  CHECK(objects_in(bars({1, 2, 3, 1}, PixelType::Bits8)) == 3);
  CHECK(objects_in(bars({255, 255, 0, 255}, PixelType::Bits8)) == 3);
  CHECK(objects_in(bars({10, 90, 200, 40}, PixelType::Bits8, 3)) == 4);
  CHECK(objects_in(bars({1e5, 2, 0, 0}, PixelType::Float), "a.tif") == 2);
  CHECK_FAILS("a.tif: ", objects_in(bars({0.5, 2, 0, 0}, PixelType::Float), "a.tif"));
  CHECK_FAILS("a.png: the mask is 8x8", objects_in(Image::blank({1, 8, 8}, 1)));
  CHECK_FAILS("a.png: its edges are smoothed",
              objects_in(resize(bars({50, 100, 150, 200}, PixelType::Bits8), 160, 48)));
}

TEST_CASE("objects go into 16-bit files and one table, which keeps earlier rows and replaces no other file") {
  const TemporaryFolder folder;
  Image labels = Image::blank({1, 20, 30}, 1);
  const std::string quote = kIsWindows ? "" : "\"";  // which no name can hold there
  write_below(folder / ("first/=none, " + quote + "really" + quote + ".tif"), flows_as_image(labels));
  for (int64_t at = 0; at < 24; ++at) labels.set((2 + at / 6) * 30 + 10 + at % 6, 9);
  write_below(folder / "second/one.tif", flows_as_image(labels));
  Learner model = perfect_model(0);
  for (const char* inputs : {"first", "second", "first", "second"})
    model.predictor().predict_into({folder / inputs}, folder / "out");
  CHECK(read_image(folder / "out/one.png").type == PixelType::Bits16);
  CHECK(read_file(folder / "out/predictions.csv") ==
        "file,count,object,x,y,area,left,top,right,bottom\n"
        "\"'=none, " +
            quote + quote + "really" + quote + quote +
            ".tif\",0,,,,,,,,\n"
            "one.tif,1,1,13,4,24,10,2,16,6\n");
  write_below(folder / "second/ONE.tiff", flows_as_image(labels));
  CHECK(contains(error_of([&] { model.predictor().predict_into({folder / "second"}, folder / "cases"); }),
                 "would both be written") == kIsWindows);
  write_below(folder / "stack.tif", Image::blank({2, 8, 8}, 3));
  CHECK_FAILS("stack.tif: has 2 pages", model.predictor().predict(folder / "stack.tif"));
  folder.write("other/predictions.csv", "mine");
  CHECK_FAILS("predictions.csv: is not a table as Tarn wrote it",
              model.predictor().predict_into({folder / "first"}, folder / "other"));
  CHECK(read_file(folder / "other/predictions.csv") == "mine");
}

#endif

}  // namespace tarn::test
