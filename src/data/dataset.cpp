#include <algorithm>
#include <cmath>

#include "tarn/data.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

class ArrayDataset : public Dataset {
 public:
  ArrayDataset(Array samples, std::vector<int64_t> labels, std::string label_source)
      : samples_(std::move(samples)), labels_(std::move(labels)), label_source_(std::move(label_source)) {}

  int64_t size() const override { return samples_.shape().batch(); }
  Shape sample_shape() const override { return samples_.shape().sample(); }
  int64_t label(int64_t index) const override { return labels_.at(to_size(index)); }
  std::string place_of(int64_t index) const override { return fmt::format("{}: sample {}", label_source_, index); }

  void read(int64_t index, std::span<float> values) const override {
    if (index < 0 || index >= size() || std::ssize(values) * size() != samples_.shape().elements()) {
      fail("cannot read {} values as sample {} of {}", values.size(), index, samples_.shape().str());
    }
    const size_t first = to_size(index) * values.size();
    if (samples_.dtype() == DType::UInt8) {
      std::ranges::transform(samples_.values<uint8_t>().subspan(first, values.size()), values.begin(),
                             [](uint8_t value) { return static_cast<float>(value) * (1.0F / 255); });
    } else {
      std::ranges::copy(samples_.values<float>().subspan(first, values.size()), values.begin());
    }
  }

 private:
  Array samples_;
  std::vector<int64_t> labels_;
  std::string label_source_;
};

}  // namespace

std::shared_ptr<Dataset> make_dataset(Array samples, const Array& labels, std::string label_source) {
  const Shape shape = samples.shape();
  if (shape.rank() < 2 || shape.elements() == 0) fail("{}: there are no samples in {}", label_source, shape.str());
  if (labels.shape() != Shape{shape.batch()} || is_floating(labels.dtype())) {
    fail("{}: expected {} whole numbers, one per sample, got {} {}", label_source, shape.batch(),
         name_of(labels.dtype()), labels.shape().str());
  }
  if (samples.dtype() != DType::UInt8 && samples.dtype() != DType::Float32) samples = samples.as(DType::Float32);
  return std::make_shared<ArrayDataset>(std::move(samples), labels.to_vector<int64_t>(), std::move(label_source));
}

Normalization measure_normalization(const Dataset& dataset) {
  const Shape shape = dataset.sample_shape().batched(1);
  const size_t cells = to_size(shape.cells());
  std::vector<float> values(to_size(shape.elements()));
  // Sums are taken around the first sample's values, so that a large mean does not swamp the variance.
  dataset.read(0, values);
  const std::vector<float> origin = values;
  std::vector<double> sums(to_size(shape.channels()));
  std::vector<double> squares(sums.size());
  for (int64_t index = 0; index < dataset.size(); ++index) {
    dataset.read(index, values);
    for (size_t channel = 0; channel < sums.size(); ++channel) {
      double sum = 0;
      double square = 0;
      for (const double value : std::span(values).subspan(channel * cells, cells)) {
        const double offset = value - origin[channel * cells];
        sum += offset;
        square += offset * offset;
      }
      if (!std::isfinite(sum)) fail("sample {} holds NaN or infinity", index);
      sums[channel] += sum;
      squares[channel] += square;
    }
  }
  Normalization result{{}, {}};
  const auto count = static_cast<double>(dataset.size() * shape.cells());
  for (size_t channel = 0; channel < sums.size(); ++channel) {
    const double shift = sums[channel] / count;
    const double variance = squares[channel] / count - shift * shift;
    result.mean.push_back(origin[channel * cells] + shift);
    result.std.push_back(variance > 0 ? std::sqrt(variance) : 1);
  }
  return result;
}

}  // namespace tarn
