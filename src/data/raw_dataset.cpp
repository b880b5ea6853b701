#include "data/raw_dataset.hpp"

#include <algorithm>
#include <map>

#include "data/bad_items.hpp"
#include "tensor/elements.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

class ArrayDataset : public Dataset {
 public:
  ArrayDataset(RawDataset raw, std::vector<int64_t> classes) : raw_(std::move(raw)), classes_(std::move(classes)) {}

  int64_t size() const override { return raw_.samples.rows(); }
  Shape sample_shape() const override { return raw_.samples.row_shape(); }
  std::string place_of(int64_t index) const override { return raw_.place_of(index); }
  std::string group(int64_t index) const override { return raw_.groups.empty() ? "" : raw_.groups[to_size(index)]; }
  bool is_fixed() const override { return true; }
  uint64_t identity(int64_t index) const override { return raw_.identity_of ? raw_.identity_of(index) : 0; }
  int64_t target_size() const override { return raw_.regression ? raw_.labels.row_shape().elements() : 0; }
  Example example(int64_t index) const override {
    const Shape& shape = raw_.labels.row_shape();
    if (!raw_.regression || shape.rank() < 2) return Dataset::example(index);
    Array numbers(shape, DType::Float32);
    read_target(index, numbers.values<float>());
    return {{{"target", std::move(numbers)}}};
  }

  void read(int64_t index, std::span<float> values) const override { raw_.samples.read(index, values, raw_.scale); }
  void read_target(int64_t index, std::span<float> values) const override {
    raw_.labels.read(index, values, raw_.target_scale);
  }

  int64_t label(int64_t index) const override {
    if (raw_.regression) return 0;
    const auto label = round_to<int64_t>(raw_.labels.first_of(index));
    if (classes_.empty()) return label;
    if (label < 0 || label >= std::ssize(classes_)) fail("{}: its label is damaged in the cache", place_of(index));
    return classes_[to_size(label)];
  }

 private:
  RawDataset raw_;
  std::vector<int64_t> classes_;
};

/// Samples with any number of targets, each under its name.
class NamedDataset : public Dataset {
 public:
  explicit NamedDataset(NamedArrays arrays) {
    auto input = arrays.extract("input");
    if (!input) fail("a data set needs an array named \"input\"");
    const Array no_labels({input.mapped().shape().batch()}, DType::Int32);
    samples_ = make_dataset(std::move(input.mapped()), no_labels, "input");
    for (const auto& [name, array] : arrays) {
      if (array.shape().rank() == 0 || array.shape().batch() != samples_->size() || array.shape().elements() == 0)
        fail("{}: expected a row for each of the {} samples, got {}", name, samples_->size(), array.shape().str());
      if (!is_floating(array.dtype()) && array.as(DType::Int32).as(array.dtype()) != array)
        fail("{}: whole numbers must be below 2^31", name);
      target_size_ += array.shape().sample().elements();
    }
    targets_ = std::move(arrays);
  }

  int64_t size() const override { return samples_->size(); }
  Shape sample_shape() const override { return samples_->sample_shape(); }
  void read(int64_t index, std::span<float> values) const override { samples_->read(index, values); }
  int64_t label(int64_t /*index*/) const override { return 0; }
  int64_t target_size() const override { return target_size_; }

  Example example(int64_t index) const override {
    Example example;
    for (const auto& [name, array] : targets_) example.set(name, array.row(index));
    return example;
  }

  void read_target(int64_t index, std::span<float> target) const override {
    for (auto next = target.begin(); const auto& [name, array] : targets_)
      next = std::ranges::copy(array.row(index).to_vector(), next).out;
  }

 private:
  std::shared_ptr<Dataset> samples_;
  NamedArrays targets_;
  int64_t target_size_ = 0;
};

}  // namespace

std::shared_ptr<Dataset> as_dataset(RawDataset raw, std::vector<int64_t> classes) {
  return std::make_shared<ArrayDataset>(std::move(raw), std::move(classes));
}

