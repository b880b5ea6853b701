// What a checkpoint knows its data by.
#include <fmt/core.h>

#include <algorithm>

#include "data/values/kind.hpp"
#include "formats/content_hash.hpp"
#include "graph/random.hpp"
#include "tensor/numbers.hpp"
#include "train/checkpoint.hpp"

namespace tarn {
namespace {

Setting encode_hash(uint64_t hash) { return encode(fmt::format("{:016x}", hash)); }

uint64_t hash_of_labels(const Dataset& split) {
  uint64_t hash = 0;
  for (int64_t index = 0; split.target_size() == 0 && index < split.size(); ++index) {
    hash = random::derive(hash, to_size(split.label(index)));
  }
  return hash;
}

using RowReader = void (Dataset::*)(int64_t, std::span<float>) const;

/// 0 for rows that differ from one read to the next, as those of a program's Dataset that augments them do.
uint64_t hash_of_rows(const Dataset& split, RowReader read, int64_t width) {
  constexpr int64_t kRowsReadTwice = 64;
  std::vector<float> values(to_size(width));
  const auto hash_of_first = [&](int64_t rows) {
    uint64_t hash = 0;
    for (int64_t index = 0; index < std::min(rows, split.size()); ++index) {
      (split.*read)(index, values);
      hash = content_hash(std::as_bytes(std::span(values)), hash);
    }
    return hash;
  };
  if (width == 0) return 0;
  const uint64_t once = hash_of_first(kRowsReadTwice);
  return hash_of_first(kRowsReadTwice) == once ? hash_of_first(split.size()) : 0;
}

uint64_t hash_of_examples(const Dataset& split) {
  uint64_t hash = 0;
  for (int64_t index = 0; index < split.size(); ++index) {
    const Example example = split.example(index);
    hash = content_hash(std::as_bytes(std::span(&example.noise, 1)),
                        random::derive(hash, to_size(example.get<Image>("input").width)));
    for (const auto& [name, value] : example.values) hash = value.kind().hash(value, hash);
  }
  return hash;
}

}  // namespace

Setting outline_of(const Data& data) {
  return Setting(Setting::Table{{"samples", encode(data.train->size())},
                                {"test_samples", encode(data.test != nullptr ? data.test->size() : 0)},
                                {"label_hash", encode_hash(hash_of_labels(*data.train))},
                                {"mean", encode(data.normalization.mean)},
                                {"std", encode(data.normalization.std)}});
}

Setting content_hashes(const Data& data) {
  Setting hashes;
  const auto add = [&](const std::string& prefix, const Dataset& split) {
    hashes.set(prefix + "sample_hash",
               encode_hash(hash_of_rows(split, &Dataset::read, split.sample_shape().elements())));
    if (split.example(0).input() != nullptr) hashes.set(prefix + "pair_hash", encode_hash(hash_of_examples(split)));
    hashes.set(prefix + "target_hash", encode_hash(hash_of_rows(split, &Dataset::read_target, split.target_size())));
  };
  add("", *data.train);
  if (data.test == nullptr) return hashes;
  add("test_", *data.test);
  hashes.set("test_label_hash", encode_hash(hash_of_labels(*data.test)));
  return hashes;
}

}  // namespace tarn
