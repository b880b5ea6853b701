#include <algorithm>

#include "config/text.hpp"
#include "support/shapes.hpp"
#include "train/batcher.hpp"

namespace tarn::test {
namespace {

const std::vector<std::pair<std::string, Augmentation>> kMoves{{"crop", {}},
                                                               {"flip", {.flip = true}},
                                                               {"shift", {.shift = 6}},
                                                               {"flip_vertical", {.flip_vertical = true}},
                                                               {"quarter_turns", {.quarter_turns = true}},
                                                               {"rotate", {.rotate = 90}},
                                                               {"scale", {.scale = {0.5, 2}}},
                                                               {"elastic", {.elastic = 3}},
                                                               {"resized_crop", {.resized_crop = {0.1, 0.3}}}};
const std::vector<std::pair<std::string, Augmentation>> kTones{{"brightness", {.brightness = 0.2}},
                                                               {"contrast", {.contrast = 0.3}},
                                                               {"color", {.color = 0.3}},
                                                               {"noise", {.noise = 0.1}}};

/// A batch of the first sample, for a model that enlarges by `scale`.
NamedArrays drawn(const Data& data, const Augmentation& augmentation, uint64_t key, int64_t scale = 1) {
  const Shape crop = data.train->sample_shape();
  Network net;
  net.add<Conv>({.out_channels = data.task == "restore" ? crop[0] : 5, .kernel_size = 1});
  data.task == "classify" ? void(net.add<Flatten>())
                          : void(net.add<Upsample>({.scale_factor = static_cast<double>(scale)}));
  net.build(crop.batched(1), reference());
  const Job job(net, find_task(data.task).loss, data, *data.train);
  NamedArrays batch;
  Batcher(job, *data.train, augmentation).gather(std::array{0}, key, batch);
  return batch;
}

Data pair_data(const std::string& task, const Image& input, const Image& target, const Shape& crop) {
  return {.train = make_dataset({pair_of(input, target)}, crop), .task = task};
}

/// Each pixel holds its own x and y, in hundredths of the whole.
Image coordinates(int64_t side) {
  Image image = Image::blank({1, side, side}, 2, PixelType::Float);
  for (int64_t at = 0; at < 2 * image.pixel_count(); ++at) {
    const int64_t position = at % 2 == 0 ? at / 2 % side : at / 2 / side;
    image.set(at, 100 * (static_cast<float>(position) + 0.5F) / static_cast<float>(side));
  }
  return image;
}

}  // namespace

TEST_CASE("every move keeps a mask on its input, and never blends its classes") {
  for (const Shape& crop : {Shape{3, 12, 16}, Shape{3, 4, 12, 16}}) {
    const Image mask = blob_mask({crop.rank() == 4 ? 7 : 1, 20, 23}, 1);
    Image one_hot = Image::blank(mask.size(), 3);
    for (int64_t pixel = 0; pixel < mask.pixel_count(); ++pixel)
      one_hot.set(3 * pixel + std::lround(mask.at(pixel)), 255);
    const Data data = pair_data("segment", one_hot, mask, crop);
    for (const auto& move : kMoves) {
      CAPTURE(move.first);
      bool changes = false;
      float least = 1;
      double mean = 0;
      for (uint64_t key = 0; key < 8; ++key) {
        const NamedArrays batch = drawn(data, move.second, key);
        const auto labels = batch.at("target").values<int32_t>();
        for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
          const float own =
              batch.at("input").values<float>()[static_cast<size_t>(labels[pixel]) * labels.size() + pixel];
          least = std::min(least, own);
          mean += own / static_cast<double>(8 * labels.size());
        }
        changes |= batch != drawn(data, {}, move.first == "crop" ? key + 1 : key);
      }
      CHECK(changes);
      // Of four pixels that are blended, the nearest gives at least a quarter.
      const bool blends = is_one_of(move.first, {"rotate", "scale", "elastic", "resized_crop"});
      CHECK(least >= (blends ? 0.249F : 1));
      CHECK(mean > 0.85);
    }
  }
}

TEST_CASE("every move keeps a target of twice the size on its input") {
  const Data data = pair_data("restore", coordinates(100), coordinates(200), {2, 8, 8});
  for (const auto& move : kMoves) {
    CAPTURE(move.first);
    for (uint64_t key = 0; key < 8; ++key) {
      const NamedArrays batch = drawn(data, move.second, key, 2);
      const Tensor target(reference(), batch.at("target"));
      const auto halved = ops::avg_pool(target, pooling_window({.kernel_size = 2}, target.shape())).to_vector();
      const auto input = batch.at("input").values<float>();
      float worst = 0;
      for (size_t at = 0; at < input.size(); ++at) {
        // The mirror bends the ramp at the border.
        if (input[at] > 2 && input[at] < 98) worst = std::max(worst, std::abs(halved[at] - input[at]));
      }
      CHECK(worst < (move.first == "elastic" ? 0.02 : 1e-3));
    }
  }
}

