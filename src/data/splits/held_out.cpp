#include "data/splits/held_out.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "data/disjoint_sets.hpp"
#include "data/values/kind.hpp"
#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using Indices = std::vector<int64_t>;

struct Choice {
  /// Sorted.
  Indices listed;
  /// Of all samples. That of a row may depend on the rows before it.
  Identities identities;
};

/// The listed samples, or all others. Only the short list is kept, for both splits.
class Subset : public Dataset {
 public:
  Subset(std::shared_ptr<const Dataset> all, std::shared_ptr<const Choice> choice, bool others)
      : all_(std::move(all)), choice_(std::move(choice)), listed_(choice_->listed), others_(others) {}

  int64_t size() const override { return others_ ? all_->size() - std::ssize(listed_) : std::ssize(listed_); }
  Shape sample_shape() const override { return all_->sample_shape(); }
  int64_t target_size() const override { return all_->target_size(); }
  void read(int64_t index, std::span<float> values) const override { all_->read(source_of(index), values); }
  void read_target(int64_t index, std::span<float> values) const override {
    all_->read_target(source_of(index), values);
  }
  int64_t label(int64_t index) const override { return all_->label(source_of(index)); }
  std::string place_of(int64_t index) const override { return all_->place_of(source_of(index)); }
  Example example(int64_t index) const override { return all_->example(source_of(index)); }
  int64_t crops(int64_t index) const override { return all_->crops(source_of(index)); }
  std::string group(int64_t index) const override { return all_->group(source_of(index)); }
  bool is_fixed() const override { return all_->is_fixed(); }
  uint64_t identity(int64_t index) const override { return choice_->identities[to_size(source_of(index))]; }

 private:
  int64_t source_of(int64_t index) const {
    if (index < 0 || index >= size()) fail("there is no sample {} among {}", index, size());
    if (!others_) return listed_[to_size(index)];
    // An entry less its position is the number of other samples before it.
    const auto after = std::ranges::partition_point(
        listed_, [&](const int64_t& entry) { return entry - (&entry - listed_.data()) <= index; });
    return index + (after - listed_.begin());
  }

  std::shared_ptr<const Dataset> all_;
  std::shared_ptr<const Choice> choice_;
  const Indices& listed_;
  bool others_;
};

SplitData split_at(std::shared_ptr<const Dataset> all, Indices held_out, Identities identities, uint64_t hash = 0,
                   int64_t copies = 0) {
  SplitData split{all, nullptr, fmt::format("{:016x}", hash), copies};
  if (held_out.empty()) return split;
  std::ranges::sort(held_out);
  const auto choice = std::make_shared<const Choice>(Choice{std::move(held_out), std::move(identities)});
  split.train = std::make_shared<Subset>(all, choice, true);
  split.held_out = std::make_shared<Subset>(std::move(all), choice, false);
  return split;
}

struct Quota {
  int64_t samples = 0;
  int64_t wanted = 0;
};

/// A class of two or more is in both splits.
std::map<int64_t, Quota> quotas_of(const Dataset& dataset, double share) {
  std::map<int64_t, Quota> quotas;
  for (int64_t index = 0; index < dataset.size(); ++index) ++quotas[stratum_of(dataset, index)].samples;
  for (auto& [label, quota] : quotas) {
    if (quota.samples < 2) continue;
    quota.wanted = std::clamp<int64_t>(std::llround(share * static_cast<double>(quota.samples)), 1, quota.samples - 1);
  }
  return quotas;
}

/// Taking each sample with the chance wanted / remaining makes every choice equally likely, in one pass.
SplitData split_by_position(const std::shared_ptr<const Dataset>& all, double share, uint64_t key) {
  constexpr int64_t kHashedSamples = 16;
  std::map<int64_t, Quota> quotas = quotas_of(*all, share);
  Indices held_out;
  for (int64_t index = 0; index < all->size(); ++index) {
    Quota& quota = quotas[stratum_of(*all, index)];
    if (random::derive(key, to_size(index)) % to_size(quota.samples--) < to_size(quota.wanted)) {
      --quota.wanted;
      held_out.push_back(index);
    }
  }
  std::vector<float> values(to_size(all->sample_shape().elements()));
  uint64_t hash = 0;
  for (int64_t i = 0; i < kHashedSamples; ++i) {
    all->read(i * all->size() / kHashedSamples, values);
    for (const float value : values) hash = random::derive(hash, std::bit_cast<uint32_t>(value));
  }
  return split_at(all, std::move(held_out), identities_of(*all), hash);
}

