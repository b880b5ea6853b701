// Near-duplicates are found by the correlation of small thumbnails, less the data set's mean one, so that what all
// samples share, such as a fixed camera's background, does not count. SimHash picks the pairs to compare.

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cmath>
#include <map>

#include "data/disjoint_sets.hpp"
#include "data/images/pixels.hpp"
#include "data/splits/held_out.hpp"
#include "graph/random.hpp"
#include "system/stop_points.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr size_t kThumbnailSide = 16;
/// The correlation that is left after saving a photo again, resizing it or changing its brightness.
constexpr float kSameLook = 0.99F;
/// That after a slight shift or crop. Simple pictures, such as digits, have it with many others too, so it counts only
/// among a few.
constexpr float kSimilarLook = 0.9F;
constexpr int32_t kMostSimilar = 16;
/// Among fewer values, unrelated samples correlate by chance.
constexpr int64_t kFewestCompared = 64;

using Thumbnail = std::array<float, kThumbnailSide * kThumbnailSide>;

template <class Values>
auto vector_of(Values& thumbnail) {
  return Eigen::VectorXf::Map(thumbnail.data(), std::ssize(thumbnail));
}

/// Visits pairs of samples with equal keys: each with the `most` before it.
void for_equal_keys(std::vector<std::pair<uint64_t, int32_t>> keys, size_t most, const auto& visit) {
  std::ranges::sort(keys);
  for (size_t at = 1; at < keys.size(); ++at) {
    for (size_t back = 1; back <= std::min(at, most) && keys[at - back].first == keys[at].first; ++back)
      visit(keys[at].second, keys[at - back].second);
  }
}

/// Of all channels and planes together. Averaging would cancel a signal's waves, so that gets a count sketch.
Thumbnail thumbnail_of(const Image& image) {
  Thumbnail sums{};
  Thumbnail counts{};
  with_numbers(image, [&, width = to_size(image.width), height = to_size(image.height)](auto numbers) {
    const size_t channels = to_size(image.channels);
    for (size_t row = 0, at = 0; at < numbers.size(); ++row) {
      const size_t start = row % height * kThumbnailSide / height * kThumbnailSide;
      for (size_t x = 0; x < width; ++x) {
        const size_t bin = start + x * kThumbnailSide / width;
        for (const size_t end = at + channels; at < end; ++at) {
          const uint32_t bits = height > 1 ? 0 : random::mix(static_cast<uint32_t>(at));
          sums[height > 1 ? bin : bits % sums.size()] += static_cast<float>(numbers[at]) * (bits >> 31 ? -1.0F : 1.0F);
        }
        ++counts[bin];
      }
    }
  });
  for (size_t bin = 0; bin < sums.size(); ++bin)
    sums[bin] /= image.white() * (image.height > 1 ? std::max(counts[bin], 1.0F) : 1);
  return sums;
}

/// With a mean of 0 and a length of 1; all zeros if it is flat.
Thumbnail standardized(Thumbnail values) {
  auto all = vector_of(values);
  const float mean = all.mean();
  all.array() -= mean;
  const float length = all.norm();
  all *= length > 1e-5F * std::abs(mean) ? 1 / length : 0;
  return all.allFinite() ? values : Thumbnail();
}

/// The one of its eight mirror images and turns whose centre of mass lies in a fixed octant.
Thumbnail in_canonical_pose(const Thumbnail& values) {
  constexpr size_t kLast = kThumbnailSide - 1;
  float down = 0;
  float right = 0;
  for (size_t at = 0; at < values.size(); ++at) {
    const size_t row = at / kThumbnailSide;
    down += values[at] * static_cast<float>(row);
    right += values[at] * static_cast<float>(at % kThumbnailSide);
  }
  Thumbnail posed{};
  for (size_t at = 0; at < values.size(); ++at) {
    const size_t y = down < 0 ? kLast - at / kThumbnailSide : at / kThumbnailSide;
    const size_t x = right < 0 ? kLast - at % kThumbnailSide : at % kThumbnailSide;
    posed[std::abs(down) < std::abs(right) ? x * kThumbnailSide + y : y * kThumbnailSide + x] = values[at];
  }
  return posed;
}

using SimHash = std::bitset<std::tuple_size_v<Thumbnail>>;

/// The signs of random projections, which are the outputs of a Walsh-Hadamard transform after random flips.
SimHash simhash_of(Thumbnail values) {
  for (uint32_t at = 0; at < values.size(); ++at) values[at] *= random::mix(at + 1) >> 31 ? -1.0F : 1.0F;
  for (size_t step = 1; step < values.size(); step *= 2) {
    for (size_t at = 0; at < values.size(); ++at) {
      if ((at & step) == 0)
        std::tie(values[at], values[at + step]) =
            std::pair(values[at] + values[at + step], values[at] - values[at + step]);
    }
  }
  SimHash hash;
  for (size_t at = 0; at < values.size(); ++at) hash[at] = values[at] > 0;
  return hash;
}

/// Thumbnails at a byte for each value.
class Thumbnails {
 public:
  void add(const Thumbnail& values) {
    const float largest = std::max({-std::ranges::min(values), std::ranges::max(values), 1e-9F});
    std::ranges::transform(values, bytes_.emplace_back().begin(),
                           [&](float value) { return static_cast<int8_t>(std::lround(127 * value / largest)); });
    for (size_t at = 0; at < values.size(); ++at) sum_[at] += values[at];
  }