void name_labels(RawDataset& raw, const std::function<std::string(int64_t)>& name_of_row) {
  std::map<std::string, int32_t> known;
  std::vector<int32_t> positions;
  for (int64_t row = 0; row < raw.labels.rows(); ++row) {
    const auto [entry, is_new] = known.try_emplace(name_of_row(row), static_cast<int32_t>(known.size()));
    if (is_new) raw.label_names.push_back(entry->first);
    positions.push_back(entry->second);
  }
  raw.labels = ArrayView(Array({std::ssize(positions)}, positions));
}

std::vector<int64_t> count_labels(const RawDataset& raw) {
  std::vector<int64_t> counts(raw.label_names.size());
  for (int64_t row = 0; row < raw.labels.rows(); ++row) {
    const double label = raw.labels.first_of(row);
    if (label >= 0 && label < static_cast<double>(counts.size())) ++counts[static_cast<size_t>(label)];
  }
  return counts;
}

RawDataset pair_arrays(ArrayView samples, ArrayView labels, bool regression, std::string source) {
  if (samples.row_shape().rank() < 1 || samples.rows() == 0 || samples.row_shape().elements() == 0) {
    fail("{}: there are no samples in {}", source, samples.str());
  }
  const int64_t width = labels.row_shape().elements();
  if (labels.rows() != samples.rows() || width == 0 || (!regression && width != 1)) {
    fail("{}: expected {} {}, one per sample, got {}", source, samples.rows(),
         regression ? "rows of targets" : "whole numbers", labels.str());
  }
  const float scale = samples.type() == kByteType ? kPixelScale : 1;
  auto place_of = [source = std::move(source)](int64_t index) { return fmt::format("{}: sample {}", source, index); };
  return {.samples = std::move(samples),
          .scale = scale,
          .labels = std::move(labels),
          .regression = regression,
          .place_of = std::move(place_of)};
}

void shape_samples(RawDataset& raw, const Preprocessing& options, const std::string& source,
                   std::vector<std::string>& notes) {
  // Fewer whole numbers than an 8x8 image has are more likely separate measurements.
  constexpr int64_t kFewestPixels = 64;
  const bool pixels = options.pixels.value_or(raw.samples.type() == kByteType);
  raw.scale = pixels ? kPixelScale : 1;
  raw.source_without_unit = source;
  with_place(source, [&] {
    const Shape wanted(options.shape);
    if (!options.channels_last && raw.samples.fits_channels_last(wanted)) {
      notes.push_back(source + (raw.samples.fits_channels_first(wanted)
                                    ? ": the channels are taken to come first, unless data.channels_last = true"
                                    : ": by its shape, the channels come last"));
    }
    if (!options.shape.empty()) raw.samples = raw.samples.as_samples(wanted, options.channels_last == true);
  });
  // Flat pixels are one channel, so that they share a mean and a deviation.
  const Shape& shape = raw.samples.row_shape();
  if ((shape.rank() == 2 && options.shape.empty()) || (shape.rank() == 1 && pixels && shape[0] >= kFewestPixels)) {
    raw.samples = raw.samples.with_one_channel();
  }
}

std::shared_ptr<Dataset> make_dataset(Array samples, const Array& labels, std::string label_source) {
  if (samples.shape().rank() == 0 || labels.shape().rank() == 0) fail("{}: there are no samples in []", label_source);
  return as_dataset(pair_arrays(ArrayView(std::move(samples)), ArrayView(labels), is_floating(labels.dtype()),
                                std::move(label_source)));
}

std::shared_ptr<Dataset> make_dataset(const BorrowedArray& samples, const BorrowedArray& labels, bool regression,
                                      std::string label_source) {
  RawDataset raw = pair_arrays(ArrayView(samples), ArrayView(labels), regression, std::move(label_source));
  raw.scale = samples.scale;
  raw.target_scale = labels.scale;
  return as_dataset(std::move(raw));
}

std::shared_ptr<Dataset> make_dataset(NamedArrays arrays) { return std::make_shared<NamedDataset>(std::move(arrays)); }

}  // namespace tarn
