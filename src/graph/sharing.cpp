#include "graph/sharing.hpp"

#include <algorithm>
#include <utility>

#include "graph/recorder.hpp"
#include "graph/shape_rules.hpp"
#include "graph/uses.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Large enough that a network's latency matters little, small enough that the first bucket leaves early.
constexpr size_t kBucketFloats = 64 << 10;

float* floats(op::Exchange::Operands operands, size_t index) { return reinterpret_cast<float*>(operands[index]); }

op::Exchange exchange(op::Exchange::Work work, bool in_background = false) {
  return {std::make_shared<const op::Exchange::Work>(std::move(work)), in_background};
}

/// Tensors laid end to end in host memory.
struct Packed {
  std::vector<float> values;
  /// Where each tensor starts, and where the last ends.
  std::vector<size_t> starts{0};

  std::span<float> part(size_t first, size_t end) { return {&values[starts[first]], starts[end] - starts[first]}; }
};

op::Exchange start_bucket(const Shard& share, const std::shared_ptr<Packed>& packed, size_t first, size_t end) {
  const auto work = [=](op::Exchange::Operands operands) {
    for (size_t i = first; i < end; ++i) {
      const std::span<float> part = packed->part(i, i + 1);
      std::copy_n(floats(operands, i - first), part.size(), part.begin());
    }
    if (share.count == 0) std::ranges::fill(packed->part(first, end), 0.0F);
    share.processes->start_sum(packed->part(first, end));
  };
  return exchange(work, true);
}

}  // namespace

Shard Shard::of(std::shared_ptr<ProcessGroup> group, int64_t samples) {
  if (group == nullptr || group->size() == 1) return {nullptr, 0, samples, samples};
  const auto start = [&](int64_t rank) { return ceil_div(samples * rank, group->size()); };
  const int64_t first = start(group->rank());
  const int64_t count = start(group->rank() + 1) - first;
  return {std::move(group), first, count, samples};
}

// Doubles hold the square of a float32 mean exactly, so a mean far from zero does not swamp the variance.
Operation merge_moments(const Shard& share, int64_t channels) {
  const size_t length = to_size(channels);
  return exchange([=, sums = std::vector<double>(2 * length)](op::Exchange::Operands operands) mutable {
    const double weight = static_cast<double>(share.count) / static_cast<double>(share.total);
    for (size_t c = 0; c < length; ++c) {
      const double mean = floats(operands, 0)[c];
      sums[c] = weight * mean;
      sums[length + c] = weight * (mean * mean + floats(operands, 1)[c]);
    }
    share.processes->sum(sums);
    for (size_t c = 0; c < length; ++c) {
      floats(operands, 2)[c] = static_cast<float>(sums[c]);
      floats(operands, 3)[c] = static_cast<float>(std::max(sums[length + c] - sums[c] * sums[c], 0.0));
    }
  });
}

Operation sum_now(const Shard& share, size_t vectors, int64_t length) {
  const size_t each = to_size(length);
  return exchange([=, sums = std::vector<double>(vectors * each)](op::Exchange::Operands operands) mutable {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = share.count > 0 ? floats(operands, i / each)[i % each] : 0;
    share.processes->sum(sums);
    for (size_t i = 0; i < sums.size(); ++i)
      floats(operands, vectors + i / each)[i % each] = static_cast<float>(sums[i]);
  });
}

void start_exchanges_early(Graph& graph) {
  const Uses uses(graph);
  // Odd places lie just after a node. Buckets that are ready together keep their order.
  std::vector<std::pair<size_t, size_t>> places;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    size_t& place = places.emplace_back(2 * index, index).first;
    const auto* start = graph.nodes[index].as<op::Exchange>();
    if (start == nullptr || !start->in_background) continue;
    place = 0;
    for (const ValueId input : graph.nodes[index].inputs) {
      if (const auto writer = uses.writer(input, index)) place = std::max(place, places[*writer].first | 1);
    }
  }
  std::ranges::sort(places);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (const auto& [place, index] : places) graph.nodes.push_back(std::move(nodes[index]));
}

int64_t ops::whole_batch(int64_t rows) { return current_shard().processes ? current_shard().total : rows; }

Tensors ops::sum_over_processes(const Tensors& tensors) {
  const Shard& share = current_shard();
  if (share.processes == nullptr || tensors.empty()) return tensors;
  const SourceScope scope("processes");
  const auto packed = std::make_shared<Packed>();
  std::vector<GraphValue> results;
  // The buckets' results mean nothing; reading them orders the last exchange after the buckets.
  Tensors tickets;
  Tensors bucket;
  for (const Tensor& tensor : tensors) {
    expect("a tensor to sum", tensor, tensor.shape());
    results.push_back({tensor.shape()});
    bucket.push_back(tensor);
    packed->starts.push_back(packed->starts.back() + to_size(tensor.shape().elements()));
    const size_t first = results.size() - bucket.size();
    if (packed->starts.back() - packed->starts[first] < kBucketFloats && results.size() < tensors.size()) continue;
    tickets.push_back(emit_one(start_bucket(share, packed, first, results.size()), bucket, {}));
    bucket.clear();
  }
  packed->values.resize(packed->starts.back());
  const auto finish = [packed, group = share.processes, inputs = tickets.size()](op::Exchange::Operands operands) {
    group->finish_sums();
    for (size_t i = 0; inputs + i < operands.size(); ++i) {
      std::ranges::copy(packed->part(i, i + 1), floats(operands, inputs + i));
    }
  };
  return emit(exchange(finish), tickets, results);
}

}  // namespace tarn
