#pragma once

#include <functional>

#include "tarn/data.hpp"

namespace tarn {

/// Examples with inputs of any sizes, some of which may be read only when asked for.
class ExampleSet : public Dataset {
 public:
  struct Entry {
    SpatialSize size;
    std::string place;
    std::function<Example()> get;
    uint64_t identity;
  };

  ExampleSet(std::vector<Entry> entries, const Shape& shape, Sizing sizing);

  int64_t size() const override { return std::ssize(entries_); }
  Shape sample_shape() const override { return shape_; }
  int64_t target_size() const override { return target_size_; }
  /// A letterbox, or a crop at a place that the index fixes, so that all parts of the images count in their statistics.
  void read(int64_t index, std::span<float> values) const override { read(index, *example(index).input(), values); }
  void read_target(int64_t index, std::span<float> target) const override;
  int64_t label(int64_t /*index*/) const override { return 0; }
  std::string place_of(int64_t index) const override { return entry(index).place; }
  Example example(int64_t index) const override { return entry(index).get(); }
  uint64_t identity(int64_t index) const override { return entry(index).identity; }
  /// As many as have its pixels.
  int64_t crops(int64_t index) const override;

 private:
  const Entry& entry(int64_t index) const;
  void read(int64_t index, const Image& image, std::span<float> values) const;

  std::vector<Entry> entries_;
  Shape shape_;
  Sizing sizing_;
  int64_t target_size_ = 0;
};

/// How many times as wide as its input a target is. Throws unless the height agrees, as must the planes of a volume.
/// `axes` are the model's.
int64_t scale_of(const Image& input, const Image& target, int axes);

}  // namespace tarn
