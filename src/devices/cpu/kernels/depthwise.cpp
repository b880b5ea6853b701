// Depthwise convolution of any geometry. Weights are packed as [tap][channel], to lie across the lanes like a cell.

#include "devices/cpu/simd/depthwise.hpp"

#include "devices/cpu/kernels/patches.hpp"

namespace tarn::cpu {
namespace {

constexpr const char* kDepthwiseProvider = "tarn depthwise";

}  // namespace

Sweep depthwise_sweep(const op::Convolution& conv, Direction direction, simd::Isa isa) {
  const int64_t channels = conv.groups;
  const int64_t taps = conv.window.taps();
  const int64_t pitch = round_up(channels, isa.lanes);
  const Patches patches = make_patches(conv, direction, pitch);

  Sweep sweep{kDepthwiseProvider, {1, taps * pitch}, patches.canvas.scratch_floats()};
  sweep.packing.run = [=](const float* weights, int64_t /*part*/, float* packed, float* /*scratch*/) {
    for (const PatchGroup& group : patches.groups) {
      for (const int64_t tap : group.tap_numbers) {
        for (int64_t c = 0; c < pitch; ++c) *packed++ = c < channels ? weights[c * taps + tap] : 0;
      }
    }
  };
  sweep.run = [=](const Samples& samples, const float* packed, simd::Epilogue epilogue, float* scratch) {
    for (int64_t i = 0; i < samples.count; ++i) {
      const float* image = patches.canvas.view(samples.source + i * patches.canvas.sample_floats(), scratch);
      const float* weights = packed;
      for (const PatchGroup& group : patches.groups) {
        simd::depthwise(isa, {image, samples.part.of(group.origins), group.taps, channels, pitch}, weights, epilogue,
                        samples.result + i * patches.result_floats, samples.part.of(group.targets));
        weights += std::ssize(group.taps) * pitch;
      }
    }
  };
  return sweep;
}

WeightGrad depthwise_weight_grad(const op::Convolution& conv, simd::Isa isa) {
  const int64_t channels = conv.groups;
  const int64_t taps = conv.window.taps();
  const int64_t pitch = round_up(channels, isa.lanes);
  const Patches patches = make_patches(conv, Direction::Forward, pitch);

  WeightGrad method{kDepthwiseProvider, taps * pitch, patches.canvas.scratch_floats()};
  method.add_samples = [=](const Call& call, const Carry& carry) {
    const PatchGroup& group = patches.groups.front();
    const int64_t cells = std::ssize(group.origins);
    for (int64_t i = 0; i < call.count; ++i) {
      const float* image = patches.canvas.view(call.at(1) + i * patches.canvas.sample_floats(), call.scratch);
      for (int64_t first = call.part.first(cells), end = first + call.part.size(cells); first < end;
           first += Carry::kCells) {
        const int64_t count = std::min(Carry::kCells, end - first);
        simd::depthwise_weight_grad(isa, {image, part_of(group.origins, first, count), group.taps, channels, pitch},
                                    call.at(0) + i * patches.result_floats + first * channels, call.at(2));
        carry.count(count);
      }
    }
  };
  method.add_channel = [=](const float* sums, int64_t channel, float* weights) {
    for (int64_t tap = 0; tap < taps; ++tap) weights[tap] += sums[tap * pitch + channel];
  };
  return method;
}

}  // namespace tarn::cpu
