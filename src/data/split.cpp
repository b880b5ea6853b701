#include "data/split.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using Indices = std::vector<int64_t>;

/// The samples at a sorted list of indices, or all others. Only the short list is kept, for both parts.
class Subset : public Dataset {
 public:
  Subset(std::shared_ptr<const Dataset> all, std::shared_ptr<const Indices> listed, bool others)
      : all_(std::move(all)), listed_(std::move(listed)), others_(others) {}

  int64_t size() const override { return others_ ? all_->size() - std::ssize(*listed_) : std::ssize(*listed_); }
  Shape sample_shape() const override { return all_->sample_shape(); }
  int64_t target_size() const override { return all_->target_size(); }
  void read(int64_t index, std::span<float> values) const override { all_->read(source_of(index), values); }
  void read_target(int64_t index, std::span<float> values) const override {
    all_->read_target(source_of(index), values);
  }
  int64_t label(int64_t index) const override { return all_->label(source_of(index)); }
  std::string place_of(int64_t index) const override { return all_->place_of(source_of(index)); }
  ImagePair pair(int64_t index) const override { return all_->pair(source_of(index)); }
  int64_t crops(int64_t index) const override { return all_->crops(source_of(index)); }
  bool is_fixed() const override { return all_->is_fixed(); }

 private:
  int64_t source_of(int64_t index) const {
    if (index < 0 || index >= size()) fail("there is no sample {} among {}", index, size());
    if (!others_) return (*listed_)[to_size(index)];
    // An entry less its position is the number of other samples before it.
    const auto after = std::ranges::partition_point(
        *listed_, [&](const int64_t& entry) { return entry - (&entry - listed_->data()) <= index; });
    return index + (after - listed_->begin());
  }

  std::shared_ptr<const Dataset> all_;
  std::shared_ptr<const Indices> listed_;
  bool others_;
};

struct Quota {
  int64_t unseen = 0;
  int64_t wanted = 0;
};

}  // namespace

SplitData split_dataset(std::shared_ptr<const Dataset> all, double share, uint64_t seed) {
  const auto class_of = [&](int64_t index) { return all->target_size() > 0 ? 0 : all->label(index); };
  std::map<int64_t, Quota> quotas;
  for (int64_t index = 0; index < all->size(); ++index) ++quotas[class_of(index)].unseen;
  int64_t total = 0;
  for (auto& [label, quota] : quotas) {
    if (quota.unseen < 2) continue;
    total += quota.wanted =
        std::clamp<int64_t>(std::llround(share * static_cast<double>(quota.unseen)), 1, quota.unseen - 1);
  }
  if (total == 0) return {std::move(all), nullptr};

  // Taking each sample with the chance wanted / unseen makes every choice equally likely, in one pass.
  const auto held_out = std::make_shared<Indices>();
  held_out->reserve(to_size(total));
  const uint64_t key = random::derive(~seed, 3);
  for (int64_t index = 0; index < all->size(); ++index) {
    Quota& quota = quotas[class_of(index)];
    if (random::derive(key, to_size(index)) % to_size(quota.unseen--) < to_size(quota.wanted)) {
      --quota.wanted;
      held_out->push_back(index);
    }
  }
  return {std::make_shared<Subset>(all, held_out, true), std::make_shared<Subset>(all, held_out, false)};
}

std::string hash_some_samples(const Dataset& dataset) {
  constexpr int64_t kSamples = 16;
  std::vector<float> values(to_size(dataset.sample_shape().elements()));
  uint64_t hash = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    dataset.read(i * dataset.size() / kSamples, values);
    for (const float value : values) hash = random::derive(hash, std::bit_cast<uint32_t>(value));
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace tarn