  /// Calls `visit(a, b, may_be_same)` for most pairs that look similar, and for nearly all that look the same.
  void for_similar(const auto& visit) const {
    constexpr size_t kBandBits = 16;
    constexpr size_t kMostCompared = 16;
    constexpr size_t kSimilarBits = 50;  // 37 are expected to differ at kSimilarLook,
    constexpr size_t kSameBits = 20;     // and 12 at kSameLook
    const auto count = static_cast<int32_t>(bytes_.size());
    std::vector<SimHash> hashes;
    hashes.reserve(to_size(count));
    for (int32_t sample = 0; sample < count; ++sample) hashes.push_back(simhash_of(deviation_of(sample)));
    // Fewer samples can do with shorter keys, which more pairs share.
    const SimHash mask(std::clamp<size_t>(std::bit_ceil(bytes_.size()) / 4, 1, 1 << kBandBits) - 1);
    for (size_t band = 0; band < SimHash().size(); band += kBandBits) {
      stop_point();
      std::vector<std::pair<uint64_t, int32_t>> keys;
      keys.reserve(to_size(count));
      for (int32_t sample = 0; sample < count; ++sample)
        keys.emplace_back((hashes[to_size(sample)] >> band & mask).to_ulong(), sample);
      for_equal_keys(std::move(keys), kMostCompared, [&](int32_t a, int32_t b) {
        const size_t differing = (hashes[to_size(a)] ^ hashes[to_size(b)]).count();
        if (differing <= kSimilarBits) visit(a, b, differing <= kSameBits);
      });
    }
  }

  /// The lesser of their correlations with and without the mean thumbnail.
  float likeness(int32_t a, int32_t b) const {
    const auto correlation = [](const Thumbnail& x, const Thumbnail& y) { return vector_of(x).dot(vector_of(y)); };
    return std::min(correlation(own_of(a), own_of(b)), correlation(deviation_of(a), deviation_of(b)));
  }

 private:
  using Bytes = std::array<int8_t, std::tuple_size_v<Thumbnail>>;

  Thumbnail own_of(int32_t sample) const {
    Thumbnail values{};
    std::ranges::copy(bytes_[to_size(sample)], values.begin());
    return standardized(values);
  }

  Thumbnail deviation_of(int32_t sample) const {
    Thumbnail values = own_of(sample);
    vector_of(values) -= vector_of(sum_) / static_cast<float>(bytes_.size());
    return standardized(values);
  }

  std::vector<Bytes> bytes_;
  Thumbnail sum_{};
};

/// Joins the samples that have the same look, and those that have a similar one.
void join_by_look(const Dataset& dataset, DisjointSets& same, DisjointSets& similar) {
  const Shape shape = dataset.sample_shape();
  if (shape.elements() < kFewestCompared || shape.rank() < 2 || shape.rank() > 4) return;
  std::array<Thumbnails, 2> poses;
  std::vector<float> values(to_size(shape.elements()));
  for (int64_t index = 0; index < dataset.size(); ++index) {
    stop_point();
    const Example example = dataset.example(index);
    const Image* const whole = example.input();
    if (whole == nullptr) dataset.read(index, values);
    const Thumbnail own = standardized(
        whole != nullptr ? thumbnail_of(*whole) : thumbnail_of(image_of(values, shape[0], spatial_size(shape))));
    poses[0].add(own);
    if (shape.rank() > 2) poses[1].add(in_canonical_pose(own));
  }
  for (const Thumbnails& pose : poses) {
    pose.for_similar([&](int32_t a, int32_t b, bool may_be_same) {
      if (DisjointSets& groups = may_be_same ? same : similar; groups.first_of(a) == groups.first_of(b)) return;
      const float likeness = pose.likeness(a, b);
      if (likeness > kSimilarLook) similar.join(a, b);
      if (likeness > kSameLook) same.join(a, b);
    });
  }
}

}  // namespace

std::vector<int32_t> group_copies(const Dataset& dataset, const Identities& identities, bool only_sure) {
  const auto count = static_cast<int32_t>(identities.size());
  DisjointSets groups(identities.size());
  DisjointSets same = groups;
  DisjointSets similar = groups;
  join_by_look(dataset, same, similar);
  std::map<int64_t, int32_t> class_sizes;
  for (int32_t sample = 0; sample < count; ++sample) ++class_sizes[stratum_of(dataset, sample)];
  for (const auto& [looks, most] : {std::pair(&same, count), std::pair(&similar, only_sure ? 0 : kMostSimilar)}) {
    std::vector<int32_t> sizes(identities.size());
    for (int32_t sample = 0; sample < count; ++sample) ++sizes[to_size(looks->first_of(sample))];
    for (int32_t sample = 0; sample < count; ++sample) {
      // What most of a class looks like is that class, and no copy.
      const int32_t first = looks->first_of(sample);
      if (sizes[to_size(first)] <= std::min(most, class_sizes[stratum_of(dataset, first)] / 2))
        groups.join(sample, first);
    }
  }
  std::vector<std::pair<uint64_t, int32_t>> keys;
  for (int32_t sample = 0; sample < count; ++sample) {
    keys.emplace_back(identities[to_size(sample)], sample);
    const std::string place = dataset.place_of(sample);
    const std::string_view name = std::string_view(place).substr(place.rfind('/') + 1);
    if (const size_t mark = name.find(".rf."); mark != std::string::npos)
      keys.emplace_back(std::hash<std::string_view>()(name.substr(0, mark)), sample);
  }
  for_equal_keys(std::move(keys), 1, [&](int32_t a, int32_t b) { groups.join(a, b); });
  return std::move(groups).firsts();
}

}  // namespace tarn
