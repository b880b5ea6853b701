// Which samples are held out.

#include <set>

#include "data/files.hpp"
#include "data/images/pixels.hpp"
#include "data/splits/held_out.hpp"
#include "support/blobs.hpp"

namespace tarn::test {
namespace {

/// A smooth picture of 32x32 for each seed, in two classes by turns.
Floats scene_values(uint64_t seed) {
  Floats values(1024);
  write_sample(resize(image_of(random_array({36}, seed).to_vector(), 1, {1, 6, 6}), 32, 32), values);
  return values;
}

std::shared_ptr<Dataset> scene_set(const std::vector<Floats>& scenes, int64_t copies = 1) {
  Floats all;
  Labels labels;
  for (const Floats& scene : scenes) {
    all.insert(all.end(), scene.begin(), scene.end());
    labels.push_back(std::ssize(labels) / copies % 2);
  }
  return make_dataset(Array({std::ssize(labels), 1, 32, 32}, all), Array({std::ssize(labels)}, labels));
}

std::set<uint64_t> known_as(const Dataset& dataset) {
  const Identities identities = identities_of(dataset);
  return {identities.begin(), identities.end()};
}

}  // namespace

TEST_CASE("noisy, brighter and mirrored copies are one group, and other pictures are not") {
  std::vector<Floats> scenes;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Floats original = scenes.emplace_back(scene_values(seed));
    Floats noisy = random_array({1024}, 100 + seed).to_vector();
    for (size_t at = 0; at < noisy.size(); ++at) noisy[at] = 0.03F * noisy[at] + 0.8F * original[at] + 0.2F;
    scenes.push_back(noisy);
    scenes.emplace_back(original.rbegin(), original.rend());
  }
  const auto all = scene_set(scenes, 3);
  const std::vector<int32_t> firsts = group_copies(*all, identities_of(*all));
  for (size_t sample = 0; sample < firsts.size(); ++sample) CHECK(firsts[sample] == sample / 3 * 3);
  const SplitData split = split_dataset(all, {.validation = 0.25});
  CHECK(split.copies == 80);
  CHECK(split.held_out->size() == 30);
}

TEST_CASE("a background that all samples share makes no copies of them") {
  std::vector<Floats> scenes;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    Floats& scene = scenes.emplace_back(scene_values(0));
    std::ranges::transform(scene, scene_values(seed), scene.begin(), [](float a, float b) { return a + b / 20; });
  }
  CHECK(split_dataset(scene_set(scenes), {}).copies == 0);
}

TEST_CASE("as samples come and go, none that was trained on is ever held out") {
  std::mt19937 random(3);
  std::vector<Floats> scenes;
  Identities trained;
  for (uint64_t next = 0; next < 150;) {
    for (const uint64_t end = next + 30; next < end; ++next) scenes.push_back(scene_values(next));
    std::ranges::shuffle(scenes, random);
    scenes.resize(scenes.size() - 3);
    const SplitData split =
        split_dataset(scene_set(scenes), {.validation = 0.2, .trained_on = identities_text(trained)});
    CHECK(std::abs(5 * split.held_out->size() - std::ssize(scenes)) <= 5);
    for (const uint64_t held : known_as(*split.held_out)) CHECK(std::ranges::count(trained, held) == 0);
    std::ranges::copy(known_as(*split.train), std::back_inserter(trained));
    const auto untrained = untrained_samples(scene_set(scenes), {.trained_on = identities_text(trained)});
    CHECK(known_as(*untrained) == known_as(*split.held_out));
  }
  CHECK_FAILS("hexadecimal", parse_identities("12345"));
}

TEST_CASE("equal rows of a few whole numbers are no copies") {
  Floats rows;
  Labels labels;
  for (int row = 0; row < 80; ++row) {
    rows.insert(rows.end(), {static_cast<float>(row % 2), static_cast<float>(row / 2 % 2)});
    labels.push_back((row ^ row / 2) % 2);
  }
  const SplitData split = split_dataset(make_dataset(Array({80, 2}, rows), Array({80}, labels)), {});
  CHECK(split.held_out->size() == 8);
}

TEST_CASE("the only sample with a class stays in training, be that in its boxes, its mask or its tags") {
  for (int64_t only = 0; only < 4; ++only) {
    std::vector<Example> boxed;
    std::vector<Example> masked;
    Floats tags;
    std::vector<Floats> scenes;
    for (int64_t index = 0; index < 4; ++index) {
      const auto input = std::make_shared<Image>(
          image_of(scenes.emplace_back(scene_values(static_cast<uint64_t>(index))), 1, {1, 32, 32}));
      const auto mask = std::make_shared<Image>(Image::blank({1, 32, 32}, 1));
      mask->set(5, index == only ? 1 : 0);
      boxed.push_back(pair_of(*input, Boxes{{1, 1, 9, 9, index == only ? 1 : 0}}));
      masked.push_back(pair_of(*input, Mask{*mask}));
      tags.insert(tags.end(), {1, index == only ? 1.0F : 0.0F});
    }
    const auto tagged = make_dataset(Array({4, 1, 32, 32}, values_of(*scene_set(scenes))), Array({4, 2}, tags));
    for (const auto& all : {make_dataset(boxed, {1, 32, 32}), make_dataset(masked, {1, 32, 32}), tagged}) {
      const SplitData split = split_dataset(all, {.validation = 0.5, .classes = 2});
      CHECK(split.held_out->size() == 2);
      CHECK(known_as(*split.train).contains(identities_of(*all)[static_cast<size_t>(only)]));
    }
  }
}

}  // namespace tarn::test
