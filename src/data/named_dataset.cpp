// Targets with names.

#include <algorithm>

#include "tarn/data.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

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

std::shared_ptr<Dataset> make_dataset(NamedArrays arrays) { return std::make_shared<NamedDataset>(std::move(arrays)); }

}  // namespace tarn
