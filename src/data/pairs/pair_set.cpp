#include "data/pairs/pair_set.hpp"

#include "data/images/pixels.hpp"
#include "data/noise.hpp"
#include "tarn/augmentation.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

Sides enlarged(Sides sides, int axes, int64_t scale) {
  for (int64_t& side : std::span(sides).last(to_size(axes))) side *= scale;
  return sides;
}

}  // namespace

PairSet::PairSet(std::vector<Entry> entries, const Shape& crop) : entries_(std::move(entries)), crop_(crop) {
  const ImagePair first = entry(0).get();
  const int axes = crop.rank() - 1;
  target_ = shape_like(crop, first.target->channels, enlarged(sides_of(crop), axes, scale_of(first, axes)));
}

const PairSet::Entry& PairSet::entry(int64_t index) const {
  if (index < 0 || index >= size()) fail("there is no sample {} among {}", index, size());
  return entries_[to_size(index)];
}

void PairSet::read_crop(int64_t index, const Image& image, const Shape& shape, std::span<float> values) const {
  Distortion(entry(index).sides, crop_, {}, to_size(index))
      .move(image, sides_of(shape), Filter::Nearest, 1 / image.white(), values);
}

void PairSet::read(int64_t index, std::span<float> values) const {
  read_crop(index, *pair(index).input, crop_, values);
}

void PairSet::read_target(int64_t index, std::span<float> target) const {
  read_crop(index, *pair(index).target, target_, target);
}

int64_t PairSet::crops(int64_t index) const {
  return ceil_div(Shape(entry(index).sides).elements(), crop_.sample().elements());
}

int64_t scale_of(const ImagePair& pair, int axes) {
  const int64_t scale = std::max<int64_t>(pair.target->width / pair.input->width, 1);
  if (pair.target->sides() == enlarged(pair.input->sides(), axes, scale)) return scale;
  fail("the target is {}, but its input is {}", size_text(pair.target->sides()), size_text(pair.input->sides()));
}

std::shared_ptr<const Image> noisy_input(const ImagePair& pair, uint64_t key) {
  if (pair.noise == 0) return pair.input;
  const Image& clean = *pair.input;
  std::vector<float> values(to_size(clean.cells() * clean.channels));
  write_sample(clean, values);
  add_gaussian_noise(values, pair.noise, key);
  return std::make_shared<Image>(image_of(values, clean.channels, clean.sides()));
}

std::shared_ptr<Dataset> make_dataset(std::vector<ImagePair> pairs, const Shape& crop) {
  if (crop.rank() < 2 || crop.rank() > 4 || crop.elements() == 0)
    fail("a crop has channels and 1 to 3 axes, got {}", crop.str());
  std::vector<PairSet::Entry> entries;
  for (const ImagePair& pair : pairs) {
    const std::string place = fmt::format("pair {}", entries.size());
    try {
      if (pair.input == nullptr || pair.target == nullptr) fail("it lacks its input or its target");
      check_image(*pair.input);
      check_image(*pair.target);
      if (pair.input->channels != crop[0]) fail("it has {} channels, and the crop {}", pair.input->channels, crop[0]);
      if (pair.target->channels != pairs[0].target->channels ||
          scale_of(pair, crop.rank() - 1) != scale_of(pairs[0], crop.rank() - 1))
        fail("its target has other channels or another scale than the first");
    } catch (const Error& error) {
      fail("{}: {}", place, error.what());
    }
    entries.push_back({pair.input->sides(), place, [pair] { return pair; }});
  }
  return std::make_shared<PairSet>(std::move(entries), crop);
}

}  // namespace tarn
