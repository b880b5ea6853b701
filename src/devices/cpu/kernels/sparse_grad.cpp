// A convolution's gradients, straight from the mask of the max pooling after it.
//
// Of the gradient that enters the convolution, a 2x2 pooling leaves a quarter and ReLU about half of that. The mask
// says where those values are, so the dense gradient is never made. Each value joins one patch of the input with one
// output channel's weights. Both are a few contiguous runs in channels-last order, which lie across the lanes:
//   weights:  for each channel, list its values and sum `value * patch` in registers;
//   input:    for each tap of a pooling window, list the channels that chose it and sum `value * weights` likewise.

#include <algorithm>
#include <bit>

#include "devices/cpu/kernels/convolution.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/padded_buffer.hpp"
#include "devices/cpu/simd/sparse.hpp"

namespace tarn::cpu {
namespace {

using simd::Term;

constexpr const char* kSparseProvider = "tarn sparse";
constexpr int64_t kTermFloats = sizeof(Term) / sizeof(float);

/// 1 or 0, from the bits: a branch here would be mispredicted every other time.
int is_nonzero(float value) { return (std::bit_cast<uint32_t>(value) << 1) != 0 ? 1 : 0; }

/// Where the patches that a mask can name lie, and how a patch divides into vectors.
struct Geometry {
  Geometry(const op::PooledConvolution& fused, simd::Isa isa)
      : padded(fused.conv.window, fused.conv.in_channels, fused.conv.in_channels, isa),
        channels(fused.conv.out_channels),
        padded_floats(whole_lines(padded.floats() + isa.lanes)) {
    const Window& conv = fused.conv.window;
    for (size_t i = 0; i < 3; ++i) {
      const WindowAxis& pool = fused.pool.axes[i];
      const int64_t step = conv.axes[i].stride * padded.stride(i);
      OffsetTable origins;
      for (int64_t output = 0; output < pool.output; ++output)
        origins.push_back(static_cast<int32_t>(pool.origin(output) * step));
      windows = nest(windows, origins);
      pool_taps = nest(pool_taps, multiples(pool.kernel, pool.dilation * step));
    }
    const int64_t taps_per_run = conv.axes[2].dilation == 1 ? conv.axes[2].kernel : 1;
    const OffsetTable taps = padded.taps(conv);
    OffsetTable run_starts;
    for (size_t tap = 0; tap < taps.size(); tap += to_size(taps_per_run)) run_starts.push_back(taps[tap]);
    runs = std::ssize(run_starts);
    run_floats = taps_per_run * fused.conv.in_channels;
    run_pitch = round_up(run_floats, isa.lanes);
    patch_vectors = nest(run_starts, multiples(run_pitch / isa.lanes, isa.lanes));
    weight_vectors = multiples(std::ssize(patch_vectors), isa.lanes);
  }

  int64_t positions() const { return std::ssize(windows); }
  /// One channel's weights, with each run filled up to whole vectors.
  int64_t weight_floats() const { return runs * run_pitch; }