TEST_CASE("every move keeps a box around its object") {
  const Box box{26, 20, 42, 44};
  const auto image = std::make_shared<Image>(picture_of({&box, 1}, {1, 64, 64}));
  const Data data{.train = make_dataset({pair_of(*image, Boxes{box})}, {1, 64, 64}, Sizing::Letterbox),
                  .task = "detect"};
  for (const auto& move : kMoves) {
    CAPTURE(move.first);
    for (uint64_t key = 0; key < 8; ++key) {
      const NamedArrays batch = drawn(data, move.second, key);
      Box bright{64, 64, 0, 0};
      for (size_t at = 0; const float value : batch.at("input").values<float>()) {
        const auto x = static_cast<double>(at % 64);
        const double y = std::floor(static_cast<double>(at++) / 64);
        if (value < 0.5) continue;
        bright = {std::min(bright.left, x), std::min(bright.top, y), std::max(bright.right, x + 1),
                  std::max(bright.bottom, y + 1)};
      }
      const auto maps = batch.at("target").values<float>();
      const size_t plane = maps.size() / 5;
      const auto peak = static_cast<size_t>(std::ranges::max_element(maps.first(plane)) - maps.begin());
      if (maps[peak] == 0 && move.first == "resized_crop") continue;  // too little of it is left
      CHECK(static_cast<double>(peak % 64) + 0.5 + maps[plane + peak] ==
            doctest::Approx((bright.left + bright.right) / 2).epsilon(0.03));
      CHECK(std::floor(static_cast<double>(peak) / 64) + 0.5 + maps[2 * plane + peak] ==
            doctest::Approx((bright.top + bright.bottom) / 2).epsilon(0.03));
      CHECK(std::abs(maps[3 * plane + peak] - (bright.right - bright.left)) < 2);
      CHECK(std::abs(maps[4 * plane + peak] - (bright.bottom - bright.top)) < 2);
    }
  }
}

TEST_CASE("changes of tone leave a mask alone, and but for noise reach a clean image too") {
  const Image mask = blob_mask({1, 12, 12}, 2);
  Image color = Image::blank(mask.size(), 3);
  for (int64_t at = 0; at < 3 * color.pixel_count(); ++at) color.set(at, static_cast<float>(at * 7 % 256));
  const Data masks = pair_data("segment", color, mask, {3, 8, 8});
  const Data images = pair_data("restore", color, color, {3, 8, 8});
  for (const auto& tone : kTones) {
    CAPTURE(tone.first);
    CHECK(drawn(masks, tone.second, 1).at("input") != drawn(masks, {}, 1).at("input"));
    CHECK(drawn(masks, tone.second, 1).at("target") == drawn(masks, {}, 1).at("target"));
    const NamedArrays batch = drawn(images, tone.second, 1);
    CHECK(batch.at("target").to_vector() ==
          (tone.first == "noise" ? drawn(images, {}, 1) : batch).at("input").to_vector());
  }
}

TEST_CASE("probability spares some samples the resampling, and others the noise") {
  const Data data = pair_data("restore", coordinates(8), coordinates(8), {2, 8, 8});
  const NamedArrays plain = drawn(data, {}, 0);
  std::array<int, 2> spared{};
  for (uint64_t key = 0; key < 200; ++key) {
    const Augmentation some{.rotate = 30, .scale = {1.1, 2}, .elastic = 1, .noise = 1, .probability = 0.7};
    const NamedArrays batch = drawn(data, some, key);
    spared[0] += batch.at("target") == plain.at("target") ? 1 : 0;
    spared[1] += batch == plain ? 1 : 0;
  }
  CHECK(std::abs(spared[0] - 60) < 20);
  CHECK(std::abs(spared[1] - 18) < 12);
}

TEST_CASE("classification gains the same changes") {
  const Data data{.train = make_dataset(random_array({1, 3, 6, 6}), Array({1}, DType::Int64)), .task = "classify"};
  for (const auto& group : {kMoves, kTones}) {
    for (const auto& change : group) {
      bool differs = false;
      for (uint64_t key = 0; key < 8; ++key) differs |= drawn(data, change.second, key) != drawn(data, {}, key);
      CHECK_MESSAGE(differs == (change.first != "crop"), change.first);
    }
  }
}

TEST_CASE("synthetic noise has its deviation, and is fresh each time") {
  const auto grey = std::make_shared<Image>(Image::blank({1, 100, 100}, 1));
  const Data data{.train = make_dataset({pair_of(*grey, *grey, 0.1)}, {1, 100, 100}), .task = "restore"};
  const Tensor noise(reference(), drawn(data, {}, 0).at("input"));
  CHECK(std::abs(ops::mean(noise).item()) < 0.003);
  CHECK(std::abs(std::sqrt(ops::mean(noise * noise).item()) - 0.1) < 0.002);
  CHECK(noise.read() != drawn(data, {}, 1).at("input"));
}

TEST_CASE("a move is refused where it would leave the target behind") {
  Network net(
      config_of("model = {input = [1, 4, 4], layers = [{type = 'conv', out_channels = 1, kernel_size = 1}, {type = "
                "'flatten'}]}"));
  const Data data{make_dataset(random_array({2, 1, 4, 4}), random_array({2, 16}))};
  CHECK_FAILS("move the input but not the target",
              Trainer(net, device(), Sgd{}, Mse{}).fit(data, {.augment = {.flip = true}, .verbose = false}));
}

}  // namespace tarn::test
