// Direct convolution of any geometry, as matrix products over a sample's patches.
//
// The patches are never copied out: the product finds each value through two offset tables. Result channels lie across
// the lanes and source values are broadcast, so one input channel runs as well as sixty-four.

#include <algorithm>

#include "devices/cpu/kernels/patches.hpp"

namespace tarn::cpu {
namespace {

constexpr const char* kDirectProvider = "tarn direct";

/// The cells that the weight gradient takes at once, so that a panel of their gradients stays in the first-level cache.
int64_t block_cells(int64_t panel_width) { return std::max<int64_t>(4096 / panel_width, 128); }

}  // namespace

Sweep direct_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa) {
  const ChannelRoles roles(conv, direction);
  const int64_t width = simd::panel_width(isa, roles.results);
  const int64_t panel_floats = conv.window.taps() * roles.sources * width;
  Patches patches = make_patches(conv, direction, roles.sources);
  OffsetTable tap_order;
  for (PatchGroup& group : patches.groups) {
    tap_order.insert(tap_order.end(), group.tap_numbers.begin(), group.tap_numbers.end());
    group.taps = nest(group.taps, multiples(roles.sources, 1));
  }

  Sweep sweep{kDirectProvider, {ceil_div(roles.results, width), panel_floats}, patches.canvas.scratch_floats()};
  sweep.packing.run = [=](const float* weights, int64_t panel, float* packed, float* /*scratch*/) {
    for (const int64_t tap : tap_order) {
      roles.pack_tap(weights, tap, panel * width, width, packed);
      packed += roles.sources * width;
    }
  };
  sweep.run = [=](const Samples& samples, const float* packed, simd::Epilogue epilogue, float* scratch) {
    for (int64_t i = 0; i < samples.count; ++i) {
      const float* image = patches.canvas.view(samples.source + i * patches.canvas.sample_floats(), scratch);
      simd::Panels weights{packed, width, width, panel_floats};
      for (const PatchGroup& group : patches.groups) {
        simd::multiply(
            isa, {image, samples.part.of(group.origins), group.taps, weights,
                  samples.result + i * patches.result_floats, samples.part.of(group.targets), roles.results, epilogue});
        weights.values += std::ssize(group.taps) * width;
      }
    }
  };
  return sweep;
}

// The same product with the tables swapped: a row for each value of a patch, and the cells as the depth.
WeightGrad direct_weight_grad(const op::Convolution& conv, simd::Isa isa) {
  const Canvas canvas(conv.window, conv.in_channels, conv.in_channels);
  const OffsetTable origins = canvas.origins(conv.window);
  const OffsetTable patch = nest(canvas.taps(conv.window), multiples(conv.in_channels, 1));
  const int64_t channels = conv.out_channels;
  const int64_t width = simd::panel_width(isa, channels);
  const int64_t pitch = round_up(channels, isa.lanes);
  const int64_t cells = std::ssize(origins);
  const int64_t block = ceil_div(cells, ceil_div(cells, block_cells(width)));
  const OffsetTable sum_rows = multiples(std::ssize(patch), pitch);

  WeightGrad method{kDirectProvider, Shape{std::ssize(patch), pitch}.elements(),
                    canvas.scratch_floats() + block * round_up(channels, width)};
  method.add_samples = [=](const Call& call, const Carry& carry) {
    for (int64_t i = 0; i < call.count; ++i) {
      const float* image = canvas.view(call.at(1) + i * canvas.sample_floats(), call.scratch);
      for (int64_t first = call.part.first(cells), end = first + call.part.size(cells); first < end; first += block) {
        const int64_t count = std::min(block, end - first);
        const simd::Panels grads = simd::pack_panels(isa, call.at(0) + (i * cells + first) * channels, channels, count,
                                                     channels, width, call.scratch + canvas.scratch_floats());
        simd::multiply(isa,
                       {image, patch, part_of(origins, first, count), grads, call.at(2), sum_rows, pitch, {}, true});
        carry.count(count);
      }
    }
  };
  method.add_channel = [pitch, length = std::ssize(patch)](const float* sums, int64_t channel, float* weights) {
    for (int64_t k = 0; k < length; ++k) weights[k] += sums[k * pitch + channel];
  };
  return method;
}

}  // namespace tarn::cpu