/// For each sample, the first of those that share its group or are its copies, in any number of steps.
std::vector<int32_t> with_named_groups(const std::vector<int32_t>& copies, const Dataset& dataset,
                                       const std::string& key) {
  DisjointSets joined(copies.size());
  std::map<std::string, int32_t> firsts;
  for (int32_t sample = 0; sample < std::ssize(copies); ++sample) {
    joined.join(sample, copies[to_size(sample)]);
    if (const std::string name = group_of(dataset, sample, key); !name.empty())
      joined.join(sample, firsts.try_emplace(name, sample).first->second);
  }
  return std::move(joined).firsts();
}

/// Samples with their copies and their named groups. Members of a group are linked from its first.
class CopyGroups {
 public:
  CopyGroups(const Dataset& dataset, const Holdout& options)
      : identities(identities_of(dataset)), next_(identities.size(), -1) {
    const std::vector<int32_t> originals = group_copies(dataset, identities);
    const std::vector<int32_t> firsts = with_named_groups(originals, dataset, options.groups);
    const Identities trained = parse_identities(options.trained_on);
    std::vector<bool> is_trained(firsts.size());
    for (size_t sample = 0; sample < firsts.size(); ++sample) {
      const size_t first = to_size(firsts[sample]);
      if (std::ranges::binary_search(trained, identities[sample])) is_trained[first] = true;
      if (first == sample) continue;
      next_[sample] = std::exchange(next_[first], static_cast<int32_t>(sample));
      copies += to_size(originals[sample]) != sample ? 1 : 0;
    }
    for (int32_t sample = 0; sample < std::ssize(firsts); ++sample) {
      if (firsts[to_size(sample)] == sample && !is_trained[to_size(sample)]) untrained.push_back(sample);
    }
  }

  Indices members(int32_t first) const {
    Indices all;
    for (int32_t sample = first; sample >= 0; sample = next_[to_size(sample)]) all.push_back(sample);
    return all;
  }

  Identities identities;
  /// The first of each group that holds none of `trained_on`.
  std::vector<int32_t> untrained;
  int64_t copies = 0;

 private:
  std::vector<int32_t> next_;
};

/// Groups are taken in an order that their own identities fix, so further samples change little.
SplitData split_by_identity(const std::shared_ptr<const Dataset>& all, const Holdout& options, uint64_t key) {
  CopyGroups groups(*all, options);
  std::map<int64_t, Quota> quotas = quotas_of(*all, options.validation);
  const auto count_classes = [&](int64_t index, std::map<int64_t, int64_t>& counts) {
    for (const auto& [label, amount] : classes_in(all->example(index), options.classes)) ++counts[label];
  };
  std::map<int64_t, int64_t> in_training;
  for (int64_t index = 0; index < all->size(); ++index) count_classes(index, in_training);

  std::vector<std::tuple<bool, uint64_t, int32_t>> order;
  for (const int32_t first : groups.untrained) {
    const Indices members = groups.members(first);
    uint64_t least = UINT64_MAX;
    for (const int64_t member : members) least = std::min(least, groups.identities[to_size(member)]);
    const bool overshoots = std::ssize(members) > 2 * quotas[stratum_of(*all, first)].wanted;
    order.emplace_back(overshoots, random::derive(key, least), first);
  }
  std::ranges::sort(order);

  Indices held_out;
  uint64_t hash = 0;
  for (const auto& [overshoots, rank, first] : order) {
    if (quotas[stratum_of(*all, first)].wanted <= 0) continue;
    const Indices members = groups.members(first);
    std::map<int64_t, int64_t> taken;
    for (const int64_t member : members) count_classes(member, taken);
    const auto is_last = [&](const auto& entry) { return entry.second == in_training[entry.first]; };
    if (std::ranges::any_of(taken, is_last) || held_out.size() + members.size() == to_size(all->size())) continue;
    for (const auto& [label, count] : taken) in_training[label] -= count;
    for (const int64_t member : members) {
      --quotas[stratum_of(*all, member)].wanted;
      held_out.push_back(member);
      hash += random::derive(key, groups.identities[to_size(member)]);
    }
  }
  return split_at(all, std::move(held_out), std::move(groups.identities), hash, groups.copies);
}

}  // namespace

SplitData split_dataset(const std::shared_ptr<const Dataset>& all, const Holdout& options) {
  const uint64_t key = random::derive(~static_cast<uint64_t>(options.seed), 3);
  return options.by_position && options.groups.empty() ? split_by_position(all, options.validation, key)
                                                       : split_by_identity(all, options, key);
}

std::shared_ptr<const Dataset> untrained_samples(std::shared_ptr<const Dataset> all, const Holdout& options) {
  CopyGroups groups(*all, options);
  Indices untrained;
  for (const int32_t first : groups.untrained) std::ranges::copy(groups.members(first), std::back_inserter(untrained));
  return split_at(std::move(all), std::move(untrained), std::move(groups.identities)).held_out;
}

}  // namespace tarn