  PaddedBuffer padded;
  int64_t channels;
  /// With room for the last run's last vector.
  int64_t padded_floats;
  /// The patch of tap `p` in pooling window `w` starts at `windows[w] + pool_taps[p]`.
  OffsetTable windows{0};
  OffsetTable pool_taps{0};
  int64_t runs;
  int64_t run_floats;
  int64_t run_pitch;
  OffsetTable patch_vectors;
  OffsetTable weight_vectors;
};

WeightGrad sparse_weight_grad(const Geometry& g, simd::Isa isa) {
  // Enough samples that a list outweighs loading and storing its sums, and few enough positions that their patches stay
  // in cache for all channels.
  constexpr int64_t kBlockPositions = 256;
  const int64_t group =
      std::clamp<int64_t>(12288 / g.padded_floats, 1, std::max<int64_t>(kBlockPositions / g.positions(), 1));
  const OffsetTable windows = nest(multiples(group, g.padded_floats), g.windows);

  WeightGrad method{g.channels * g.weight_floats(), group * g.padded_floats + kBlockPositions * kTermFloats, {group}};
  method.add_positions = [=, add_sum = simd::sparse_sum_routine(isa)](const Call& call, const Carry& carry) {
    auto* const terms = reinterpret_cast<Term*>(call.scratch + group * g.padded_floats);
    const int32_t* const pool_taps = g.pool_taps.data();
    const int64_t channels = g.channels;
    for (int64_t sample = 0; sample < call.count; sample += group) {
      const int64_t count = std::min(group, call.count - sample);
      for (int64_t i = 0; i < count; ++i) {
        float* const padded = call.scratch + i * g.padded_floats;
        g.padded.pad(call.at(1) + (sample + i) * g.padded.sample_floats(), padded);
        std::fill(padded + g.padded.floats(), padded + g.padded_floats, 0.0F);
      }
      const float* const grads = call.at(0) + sample * g.positions() * channels;
      const uint8_t* const masks = call.at<uint8_t>(2) + sample * g.positions() * channels;
      for (int64_t first = 0; first < count * g.positions(); first += kBlockPositions) {
        const simd::Offsets block = part_of(windows, {first, std::min(first + kBlockPositions, count * g.positions())});
        for (int64_t channel = 0; channel < channels; ++channel) {
          Term* end = terms;
          int64_t at = first * channels + channel;
          for (const int32_t window : block) {
            *end = {window + pool_taps[masks[at]], grads[at]};
            end += is_nonzero(grads[at]);
            at += channels;
          }
          add_sum({{terms, end},
                   call.scratch,
                   g.patch_vectors,
                   call.at(3) + channel * g.weight_floats(),
                   g.weight_vectors});
        }
        carry.count(std::ssize(block));
      }
    }
  };
  method.finish = [=](const float* sums, Range outs, const simd::Target& weights) {
    simd::copy_matrix(isa, {sums + outs.first * g.weight_floats(), outs.size() * g.runs, g.run_floats, g.run_pitch},
                      {weights.values, g.run_floats, weights.accumulate});
  };
  return method;
}

Packing pack_runs(const Geometry& g) {
  return {g.channels, g.channels * g.weight_floats(), 0,
          [=](const float* weights, int64_t channel, float* packed, float* /*scratch*/) {
            packed += channel * g.weight_floats();
            for (int64_t run = 0; run < g.runs; ++run, packed += g.run_pitch) {
              std::copy_n(weights + (channel * g.runs + run) * g.run_floats, g.run_floats, packed);
              std::fill(packed + g.run_floats, packed + g.run_pitch, 0.0F);
            }
          }};
}

void add_sparse_input_grad(const Node& node, TaskList& list, const Geometry& g) {
  Task task = list.per_sample(node, kSparseProvider);
  task.uses[1] = read_whole(add_packing(node, list, pack_runs(g), kSparseProvider));
  task.scratch_floats = g.padded_floats + std::ssize(g.pool_taps) * g.channels * kTermFloats;
  task.grain.units = 1;
  task.run = [g, add_sum = simd::sparse_sum_routine(list.isa)](const Call& call) {
    const int64_t channels = g.channels;
    const int64_t weight_floats = g.weight_floats();
    auto* const terms = reinterpret_cast<Term*>(call.scratch + g.padded_floats);
    const float* grads = call.at(0);
    const uint8_t* masks = call.at<uint8_t>(2);
    std::array<Term*, 256> ends{};
    for (int64_t i = 0; i < call.count; ++i) {
      std::fill_n(call.scratch, g.padded_floats, 0.0F);
      for (const int32_t window : g.windows) {
        for (size_t p = 0; p < g.pool_taps.size(); ++p) ends[p] = terms + p * to_size(channels);
        for (int64_t channel = 0; channel < channels; ++channel, ++grads) {
          Term*& end = ends[*masks++];
          *end = {static_cast<int32_t>(channel * weight_floats), *grads};
          end += is_nonzero(*grads);
        }
        for (size_t p = 0; p < g.pool_taps.size(); ++p) {
          const std::span<const Term> chosen(terms + p * to_size(channels), ends[p]);
          if (chosen.empty()) continue;
          add_sum({chosen, call.at(1), g.weight_vectors, call.scratch + (window + g.pool_taps[p]), g.patch_vectors});
        }
      }
      g.padded.crop(call.scratch, call.at(3) + i * g.padded.sample_floats());
    }
  };
  list.add(std::move(task));
}

}  // namespace

void add(const op::ConvPoolWeightGrad& fused, const Node& node, TaskList& list) {
  add_weight_grad(node, list, sparse_weight_grad({fused, list.isa}, list.isa), kSparseProvider, fused.conv.window);
}

void add(const op::ConvPoolInputGrad& fused, const Node& node, TaskList& list) {
  add_sparse_input_grad(node, list, {fused, list.isa});
}

}  // namespace tarn::cpu
