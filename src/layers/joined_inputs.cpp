#include "layers/built_in.hpp"

#include <algorithm>

#include "graph/shape_rules.hpp"

namespace tarn {

Shape joined_sample(const Shapes& samples) {
  const Shape& first = samples.front();
  if (samples.size() == 1) return first;
  int64_t channels = 0;
  int64_t values = 0;
  for (const Shape& sample : samples) {
    channels += sample.batch();
    values += sample.elements();
  }
  const auto has_same_size = [&](const Shape& each) { return each.rank() > 1 && each.sample() == first.sample(); };
  return std::ranges::all_of(samples, has_same_size) ? first.with(0, channels) : Shape{values};
}

Tensors split_inputs(const Tensors& inputs, const Shapes& samples) {
  if (inputs.size() != 1 || samples.size() < 2) return inputs;
  const Tensor& joined = inputs.front();
  const Shape& shape = joined.shape();
  const Shape expected = joined_sample(samples);
  if (shape.rank() != expected.rank() + 1 || shape.channels() != expected[0]) {
    fail("takes {} inputs, or all of them in samples of {}; got one of {}", samples.size(), expected.str(),
         shape.str());
  }
  Tensors parts;
  for (int64_t first = 0; const Shape& sample : samples) {
    const Tensor part = ops::slice_channels(joined, first, shape.rank() == 2 ? sample.elements() : sample[0]);
    parts.push_back(shape.rank() == 2 ? ops::reshape(part, sample.batched(shape.batch())) : part);
    first += part.shape().channels();
  }
  return parts;
}

}  // namespace tarn
