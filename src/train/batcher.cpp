#include "train/batcher.hpp"

#include <cstring>

#include "data/images/pixels.hpp"
#include "data/noise.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/augmenter.hpp"

namespace tarn {

Batcher::Batcher(const Job& job, const Dataset& dataset, const Normalization& normalization,
                 const Augmentation& augmentation, const FeatureRoom& room)
    : job_(job),
      dataset_(dataset),
      normalization_(normalization),
      normalizer_(normalization, dataset.sample_shape()),
      on_host_(augmentation),
      on_device_{.cutout = augmentation.cutout, .mixup = augmentation.mixup} {
  job.check(dataset, augmentation);
  if (job.task.has_cells()) {
    first_crops_.push_back(0);
    for (int64_t index = 0; index < dataset.size(); ++index) first_crops_.push_back(size() + dataset.crops(index));
  } else if (!job.task.has_boxes()) {
    std::swap(on_host_.flip, on_device_.flip);
    std::swap(on_host_.shift, on_device_.shift);
  }
  if (size() > INT32_MAX) fail("the data set has {} samples, past the limit of {}", size(), INT32_MAX);
  const Shape sample = dataset.sample_shape();
  if (on_host_.is_geometric() && (sample.rank() < 2 || sample.rank() > 4))
    fail("[augment]: samples of {} have no cells to move", sample.str());
  const Distortion trial(sides_of(sample), sample, on_host_, 0);  // refuses what does not suit the axes
  const bool changes = augmentation.is_geometric() || augmentation.changes_tone() || augmentation.cutout > 0 ||
                       augmentation.mixup > 0 || job.task.has_cells();
  if (!changes && dataset.is_fixed()) features_ = KeptFeatures::of(job, size(), room);
}

NamedArrays Batcher::blank(int64_t rows) const {
  NamedArrays batch = job_.task.blank_targets(job_.head, job_.head.output.batched(rows));
  batch["input"] = Array({rows, job_.head.input.elements()}, DType::Float32);
  if (moves_cells(on_device_)) batch["changes"] = Array({rows, ops::SampleChange::kNumbers}, DType::Int32);
  if (features_ == nullptr) return batch;
  batch["features"] = Array({rows, features_->shape().elements()}, DType::Float32);
  batch["numbers"] = Array({rows}, DType::Int32);
  return batch;
}

void Batcher::gather(std::span<const int32_t> numbers, uint64_t key, NamedArrays& batch) const {
  if (batch.empty() || batch.at("input").shape().batch() != std::ssize(numbers)) batch = blank(std::ssize(numbers));
  if (features_ != nullptr) std::ranges::copy(numbers, batch.at("numbers").values<int32_t>().begin());
  for (int64_t position = 0; const int32_t number : numbers) {
    if (features_ == nullptr || !features_->has(number))
      write_row(number, random::derive(key, to_size(number)), {batch, position});
    ++position;
  }
}

void Batcher::write_row(int64_t number, uint64_t key, const Row& row) const {
  const Shape shape = dataset_.sample_shape();
  const std::span<float> values = row.values("input");
  const bool has_cells = !first_crops_.empty();
  const int64_t index = has_cells ? std::ranges::upper_bound(first_crops_, number) - first_crops_.begin() - 1 : number;
  const bool moves = has_cells || on_host_.is_geometric();
  ImagePair pair;
  if (job_.task.takes_any_size()) pair = job_.pair_of(dataset_, index);
  if (!moves || !pair.input) dataset_.read(index, values);
  if (moves && !pair.input) pair.input = std::make_shared<Image>(image_of(values, shape[0], sides_of(shape)));
  const Sides source = moves ? pair.input->sides() : sides_of(shape);
  Distortion distortion =
      moves || on_host_.changes_tone() ? Distortion(source, shape, on_host_, key) : Distortion(source, source, {});
  distortion.mirrors = !job_.task.has_boxes();
  if (moves) distortion.move(*pair.input, sides_of(shape), Filter::Bilinear, 1 / pair.input->white(), values);
  distortion.recolor(values, shape.batch(), normalization_);
  add_gaussian_noise(values, pair.noise, ~key);
  normalizer_.apply(values);
  distortion.add_noise(values);
  job_.task.write_targets(job_.head, {dataset_, index, pair, distortion, normalization_}, row);
  if (!moves_cells(on_device_)) return;
  const ops::SampleChange change = draw_change(on_device_, shape, key);
  std::memcpy(row.values<int32_t>("changes").data(), &change, sizeof(change));
}

}  // namespace tarn
