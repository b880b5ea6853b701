#include "data/files.hpp"
#include "data/images/pixels.hpp"
#include "support/blobs.hpp"

#ifdef TARN_HAS_IMAGES

namespace tarn::test {
namespace {

namespace fs = std::filesystem;

struct Pairs : TemporaryFolder {
  Data load(const std::string& keys = "", const std::string& task = "segment",
            const std::string& paths = "path = 'images'\ntargets = 'masks'\n") const {
    return load_data(
        parse_config("task = '" + task + "'\nmodel.input = ['channels', 8, 8]\n[data]\nvalidation = 0\n" + paths + keys,
                     path() / "test.toml"));
  }

  std::vector<std::vector<uint8_t>> masks(const std::string& keys = "") const {
    const Data data = load(keys);
    std::vector<std::vector<uint8_t>> all;
    all.reserve(static_cast<size_t>(data.train->size()));
    for (int64_t index = 0; index < data.train->size(); ++index)
      all.push_back(target_image(data.train->example(index))->pixels);
    return all;
  }
};

/// Saves a mask with these values for its classes.
auto with_values(const std::array<float, 3>& values, PixelType type = PixelType::Bits8) {
  return [=](const Image& mask, int64_t /*index*/) {
    Image saved = Image::blank(mask.size(), 1, type);
    for (int64_t pixel = 0; pixel < mask.pixel_count(); ++pixel)
      saved.set(pixel, values.at(static_cast<size_t>(mask.at(pixel))));
    return saved;
  };
}

Image with_palette(Image mask, const std::vector<uint32_t>& palette = {0x000080, 0x00ff00, 0xff0000}) {
  mask.palette = palette;
  return mask;
}

}  // namespace

TEST_CASE_FIXTURE(Pairs, "masks give the same classes however they were saved") {
  write_blobs(*this);
  const auto clean = masks();
  CHECK(clean.at(1) == blob_mask({1, 18, 24}, 1).pixels);
  CHECK(load().class_names == Names{"0", "1", "2"});
  CHECK(masks("memory = 0") == clean);

  write_blobs(*this, with_values({0, 1, 2}, PixelType::Bits16));
  CHECK(masks() == clean);
  write_blobs(*this, [](const Image& mask, int64_t index) {
    return index % 2 == 0 ? with_palette(mask) : with_channels(mask, 3);
  });
  CHECK(masks() == clean);
  write_blobs(*this, with_values({0, 128, 255}));
  CHECK_FAILS("masks/cell0.png: has the value 255, and the masks' values (0, 128, 255) do not count", load());
  CHECK(masks("label_numbers = [0, 128, 255]") == clean);

  write_blobs(*this, [](const Image& mask, int64_t /*index*/) { return without_palette(with_palette(mask)); });
  CHECK(masks() == clean);
  CHECK(load().class_names == Names{"#000080", "#00ff00", "#ff0000"});
  write_blobs(*this, [](const Image& mask, int64_t index) {
    return index < 3 ? with_palette(mask)
                     : with_palette(with_values({2, 1, 0})(mask, 0), {0xff0000, 0x00ff00, 0x000080});
  });
  CHECK(masks() == clean);
  CHECK(has_note(load(), "has another palette"));
}

TEST_CASE_FIXTURE(Pairs, "255 is a class beside 0 alone, and otherwise has to be ignored") {
  write_blobs(*this, with_values({0, 1, 1}));
  const auto two = masks();
  write_blobs(*this, with_values({0, 255, 255}));
  CHECK(masks() == two);

  write_blobs(*this, with_values({0, 1, 255}));
  CHECK_FAILS("Set loss.ignore_index = 255", load());
  const auto ignoring = masks("[loss]\nignore_index = 255");
  CHECK(ignoring.at(0) == with_values({0, 1, 255})(blob_mask({1, 17, 26}, 0), 0).pixels);
  write_blobs(*this, [](const Image& mask, int64_t /*index*/) {
    return without_palette(with_palette(mask, {0, 0xff, 0xe0e0c0}));
  });
  CHECK(masks("[loss]\nignore_index = 0xe0e0c0") == ignoring);
}

TEST_CASE_FIXTURE(Pairs, "a target finds its input in any letter case, with a suffix, and in the same folder") {
  write_blobs(*this);
  const auto clean = masks();
  for (const std::string number : {"0", "1", "2", "3", "4", "5"})
    fs::rename(path() / "masks" / ("cell" + number + ".png"), path() / "masks" / ("CELL" + number + "_Mask.PNG"));
  write("masks/Thumbs.db", "");
  write("images/notes.txt", "");
  CHECK(masks() == clean);
  for (const fs::path& mask : fs::directory_iterator(path() / "masks"))
    fs::copy(mask, path() / "images" / mask.filename());
  const Data together = load("", "segment", "path = 'images'\ntargets = 'images'\n");
  CHECK(together.train->size() == 6);
  CHECK(target_image(together.train->example(5))->pixels == clean.at(5));
}

TEST_CASE_FIXTURE(Pairs, "a bad pair is named with its cause, or skipped and counted") {
  write_blobs(*this);
  CHECK_FAILS("targets is required", load("", "segment", "path = 'images'\n"));
  CHECK_FAILS("need a task such as \"segment\", \"restore\" or \"detect\"", load("", "classify"));
  CHECK_FAILS("masks/cell0.png: has the value 2, which is no class", load("classes = ['a', 'b']"));
  write_image(path() / "masks/cell3.png", blob_mask({1, 5, 6}, 0));
  CHECK_FAILS("masks/cell3.png: the mask is 6x5, but its input", load());
  fs::remove(path() / "masks/cell3.png");
  CHECK_FAILS("images/cell3.png: has no target of that name", load());
  fs::remove(path() / "images/cell4.png");
  CHECK_FAILS("masks/cell4.png: has no input of that name", load());
  CHECK(load("skip_bad = true").train->size() == 4);
  CHECK(load("skip_bad = true").skipped == 2);
  fs::copy(path() / "masks/cell1.png", path() / "masks/cell1_gt.png");
  CHECK_FAILS("could both be the target of", load("skip_bad = true"));
}

TEST_CASE_FIXTURE(Pairs, "restore makes its inputs from clean images, or takes pairs of any scale") {
  write_blobs(*this);
  const Example noisy = load("noise = 51", "restore", "path = 'images'\n").train->example(0);
  CHECK(noisy.noise == 0.2);
  CHECK(noisy.input() == target_image(noisy));
  const Data small = load("downscale = 3", "restore", "path = 'images'\n");
  CHECK(target_image(small.train->example(0))->size() == SpatialSize{1, 15, 24});
  CHECK(small.train->example(0).input()->size() == SpatialSize{1, 5, 8});
  CHECK_FAILS("targets is required", load("", "restore", "path = 'images'\n"));

  write_blobs(*this, [](const Image& mask, int64_t /*index*/) {
    return resize(shades_of(mask), 2 * mask.width, 2 * mask.height);
  });
  const Setting model =
      config_of("model.layers = [{name = 'scale', scale_factor = 'scale', out_channels = 'channels'}]");
  CHECK(sized_for(model, load("", "restore")).str() ==
        config_of("model.layers = [{name = 'scale', scale_factor = 2, out_channels = 1}]").str());
}

TEST_CASE("the classes' weights can follow from how rare they are in the masks") {
  Image mask = Image::blank({1, 2, 6}, 1, PixelType::Bits8);
  mask.pixels = {0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 255, 255};
  const auto shared = std::make_shared<const Image>(mask);
  const Data data{.train = make_dataset({pair_of(*shared, Mask{*shared})}, {1, 2, 2}),
                  .class_names = {"a", "absent", "c"}};
  const auto sized = [&](const std::string& weight) {
    return sized_for(config_of("loss.terms = [{weight = " + weight + "}]"), data).str();
  };
  CHECK(sized("'balanced'") == sized("[1.0, 1.0, 4.0]"));
  CHECK(sized("'sqrt_balanced'") == sized("[1.0, 1.0, 2.0]"));
}

}  // namespace tarn::test

#endif
