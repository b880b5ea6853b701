#include "train/sampler.hpp"

#include <algorithm>
#include <numeric>

#include "graph/random.hpp"
#include "tensor/numbers.hpp"
#include "train/batcher.hpp"

namespace tarn {
namespace {

enum class Purpose : uint8_t { Order = 1, Change, Mix };

uint64_t key_for(Purpose purpose, uint64_t seed, int64_t count) {
  return random::derive(random::derive(~seed, static_cast<uint64_t>(purpose)), static_cast<uint64_t>(count));
}

}  // namespace

// std::shuffle is not used because its result differs between standard libraries.
std::vector<int32_t> shuffled_order(int64_t count, uint64_t seed, int64_t epoch) {
  std::vector<int32_t> order(to_size(count));
  std::iota(order.begin(), order.end(), 0);
  const uint64_t key = key_for(Purpose::Order, seed, epoch);
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random::derive(key, i) % i]);
  return order;
}

Sampler::Sampler(const Batcher& batcher, const FitOptions& options, std::shared_ptr<ProcessGroup> processes,
                 bool fills_batches)
    : batcher_(batcher),
      options_(options),
      processes_(std::move(processes)),
      fills_batches_(fills_batches),
      samples_(batcher.size()),
      epoch_batches_(ceil_div(samples_, options.batch_size)) {}

int64_t Sampler::steps_per_epoch() const { return ceil_div(epoch_batches_, options_.accumulate); }

int64_t Sampler::first_batch_of(int64_t step) const {
  return step / steps_per_epoch() * epoch_batches_ + step % steps_per_epoch() * options_.accumulate;
}

Shard Sampler::share_of(int64_t number) const {
  const int64_t left = samples_ - number % epoch_batches_ * options_.batch_size;
  Shard share = Shard::of(processes_, fills_batches_ ? options_.batch_size : std::min(left, options_.batch_size));
  share.sync_batch_norm = options_.sync_batch_norm;
  return share;
}

void Sampler::load(int64_t number, Batch& batch) {
  const int64_t epoch = number / epoch_batches_ + 1;
  if (std::exchange(ordered_epoch_, epoch) != epoch && options_.shuffle) {
    order_ = {};
    order_ = shuffled_order(samples_, options_.seed, epoch);
  }
  const Augmentation& augmentation = options_.augment;
  const Shard share = share_of(number);
  const uint64_t change_key = key_for(Purpose::Change, options_.seed, epoch);
  const bool mixes = augmentation.mixup > 0;
  for (size_t side = 0; side < (mixes ? 2 : 1); ++side) {
    std::vector<int32_t> indices;
    for (int64_t row = 0; row < share.rows(); ++row) {
      const int64_t own = std::min(share.first + row, share.total - 1);
      // A sample's partner stands as far from the whole batch's end as it does from the start.
      const int64_t position =
          (number % epoch_batches_ * options_.batch_size + (side == 0 ? own : share.total - 1 - own)) % samples_;
      indices.push_back(options_.shuffle ? order_[to_size(position)] : static_cast<int32_t>(position));
    }
    batcher_.gather(indices, change_key, batch.sides.at(side));
  }
  if (mixes) batch.mix = draw_mix(augmentation.mixup, key_for(Purpose::Mix, options_.seed, number));
}

}  // namespace tarn
