// Detecting, hearing and fine-tuning, from folders to predictions.

#include <algorithm>

#include "cli/workspace.hpp"
#include "data/images/boxes.hpp"
#include "support/blobs.hpp"
#include "support/hub.hpp"
#include "support/shapes.hpp"
#include "support/tones.hpp"

namespace tarn::test {
namespace {

[[maybe_unused]] std::string briefly(const std::string& recipe, const std::string& keys) {
  return fmt::format("tarn train " TARN_SOURCE_DIR
                     "/configs/tasks/{0}.toml --out brief-{0} --set train.max_steps=2 "
                     "--set train.batch_size=2 {1}",
                     recipe, keys);
}

}  // namespace

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES)

TEST_CASE_FIXTURE(Workspace, "a detector trains, scores, reports, resumes and finds boxes at any size") {
  write_shapes(folder, 16);
  folder.write("detect.toml", R"(
task = "detect"
data = { path = "pictures", targets = "voc", validation = 0.25, side = 40 }
augment = { flip = true, shift = 4 }
train = { epochs = 50, batch_size = 4 }
optimizer = { type = "adam", lr = 0.02 }
schedule = { type = "cosine" }
[model]
input = ["channels", 32, 48]
layers = [
  { type = "conv", out_channels = 8, kernel_size = 4, stride = 4 },
  { type = "relu" },
  { type = "conv", out_channels = 16, kernel_size = 5, padding = 2 },
  { type = "batch_norm" },
  { name = "features", type = "relu" },
  { name = "heat", type = "conv", out_channels = "classes", kernel_size = 1 },
  { name = "boxes", type = "conv", inputs = ["features"], out_channels = 4, kernel_size = 1 },
  { type = "concat", inputs = ["heat", "boxes"] },
])");
  check_prints("tarn train detect.toml --out run", {"mAP50      100.00%"});
  const std::string test = "tarn eval run --json --set data.test_path=pictures --set data.test_targets=";
  check_prints(test + "voc", {R"("map50")", R"("map")", R"("ap50": [)", "dot"});
  for (const char* other : {"yolo", "coco.json"}) CHECK(output_of(test + other) == output_of(test + "voc"));
  CHECK(contains(read_file(folder / "run/report.html"), "Worst cases"));

  const std::vector<Box> wanted{{20, 8, 36, 36, 0}};
  write_below(folder / "new/large.png", picture_of(wanted, {1, 50, 96}));
  const std::vector<Box> found = Predictor(folder / "run").predict(folder / "new").at(0).boxes.value();
  REQUIRE(found.size() == 1);
  CHECK(found[0].label == 0);
  CHECK(iou(found[0], wanted[0]) > 0.6);
  check_prints("tarn predict run new --json --out drawn", {R"("boxes": [{"class": "bar")", "drawn/large.png"});
  CHECK(read_image(folder / "drawn/large.png").size() == SpatialSize{1, 50, 96});
  check_repeats("detect", 4);
}

#endif

#ifdef TARN_HAS_AUDIO

TEST_CASE_FIXTURE(Workspace, "a model for sound trains, resumes, and hears recordings of any form") {
  for (int take = 0; take < 8; ++take) {
    write_sound(folder / fmt::format("tones/low/{}.wav", take), tone(300 + 20 * take, 8000, 0.1 + 0.01 * take));
    write_sound(folder / fmt::format("tones/high/{}.wav", take), tone(1500 + 50 * take, 16000));
  }
  folder.write("audio.toml", R"(
data = { path = "tones", sample_rate = 4000, validation = 0.25 }
augment = { shift = 100, noise = 0.1, scale = [0.9, 1.1] }
train = { epochs = 6, batch_size = 4 }
optimizer = { type = "adam", lr = 0.02 }
[model]
input = [1, "samples"]
layers = [
  { type = "mel_spectrogram", sample_rate = "sample_rate", n_fft = 64, n_mels = 8 },
  { type = "formula", formula = "log(x + 1) / 8" },
  { type = "band_dropout", dim = 3 },
  { type = "reduce", dims = [3], mode = "max" },
  { type = "flatten" },
  { type = "linear", out_features = "classes" },
])");
  check_prints("tarn train audio.toml --out run", {"test accuracy  100.00%"});
  write_sound(folder / "new.flac", tone(1700, 44100, 1), SF_FORMAT_FLAC | SF_FORMAT_PCM_16, 2);
  check_prints("tarn predict run new.flac", {"new.flac\thigh"});
  CHECK(Predictor(folder / "run").predict(tone(350, 22050)).label == 1);
  // Neither one loud moment nor long silence decides a long recording.
  Sound minute = tone(1700, 4000, 20);
  std::ranges::transform(tone(350, 4000).samples, minute.samples.begin() + 5000, [](float x) { return 1.2F * x; });
  CHECK(Predictor(folder / "run").predict(minute).label == 0);
  write_sound(folder / "long/high/minute.wav", minute);
  check_prints("tarn eval run --set data.test_path=long", {"test accuracy  100.00%"});
  std::fill(minute.samples.begin() + 5800, minute.samples.end(), 0.0F);
  std::fill_n(minute.samples.begin(), 5000, 0.0F);
  CHECK(Predictor(folder / "run").predict(minute).label == 1);
  const std::vector<Timeline::Stretch> heard =
      Predictor(folder / "run").predict(minute).result.get<Timeline>("timeline").stretches;
  REQUIRE(heard.size() == 1);
  CHECK(heard[0].label == 1);
  CHECK(heard[0].start == doctest::Approx(1.25).epsilon(0.01));
  CHECK(heard[0].end == doctest::Approx(1.45).epsilon(0.01));
#ifdef TARN_HAS_EXAMPLES
  // This speaker's words are the other way round.
  const std::string words = " run adapted tones/high/0.wav low tones/low/0.wav high";
  check_prints("adapt_speaker" + words, {"before: 0 of 2 right", "after:"});
  CHECK(Predictor(folder / "adapted").predict(folder / "tones/high/0.wav").at(0).values[1] >
        Predictor(folder / "run").predict(folder / "tones/high/0.wav").at(0).values[1]);
#ifndef TARN_SANITIZE
  const Outcome by_ctypes = run("libtarn.so" + words, "python3 '" TARN_SOURCE_DIR "/examples/adapt_speaker.py'");
  CHECK_MESSAGE(by_ctypes.out == output_of("adapt_speaker" + words), by_ctypes.err);
#endif
#endif
  check_repeats("audio", 4);
}

