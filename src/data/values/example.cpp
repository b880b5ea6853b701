// What holds for values of every kind.
#include <algorithm>

#include "data/images/pixels.hpp"
#include "data/values/kind.hpp"
#include "formats/content_hash.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

const ValueKind& AnyValue::kind() const {
  if (kind_ == nullptr) fail("has no target");
  return *kind_;
}

void AnyValue::expect(const ValueKind& wanted) const {
  if (&kind() != &wanted) fail("expected {}, got {}", wanted.traits.noun, kind_->traits.noun);
}

AnyValue& Example::set(const std::string& name, AnyValue value) {
  const auto known = std::ranges::find(values, name, &decltype(values)::value_type::first);
  return (known != values.end() ? *known : values.emplace_back(name, AnyValue())).second = std::move(value);
}

const AnyValue& Example::operator[](const std::string& name) const {
  static const AnyValue none;
  const auto known = std::ranges::find(values, name, &decltype(values)::value_type::first);
  return known != values.end() ? known->second : none;
}

const AnyValue& Example::at(const std::string& name) const {
  if (!(*this)[name]) fail("the example has no \"{}\"", name);
  return (*this)[name];
}

Example Dataset::example(int64_t index) const {
  if (target_size() == 0) return {{{"target", label(index)}}};
  Array numbers({target_size()}, DType::Float32);
  read_target(index, numbers.values<float>());
  return {{{"target", std::move(numbers)}}};
}

std::string Classes::name(int64_t label) const {
  return label >= 0 && label < std::ssize(names) ? names[to_size(label)] : std::to_string(label);
}

std::string Classes::scored(int64_t label, double score) const {
  return name(label) + (are_probabilities ? fmt::format(" {:.1f}%", 100 * score) : fmt::format(" {:.4g}", score));
}

Array ValueKind::numbers(const AnyValue& /*value*/) const {
  fail("has {} as its target, which needs a task that takes such", traits.noun);
}

uint64_t ValueKind::hash(const AnyValue& value, uint64_t seed) const {
  if (const Image* own = image(value)) return content_hash(std::as_bytes(std::span(own->pixels)), seed);
  const Array all = numbers(value);
  return content_hash(all.bytes(), seed);
}

void for_each_target(const Example& example, const std::function<void(const std::string&, const AnyValue&)>& visit) {
  for (const auto& [name, value] : example.values) {
    if (name != "input") visit(name, value);
  }
}

AnyValue first_target(const Example& example) {
  const auto first = std::ranges::find_if(example.values, [](const auto& entry) { return entry.first != "input"; });
  return first != example.values.end() ? first->second : AnyValue();
}

const Image* target_image(const Example& example) {
  const AnyValue first = first_target(example);
  return first ? first.kind().image(first) : nullptr;
}

ClassCounts classes_in(const Example& example, int64_t classes) {
  ClassCounts counts;
  for (const auto& [name, value] : example.values) value.kind().count_classes(value, classes, counts);
  return counts;
}

Example warped_targets(const Example& example, const Warp& warp) {
  Example moved;
  for_each_target(example, [&](const std::string& name, const AnyValue& value) {
    moved.set(name, value.kind().warped(value, warp));
  });
  return moved;
}

Image warped_labels(const Image& whole, const Warp& warp) {
  Image part = Image::blank(warp.size_in(whole), whole.channels, whole.type);
  std::vector<float> crop(to_size(part.pixel_count() * part.channels));
  warp.move(whole, Filter::Nearest, 1, crop);
  with_numbers(part, [&]<class T>(std::span<T> labels) {
    std::ranges::transform(crop, labels.begin(), [](float label) { return static_cast<T>(label); });
  });
  return part;
}

Example letterboxed(Example example, const Shape& frame, Filter filter) {
  const SpatialSize from = example.get<Image>("input").size();
  if (frame.rank() != 3) fail("the task needs model.input to be [channels, height, width], but it is {}", frame.str());
  if (from[0] > 1) fail("it has {} pages, but the task needs one picture", from[0]);
  const auto ratio = [&](int axis) {
    return static_cast<double>(frame[axis]) / static_cast<double>(from[to_size(axis)]);
  };
  const auto scaled = [scale = std::min(ratio(1), ratio(2))](int64_t side) {
    return std::max<int64_t>(std::llround(static_cast<double>(side) * scale), 1);
  };
  for (auto& [name, value] : example.values)
    value = value.kind().resized(value, from, {1, scaled(from[1]), scaled(from[2])}, filter);
  return example;
}

Example with_noise(Example example, uint64_t key) {
  if (example.noise == 0) return example;
  const auto& clean = example.get<Image>("input");
  std::vector<float> values = sample_of(clean);
  add_gaussian_noise(values, std::exchange(example.noise, 0), key);
  example.set("input", image_of(values, clean.channels, clean.size()));
  return example;
}

Image image_for_output(const Array& numbers, const Shape& output) {
  const int64_t count = numbers.shape().elements();
  const int64_t pixels = output.sample().elements();
  if (count % pixels != 0)
    fail("has {} targets, but the model's output {} needs some for each of its {} pixels", count, output.str(), pixels);
  return image_of(numbers.to_vector(), count / pixels, spatial_size(output));
}

}  // namespace tarn
