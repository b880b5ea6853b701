// The identities of samples, and their form in a model file.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <unordered_map>

#include "config/files.hpp"
#include "data/splits/held_out.hpp"
#include "formats/content_hash.hpp"
#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr size_t kIdentityDigits = 16;

/// Whether the rows have so few possible values that some are equal by chance, without being one measurement.
bool may_recur_by_chance(const Dataset& dataset) {
  constexpr size_t kFewestTellingValues = 64;
  constexpr size_t kManyValues = 4096;
  std::vector<float> row(to_size(dataset.sample_shape().elements()));
  if (row.size() >= kFewestTellingValues) return false;
  std::vector<std::set<float>> columns(row.size());
  for (int64_t index = 0; index < dataset.size(); ++index) {
    dataset.read(index, row);
    for (size_t at = 0; at < row.size(); ++at) {
      if (columns[at].insert(row[at]).second && columns[at].size() > kManyValues) return false;
    }
  }
  double combinations = 1;
  for (const std::set<float>& values : columns) combinations *= static_cast<double>(values.size());
  return combinations < std::pow(static_cast<double>(dataset.size()), 2);
}

}  // namespace

uint64_t identity_of_file(const std::filesystem::path& file) {
  std::ifstream stream = open_input(file).stream;
  std::vector<char> block(1 << 16);
  uint64_t hash = 0;
  while (stream.read(block.data(), std::ssize(block)).gcount() > 0)
    hash = content_hash(std::as_bytes(std::span(block).first(to_size(stream.gcount()))), hash);
  return hash;
}

Identities identities_of(const Dataset& dataset) {
  Identities identities(to_size(dataset.size()));
  std::vector<float> values(to_size(dataset.sample_shape().elements()));
  const bool counts_recurrences = may_recur_by_chance(dataset);
  std::unordered_map<uint64_t, uint64_t> recurrences;
  for (int64_t index = 0; uint64_t & identity : identities) {
    if ((identity = dataset.identity(index)) == 0) {
      dataset.read(index, values);
      identity = content_hash(std::as_bytes(std::span(values)));
      if (const uint64_t before = counts_recurrences ? recurrences[identity]++ : 0)
        identity = random::derive(identity, before);
    }
    ++index;
  }
  return identities;
}

std::string identities_text(Identities identities) {
  std::ranges::sort(identities);
  identities.erase(std::unique(identities.begin(), identities.end()), identities.end());
  std::string text;
  for (const uint64_t identity : identities) text += fmt::format("{:016x}", identity);
  return text;
}

Identities parse_identities(std::string_view text) {
  Identities identities;
  for (; !text.empty(); text.remove_prefix(kIdentityDigits)) {
    const char* const end = text.data() + std::min(text.size(), kIdentityDigits);
    if (std::from_chars(text.data(), end, identities.emplace_back(), 16).ptr != text.data() + kIdentityDigits)
      fail("[data]: trained_on must have {} hexadecimal digits for each sample", kIdentityDigits);
  }
  std::ranges::sort(identities);
  return identities;
}

}  // namespace tarn
