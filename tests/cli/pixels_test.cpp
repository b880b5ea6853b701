// Segmenting and restoring, from folders to pictures.

#include "cli/workspace.hpp"
#include "data/images/image.hpp"
#include "support/blobs.hpp"

#ifdef TARN_HAS_IMAGES

namespace tarn::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSegmenter = R"(
task = "segment"
data = { path = "images", targets = "masks", validation = 0.3, classes = ["void", "<b>wall", "core"] }
augment = { flip = true, quarter_turns = true, noise = 0.05 }
train = { epochs = 8, batch_size = 4, ema = 0.9 }
optimizer = { type = "muon", lr = 0.1, weight_decay = 0 }
[model]
input = ["channels", 8, 8]
layers = [
  { type = "conv", out_channels = 8, kernel_size = 1 },
  { type = "batch_norm" },
  { name = "skip", type = "tanh" },
  { type = "max_pool", kernel_size = 2 },
  { name = "up", type = "upsample", scale_factor = 2 },
  { type = "concat", inputs = ["up", "skip"] },
  { type = "conv", out_channels = "classes", kernel_size = 1 },
]
)";

constexpr const char* kDenoiser = R"(
task = "restore"
data = { path = "images", noise = 20, validation = 0.3 }
augment = { flip = true }
train = { epochs = 8, batch_size = 4 }
optimizer = { type = "adam", lr = 0.02 }
model = { input = [1, 8, 8], layers = [{ type = "conv", out_channels = "channels", kernel_size = 3, padding = 1 }] }
)";

struct CellWorkspace : Workspace {
  CellWorkspace() {
    write_blobs(folder);
    folder.write("segment.toml", kSegmenter);
    folder.write("restore.toml", kDenoiser);
  }
};

double agreement(const Image& a, const Image& b) {
  REQUIRE(a.size() == b.size());
  double same = 0;
  for (int64_t cell = 0; cell < a.pixel_count(); ++cell) same += a.at(cell) == b.at(cell) ? 1 : 0;
  return same / static_cast<double>(a.pixel_count());
}

}  // namespace

TEST_CASE_FIXTURE(CellWorkspace, "a segmenter trains, scores, reports and writes masks of any size") {
  check_prints("tarn train segment.toml --out run", {"mean IoU"});
  check_prints("tarn eval run --json",
               {R"("task": "segment")", R"("mean_iou")", R"("iou": [)", R"("dice": [)", "<b>wall"});
  CHECK(contains(read_file(folder / "run/metrics.jsonl"), "test_mean_iou"));
  const std::string report = read_file(folder / "run/report.html");
  for (const char* part : {"Worst cases", "Typical cases", "swatch", "&lt;b&gt;wall"})
    CHECK_MESSAGE(contains(report, part), part);

  const Image truth = blob_mask({1, 45, 31}, 7);
  write_below(folder / "new/deep/x.y.tif", shades_of(truth, PixelType::Bits16));
  check_prints("tarn predict run new --out found", {"found/deep/x.y.png"});
  const Image found = read_mask(folder / "found/deep/x.y.png");
  CHECK(agreement(found, truth) > 0.97);
  CHECK(found.palette.size() == 3);
  CHECK(Predictor(folder / "run").predict(with_channels(shades_of(truth), 3)).image.pixels == found.pixels);

  check_fails("tarn predict run new", "Name their folder with --out");
  const std::string mask = read_file(folder / "masks/cell0.png");
  fs::create_directory_symlink("images", folder / "link");
  check_fails("tarn predict run images --out link", "is an input");
  check_fails("tarn predict run images --out masks", "is not a prediction as Tarn wrote it");
  check_fails("tarn predict run images masks --out both", "would both be written");
  CHECK(read_file(folder / "masks/cell0.png") == mask);
}

TEST_CASE_FIXTURE(CellWorkspace, "a TIFF stack trains and predicts as a volume") {
  const Image truth = blob_mask({9, 14, 13}, 0);
  write_below(folder / "stacks/a.tif", shades_of(truth, PixelType::Float));
  write_below(folder / "labels/a.tif", truth);
  output_of(
      "tarn train segment.toml --out run --set data.path=stacks --set data.targets=labels --set "
      "'model.input=[1,4,6,6]' --set train.epochs=14");
  output_of("tarn predict run stacks --out found");
  CHECK(agreement(read_mask(folder / "found/a.tif"), truth) > 0.97);
}

TEST_CASE_FIXTURE(CellWorkspace, "a restored image keeps the form and the depth of its input") {
  check_prints("tarn train restore.toml --out run", {"PSNR", "SSIM"});
  const Image deep = shades_of(blob_mask({1, 11, 5}, 0), PixelType::Bits16);
  write_below(folder / "new/a.png", deep);
  write_below(folder / "new/b.tiff", deep);
  const Image floats = shades_of(blob_mask({1, 11, 5}, 0), PixelType::Float);
  write_array(folder / "new/c.npy", floats, 2, ChannelAxis::Last);
  output_of("tarn predict run new --out found");
  const Image png = read_image(folder / "found/a.png");
  CHECK(png.type == PixelType::Bits16);
  CHECK(read_image(folder / "found/b.tif").pixels == png.pixels);
  const ImageFile array = read_image_file(folder / "found/c.npy", Preprocessing(DataOptions{.shape = {1, 8, 8}}), 1);
  CHECK(array.channel_axis == ChannelAxis::Last);
  CHECK(array.image.at(27) == doctest::Approx(png.at(27) / 65535).epsilon(1e-4));
}

TEST_CASE_FIXTURE(CellWorkspace, "both tasks resume bit for bit, and several processes match one") {
  for (const char* task : {"segment", "restore"}) check_repeats(task, 10);
}

TEST_CASE_FIXTURE(CellWorkspace, "the recipes need only the data's paths") {
  const std::string recipes = "tarn train " TARN_SOURCE_DIR "/configs/tasks/";
  const std::string brief = " --set data.path=images --set train.max_steps=1 --set train.batch_size=2 --out ";
  check_prints(recipes + "segment.toml --set data.targets=masks --set loss.ignore_index=2" + brief + "a", {"mean IoU"});
  check_prints("tarn inspect " TARN_SOURCE_DIR
               "/configs/tasks/segment.toml --set data.path=images --set data.targets=masks",
               {"[3, 160, 160]"});
  check_prints(recipes + "restore.toml --set data.downscale=2 --set 'model.input=[3,8,8]'" + brief + "c", {"PSNR"});
  output_of("tarn predict c images/cell0.png --out large");
  CHECK(read_image(folder / "large/cell0.png").size() == SpatialSize{1, 34, 52});
}

}  // namespace tarn::test

#endif
