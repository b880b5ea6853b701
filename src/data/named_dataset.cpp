// Targets with names.

#include <algorithm>
#include <cmath>

#include "tarn/data.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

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
      const bool is_whole = !is_floating(array.dtype());
      const std::span<const float> values = targets_.emplace_back(array.as(DType::Float32)).values<float>();
      if (is_whole && std::ranges::any_of(values, [](float value) { return std::abs(value) >= 0x1p24F; }))
        fail("{}: whole numbers must be below 2^24", name);
      fields_.push_back({name, array.shape().sample(), is_whole ? DType::Int32 : DType::Float32});
      target_size_ += array.shape().sample().elements();
    }
  }

  int64_t size() const override { return samples_->size(); }
  Shape sample_shape() const override { return samples_->sample_shape(); }
  void read(int64_t index, std::span<float> values) const override { samples_->read(index, values); }
  int64_t label(int64_t /*index*/) const override { return 0; }
  int64_t target_size() const override { return target_size_; }
  std::vector<TargetField> target_fields() const override { return fields_; }

  void read_target(int64_t index, std::span<float> target) const override {
    for (auto next = target.begin(); const Array& array : targets_) {
      const int64_t width = array.shape().sample().elements();
      next = std::copy_n(array.values<float>().begin() + index * width, width, next);
    }
  }

 private:
  std::shared_ptr<Dataset> samples_;
  std::vector<Array> targets_;
  std::vector<TargetField> fields_;
  int64_t target_size_ = 0;
};

}  // namespace

std::vector<TargetField> Dataset::target_fields() const {
  return {target_size() == 0 ? TargetField{"target", {}, DType::Int32} : TargetField{"target", {target_size()}}};
}

std::shared_ptr<Dataset> make_dataset(NamedArrays arrays) { return std::make_shared<NamedDataset>(std::move(arrays)); }

}  // namespace tarn