#endif

#ifdef TARN_HAS_IMAGES

TEST_CASE_FIXTURE(Workspace, "several labels for each file train, score and predict") {
  std::string table = "file,tags\n";
  for (int64_t i = 0; i < 24; ++i) {
    const std::vector<Box> both = shapes_in(0);
    const std::span shown = std::span(both).subspan(i % 3 == 1 ? 1 : 0, i % 3 == 2 ? 2 : 1);
    Image picture = picture_of(shown);
    picture.set(i, 9);  // equal files would be held out together
    write_below(folder / fmt::format("tagged/{}.png", i), picture);
    table += fmt::format("{}.png,{}\n", i, std::array{"bar", "dot", "dot bar"}.at(static_cast<size_t>(i % 3)));
  }
  folder.write("tags.csv", table);
  folder.write("tags.toml", R"(
task = "multilabel"
data = { path = "tagged", targets = "tags.csv", validation = 0.25 }
train = { epochs = 12, batch_size = 6 }
optimizer = { type = "adam", lr = 0.05 }
model = { input = [1, 4, 6], layers = [{ type = "flatten" }, { type = "linear", out_features = "classes" }] })");
  output_of("tarn train tags.toml --out run");
  check_prints("tarn eval run --json", {R"("mean_average_precision": 1)", R"("f1": 1)"});
  check_prints("tarn predict run tagged/1.png tagged/2.png --json",
               {R"("classes": ["dot"])", R"("classes": ["bar", "dot"])"});
}

TEST_CASE_FIXTURE(Workspace, "a model keeps the [predict] that it was trained with") {
  write_blobs(folder);
  folder.write("tiled.toml", R"(task = "segment"
data = { path = "images", targets = "masks", validation = 0.4 }
predict.tile = 8
model = { input = [1, 8, 8], layers = [{ type = "conv", out_channels = 3, kernel_size = 1 },
                                       { type = "group_norm", num_groups = 3 }] })");
  const std::string scores = output_of("tarn train tiled.toml --out run");
  CHECK(output_of("tarn eval run").starts_with(scores));
  CHECK_FALSE(output_of("tarn eval run --set predict.tile=0").starts_with(scores));
  const auto mask = [&](const std::string& keys) {
    return Predictor(folder / "run", config_of(keys)).predict(folder / "images/cell1.png").at(0).image.pixels;
  };
  CHECK(mask("") == mask("predict.tile = 8"));
  CHECK(mask("") != mask("predict.tile = 0"));
  check_fails("tarn train tiled.toml --set predict.tiles=8", "tiles");

  output_of("tarn train tiled.toml --set predict.flip=true --out sided");
  CHECK(read_model_info(folder / "sided").config["predict"]["flip"].str() == "false");
  output_of("tarn train tiled.toml --set predict.flip=true --set augment.flip=true --out mirrored");
  Learner model(folder / "mirrored");
  CHECK(model.info().config["predict"]["flip"].str() == "true");
  model.fit(load_data(load_config({folder / "tiled.toml"})).train, {}, {.verbose = false});
  CHECK(model.info().config["predict"]["flip"].str() == "false");
}

TEST_CASE_FIXTURE(Workspace, "a pretrained backbone stays frozen, and runs once for each sample") {
  write_hub_model(folder, "hub");
  for (int64_t i = 0; i < 8; ++i)
    write_below(folder / fmt::format("photos/{}/{}.png", i % 2 == 0 ? "even" : "odd", i), picture_of(shapes_in(i)));
  const std::string backbone = " --set model.pretrained=hub --set 'model.input=[3,32,32]' --set data.validation=0.25";
  const Outcome photos = run(briefly("photos", "--set data.path=photos" + backbone));
  REQUIRE_MESSAGE(photos.status == 0, photos.err);
  CHECK(contains(photos.err, "they run once for each sample"));
  CHECK(read_safetensors(folder / "brief-photos/model.safetensors").arrays.at("layer4.1.conv2.weight") ==
        read_safetensors(folder / "hub/model.safetensors").arrays.at("layer4.1.conv2.weight"));
}

#endif

}  // namespace tarn::test
