// Data sets of examples whose inputs have any sizes.
#include "data/bad_items.hpp"
#include "data/images/pixels.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

class ExampleSet : public Dataset {
 public:
  ExampleSet(std::vector<LazyExample> entries, const Shape& shape, Sizing sizing)
      : entries_(std::move(entries)), shape_(shape), sizing_(sizing) {
    const Example first = entry(0).get();
    if (const Image* target = target_image(first))
      target_size_ = target->channels * Shape(Warp(entry(0).size, spatial_size(shape), {}).size_in(*target)).elements();
  }

  int64_t size() const override { return std::ssize(entries_); }
  Shape sample_shape() const override { return shape_; }
  int64_t target_size() const override { return target_size_; }
  void read(int64_t index, std::span<float> values) const override { crop(index, *example(index).input(), values); }
  void read_target(int64_t index, std::span<float> target) const override {
    if (target_size_ > 0) crop(index, *target_image(example(index)), target);
  }
  int64_t label(int64_t /*index*/) const override { return 0; }
  std::string place_of(int64_t index) const override { return entry(index).place; }
  Example example(int64_t index) const override { return entry(index).get(); }
  uint64_t identity(int64_t index) const override { return entry(index).identity; }
  std::string group(int64_t index) const override { return entry(index).group; }
  /// As many as it takes to hold the input's pixels.
  int64_t crops(int64_t index) const override {
    return ceil_div(Shape(entry(index).size).elements(), shape_.sample().elements());
  }

 private:
  const LazyExample& entry(int64_t index) const {
    if (index < 0 || index >= size()) fail("there is no sample {} among {}", index, size());
    return entries_[to_size(index)];
  }

  /// A letterbox, or a crop at a place that the index fixes, so that all parts of the images count in their statistics.
  void crop(int64_t index, const Image& image, std::span<float> values) const {
    Warp(entry(index).size, shape_, {}, to_size(index), nullptr, border_of(sizing_))
        .move(image, Filter::Nearest, 1 / image.white(), values);
  }

  std::vector<LazyExample> entries_;
  Shape shape_;
  Sizing sizing_;
  int64_t target_size_ = 0;
};

}  // namespace

std::shared_ptr<Dataset> as_dataset(std::vector<LazyExample> examples, const Shape& shape, Sizing sizing) {
  return std::make_shared<ExampleSet>(std::move(examples), shape, sizing);
}

int64_t scale_of(const Image& input, const Image& target, int axes) {
  const int64_t scale = std::max<int64_t>(target.width / input.width, 1);
  SpatialSize enlarged = input.size();
  for (int64_t& side : std::span(enlarged).last(to_size(axes))) side *= scale;
  if (target.size() == enlarged) return scale;
  fail("the target is {}, but its input is {}, of which it must be a whole multiple. Crop one to fit the other",
       size_text(target.size()), size_text(input.size()));
}

std::shared_ptr<Dataset> make_dataset(std::vector<Example> examples, const Shape& shape, Sizing sizing) {
  if (shape.rank() < 2 || shape.rank() > 4 || shape.elements() == 0)
    fail("a crop has channels and 1 to 3 axes, got {}", shape.str());
  const auto form_of = [&](const Example& example) {
    const auto& input = example.get<Image>("input");
    const Image* target = target_image(example);
    check_image(input);
    if (input.channels != shape[0]) fail("it has {} channels, and the crop {}", input.channels, shape[0]);
    if (target == nullptr) return std::pair<int64_t, int64_t>();
    check_image(*target);
    return std::pair(target->channels, scale_of(input, *target, shape.rank() - 1));
  };
  std::vector<LazyExample> entries;
  for (Example& example : examples) {
    const std::string place = fmt::format("example {}", entries.size());
    with_place(place, [&] {
      if (form_of(example) != form_of(examples[0]))
        fail("its target has other channels or another scale than the first");
      if (sizing == Sizing::Letterbox) example = letterboxed(std::move(example), shape, Filter::Bilinear);
    });
    entries.push_back(
        {example.input()->size(), place, [example] { return example; }, kind_of<Image>().hash(example["input"], 0)});
  }
  return as_dataset(std::move(entries), shape, sizing);
}

}  // namespace tarn
