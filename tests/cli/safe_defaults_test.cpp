// What must hold without any option: honest scores, files that stay, and answers that are right or refused.

#include <algorithm>

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

#ifdef TARN_HAS_IMAGES

namespace tarn::test {
namespace {

struct Segmenter : Workspace {
  Segmenter() {
    write_blobs(folder);
    folder.write("segment.toml", R"(
task = "segment"
data = { path = "images", targets = "masks", validation = 0.34 }
train = { epochs = 8, batch_size = 4 }
optimizer = { type = "adam", lr = 0.1 }
model = { input = [1, 8, 8], layers = [{ type = "conv", out_channels = "classes", kernel_size = 1 }] })");
    output_of("tarn train segment.toml --out run");
  }

  void add_pair(int64_t seed) const {
    const Image mask = blob_mask({1, 20, 20}, seed);
    write_image(folder / fmt::format("images/new{}.png", seed), shades_of(mask));
    write_image(folder / fmt::format("masks/new{}.png", seed), mask);
  }
};

}  // namespace

TEST_CASE_FIXTURE(Segmenter, "a model file does not say where its data lies, and its run's folder does") {
  CHECK_FALSE(contains(read_file(folder / "run/model.safetensors"), folder.path().filename().string()));
  const std::string scores = output_of("tarn eval run");
  std::filesystem::copy(folder / "run/model.safetensors", folder / "alone.safetensors");
  check_fails("tarn eval alone.safetensors", "test_path");
  const std::string alone = "tarn eval alone.safetensors --set data.path=images --set data.targets=masks";
  CHECK(output_of(alone) == scores);
  add_pair(10);
  check_fails(alone, "data.test_path");
  CHECK(contains(run("tarn eval run").err, "3 of the 7 samples"));
#ifdef TARN_HAS_ONNX
  output_of("tarn export run --onnx run.onnx");
  for (const char* key : {"trained_on", "images"}) CHECK_FALSE(contains(read_file(folder / "run.onnx"), key));
#endif
}

TEST_CASE_FIXTURE(Segmenter, "a run from trained weights holds out nothing that they have seen, also when it resumes") {
  const std::string more = "tarn train segment.toml --set data.validation=0.8 --out more ";
  CHECK(contains(run(more + "--weights run --set train.max_steps=2").err, "2 of the 6 samples are held out"));
  CHECK(contains(run(more + "--resume").err, "resuming after step 2"));
  output_of(more + "--weights run --set data.path=images/cell0.png --set data.targets=masks/cell0.png --overwrite");
  CHECK(read_model_info(folder / "more").normalization.mean == read_model_info(folder / "run").normalization.mean);
  output_of("tarn train segment.toml --set data.validation=0 --out all");
  check_fails("tarn eval all", "none of its samples was held out");
}

TEST_CASE_FIXTURE(Segmenter, "predictions, models and exports replace only files of their own kind") {
  for (int time = 0; time < 2; ++time) output_of("tarn predict run images --out found");
  write_image(folder / "found/cell2.png", blob_mask({1, 9, 9}, 0));
  const std::string corrected = read_file(folder / "found/cell2.png");
  check_fails("tarn predict run images --out found", "cell2.png: is not a prediction as Tarn wrote it");
  check_fails("tarn export run --onnx found/cell2.png", "is no ONNX file");
  const Learner learner(load_model(folder / "run", device()));
  for (const char* name : {"found/cell2.png", "run/checkpoint.safetensors"})
    CHECK_FAILS("is no Tarn model", learner.save(folder / name));
  CHECK(read_file(folder / "found/cell2.png") == corrected);
  learner.save(folder / "run/model.safetensors");
  output_of("tarn eval run");
}

TEST_CASE_FIXTURE(Segmenter, "12 bits in a file of 16 are refused, or with data.white give the mask of 8") {
  const Image bytes = read_image(folder / "images/cell0.png");
  Image counts = Image::blank(bytes.size(), 1, PixelType::Bits16);
  for (int64_t at = 0; at < counts.pixel_count(); ++at) counts.set(at, 16 * bytes.at(at));
  const Predictor plain(folder / "run");
  CHECK_FAILS("data.white", plain.predict(counts));
  CHECK(Predictor(folder / "run", config_of("data.white = 4080")).predict(counts).image.pixels ==
        plain.predict(bytes).image.pixels);
  CHECK(plain.predict(shades_of(blob_mask(bytes.size(), 0), PixelType::Bits16)).image.pixels ==
        plain.predict(bytes).image.pixels);
}

TEST_CASE_FIXTURE(Segmenter, "files of 16 bits that use 12 and that use all are not taken for each other") {
  const auto with_bits = [](int64_t seed, float white) {
    Image image = shades_of(blob_mask({1, 20, 20}, seed), PixelType::Bits16);
    for (int64_t at = 0; at < image.pixel_count(); ++at) image.set(at, image.at(at) * white / 65535);
    return image;
  };
  write_below(folder / "deep_masks/a.png", blob_mask({1, 20, 20}, 1));
  for (const auto& [trained, given] : {std::pair(4095.0F, 65535.0F), std::pair(65535.0F, 4095.0F)}) {
    write_below(folder / "deep/a.png", with_bits(1, trained));
    output_of("tarn train segment.toml --set data.path=deep --set data.targets=deep_masks --out run --overwrite");
    CHECK_FAILS("units differ", Predictor(folder / "run").predict(with_bits(2, given)));
    CHECK_FALSE(Predictor(folder / "run").predict(with_bits(2, trained / 2)).image.pixels.empty());
  }
}

TEST_CASE_FIXTURE(Segmenter, "the ignored class is never predicted") {
  output_of("tarn train segment.toml --set loss.ignore_index=0 --set optimizer.lr=0 --out scribbles");
  const Predictor predictor(folder / "scribbles");
  Image ramp = Image::blank({1, 16, 16}, 1);
  for (int64_t at = 0; at < 256; ++at) ramp.set(at, static_cast<float>(at));
  CHECK(std::ranges::min(predictor.predict(ramp).image.pixels) > 0);
}

TEST_CASE_FIXTURE(Workspace, "a restored image keeps its input's depth, its counts and its transparency") {
  Image counts = shades_of(blob_mask({1, 12, 12}, 0), PixelType::Bits16);
  for (int64_t at = 0; at < counts.pixel_count(); ++at) counts.set(at, counts.at(at) / 16);
  write_below(folder / "clean/a.png", counts);
  folder.write("copy.toml", R"(
task = "restore"
data = { path = "clean", noise = 5, white = 4095 }
model = { input = [1, 8, 8], layers = [{ type = "prelu" }] })");
  output_of("tarn train copy.toml --out run");
  CHECK(Predictor(folder / "run").predict(counts).image.pixels == counts.pixels);
  Image logo = Image::blank({1, 8, 8}, 2);
  for (int64_t at = 0; at < 128; ++at) logo.set(at, static_cast<float>(at));
  write_image(folder / "logo.png", logo);
  output_of("tarn predict run logo.png --out found");
  const Image found = read_image(folder / "found/logo.png", 2);
  REQUIRE(found.channels == 2);
  for (int64_t at = 1; at < 128; at += 2) CHECK(found.at(at) == logo.at(at));
}

}  // namespace tarn::test

#endif
