#include "train/batcher.hpp"

#include <cstring>

#include "data/images/pixels.hpp"
#include "graph/random.hpp"
#include "system/stop_points.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

Batcher::Batcher(const Job& job, const Dataset& dataset, const Augmentation& augmentation, const FeatureRoom& room)
    : job_(job),
      dataset_(dataset),
      normalizer_(job.normalization, dataset.sample_shape()),
      on_host_(augmentation),
      on_device_{.cutout = augmentation.cutout, .mixup = augmentation.mixup} {
  job.check(dataset, augmentation);
  if (!job.task->takes_mirror_images()) on_host_.flip = on_host_.flip_vertical = false;
  const Sizing sizing = job.spec.type.sizing;
  if (sizing == Sizing::Crop) {
    first_crops_.push_back(0);
    for (int64_t index = 0; index < dataset.size(); ++index) first_crops_.push_back(size() + dataset.crops(index));
  } else if (sizing == Sizing::Resize) {
    std::swap(on_host_.flip, on_device_.flip);
    std::swap(on_host_.shift, on_device_.shift);
  }
  if (size() > INT32_MAX) fail("the data set has {} samples, past the limit of {}", size(), INT32_MAX);
  const Shape sample = dataset.sample_shape();
  if (on_host_.is_geometric() && (sample.rank() < 2 || sample.rank() > 4))
    fail("[augment]: samples of {} have no pixels to move", sample.str());
  const Warp trial(spatial_size(sample), sample, on_host_, 0);  // refuses what does not suit the axes
  // The first sample shows which arrays the task fills. Without images, it takes little to find a fault in any other.
  const Example first = job.example(dataset, 0);
  const SpatialSize source = first.input() != nullptr ? first.input()->size() : spatial_size(sample);
  const Example crop = warped_targets(first, {source, spatial_size(sample), {}, border_of(sizing)});
  at_sample(dataset, 0, [&] { job.task->encode(crop, {targets_, 0, job.spec.output}); });
  for (int64_t index = 1; index < dataset.size() && sizing == Sizing::Resize; ++index) {
    stop_point();
    encode(index, job.example(dataset, index), {targets_, 0, job.spec.output});
  }
  const bool changes = augmentation.is_geometric() || augmentation.changes_tone() || augmentation.cutout > 0 ||
                       augmentation.mixup > 0 || sizing != Sizing::Resize;
  if (!changes && dataset.is_fixed()) features_ = FeatureCache::of(job, size(), room);
}

NamedArrays Batcher::blank(int64_t rows) const {
  NamedArrays batch;
  for (const auto& [name, one] : targets_) batch[name] = Array(one.shape().with(0, rows), one.dtype());
  batch["input"] = Array({rows, job_.spec.input.elements()}, DType::Float32);
  if (moves_pixels(on_device_)) batch["changes"] = Array({rows, ops::SampleChange::kNumbers}, DType::Int32);
  if (features_ == nullptr) return batch;
  batch["features"] = Array({rows, features_->shape().elements()}, DType::Float32);
  batch["numbers"] = Array({rows}, DType::Int32);
  return batch;
}

void Batcher::gather(std::span<const int32_t> numbers, std::optional<uint64_t> key, NamedArrays& batch) const {
  if (batch.empty() || batch.at("input").shape().batch() != std::ssize(numbers)) batch = blank(std::ssize(numbers));
  if (features_ != nullptr) std::ranges::copy(numbers, batch.at("numbers").values<int32_t>().begin());
  for (int64_t position = 0; const int32_t number : numbers) {
    const BatchItem item{batch, position++, job_.spec.output, key.has_value()};
    if (features_ != nullptr && features_->has(number)) {
      encode(number, job_.example(dataset_, number), item);
    } else {
      write_item(number, random::derive(key.value_or(0), to_size(number)), item);
    }
  }
}

void Batcher::encode(int64_t index, const Example& example, const BatchItem& item) const {
  for (const auto& [name, one] : targets_)
    std::ranges::fill(
        item.batch.at(name).bytes().subspan(to_size(item.position) * one.bytes().size(), one.bytes().size()),
        std::byte());
  at_sample(dataset_, index, [&, arrays = item.batch.size()] {
    job_.task->encode(example, item);
    if (item.batch.size() != arrays) fail("has a target that the first sample lacks");
  });
}

void Batcher::write_item(int64_t number, uint64_t key, const BatchItem& item) const {
  const Shape shape = dataset_.sample_shape();
  const std::span<float> values = item.values("input");
  const int64_t index =
      first_crops_.empty() ? number : std::ranges::upper_bound(first_crops_, number) - first_crops_.begin() - 1;
  const Example example = job_.example(dataset_, index);
  AnyValue input = example["input"];
  if (!input) dataset_.read(index, values);
  if (!input && on_host_.is_geometric()) input = image_of(values, shape[0], spatial_size(shape));
  const Image* const image = input.get_if<Image>();
  const SpatialSize source = image != nullptr ? image->size() : spatial_size(shape);
  const Warp warp = image != nullptr || on_host_.changes_tone()
                        ? Warp(source, shape, on_host_, key, &job_.normalization, border_of(job_.spec.type.sizing))
                        : Warp(source, source, {});
  if (image != nullptr) warp.move(*image, Filter::Bilinear, 1 / image->white(), values);
  warp.recolor(values, shape.batch());
  add_gaussian_noise(values, example.noise, ~key);
  normalizer_.apply(values);
  warp.add_noise(values);
  example.input() != nullptr ? encode(index, warped_targets(example, warp), item) : encode(index, example, item);
  if (!moves_pixels(on_device_)) return;
  const ops::SampleChange change = draw_change(on_device_, shape, key);
  std::memcpy(item.values<int32_t>("changes").data(), &change, sizeof(change));
}

}  // namespace tarn
