#include "devices/cpu/kernels/patches.hpp"

#include <algorithm>
#include <utility>

namespace tarn::cpu {
namespace {

/// The zeros that the output's gradient needs before its first position.
int64_t lead_of(const WindowAxis& axis) {
  return std::max<int64_t>(0, (axis.span() - 1) / axis.stride - axis.before / axis.stride);
}

/// Along one axis, input position `i` meets tap `t` in output `(i + before - t * dilation) / stride`, if that is whole.
std::vector<PatchGroup> backward_groups(const WindowAxis& axis, int64_t padded_stride, int64_t result_stride,
                                        int64_t tap_stride) {
  std::vector<PatchGroup> groups;
  for (int64_t first = 0; first < std::min(axis.stride, axis.input); ++first) {
    PatchGroup& group = groups.emplace_back();
    for (int64_t position = first; position < axis.input; position += axis.stride) {
      group.origins.push_back(
          static_cast<int32_t>(((position + axis.before) / axis.stride + lead_of(axis)) * padded_stride));
      group.targets.push_back(static_cast<int32_t>(position * result_stride));
    }
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      if (tap * axis.dilation % axis.stride != (first + axis.before) % axis.stride) continue;
      group.taps.push_back(static_cast<int32_t>(-(tap * axis.dilation / axis.stride) * padded_stride));
      group.tap_numbers.push_back(static_cast<int32_t>(tap * tap_stride));
    }
  }
  return groups;
}

PaddedBuffer padded_buffer_for(const op::Convolution& conv, Direction direction, int64_t channels, simd::Isa isa) {
  const Window window = upright(conv.window);
  if (direction == Direction::Forward) return {window, channels, conv.in_channels, isa};
  std::array<PaddedBuffer::Axis, 3> axes{};
  std::ranges::transform(window.axes, axes.begin(), [](const WindowAxis& axis) {
    return PaddedBuffer::Axis{axis.output, lead_of(axis),
                              lead_of(axis) + (axis.input - 1 + axis.before) / axis.stride + 1};
  });
  return {axes, channels, conv.out_channels, isa};
}

std::vector<PatchGroup> groups_for(const Window& window, Direction direction, const PaddedBuffer& padded,
                                   int64_t pitch) {
  if (direction == Direction::Forward) {
    return {{padded.origins(window), multiples(window.output_positions(), pitch), padded.taps(window),
             multiples(window.taps(), 1)}};
  }
  std::vector<PatchGroup> groups{{{0}, {0}, {0}, {0}}};
  int64_t tap_stride = 1;
  for (size_t i = 3; i-- > 0;) {
    const WindowAxis& axis = window.axes[i];
    const std::vector<PatchGroup> inner_groups = std::exchange(groups, {});
    for (const PatchGroup& outer : backward_groups(axis, padded.stride(i), pitch, tap_stride)) {
      for (const PatchGroup& inner : inner_groups) {
        groups.push_back({nest(outer.origins, inner.origins), nest(outer.targets, inner.targets),
                          nest(outer.taps, inner.taps), nest(outer.tap_numbers, inner.tap_numbers)});
      }
    }
    pitch *= axis.input;
    tap_stride *= axis.kernel;
  }
  return groups;
}

}  // namespace

Patches::Patches(const op::Convolution& conv, Direction direction, int64_t channels, simd::Isa isa)
    : footprint_(conv.window, direction),
      padded_(padded_buffer_for(conv, direction, channels, isa)),
      positions_(direction == Direction::Forward ? conv.window.output_positions() : conv.window.input_positions()),
      result_pitch_(direction == Direction::Forward ? conv.out_channels : conv.in_channels) {
  constexpr int64_t kPieceFloats = 32 << 10;
  constexpr int64_t kLeastPositions = 192;
  groups_ = groups_for(upright(conv.window), direction, padded_, result_pitch_);
  const Rows rows = footprint_.result();
  const int64_t width = positions_ / rows.count();
  // A piece of a volume needs the planes around it whole, so it is a plane at least.
  const int64_t least = conv.window.axes[0].kernel > 1 ? 2 * positions_ / rows.planes : 2 * width;
  const int64_t enough = kLeastPositions * std::ssize(groups_);
  table_samples_ =
      std::clamp<int64_t>(enough / positions_, 1, std::max<int64_t>(4 * kPieceFloats / padded_.floats(), 1));
  piece_positions_ =
      padded_.is_plain() ? INT32_MAX : std::max({kPieceFloats * positions_ / padded_.floats(), least, enough});
  for (PatchGroup& group : groups_) {
    group.origins = nest(multiples(table_samples_, padded_.floats()), group.origins);
    group.targets = nest(multiples(table_samples_, positions_ * result_pitch_), group.targets);
  }
  for (int64_t first = 0; !padded_.is_plain() && first < table_samples_ * positions_; first += width) {
    const int64_t floats = padded_rows({first, first + piece_positions_ + width}).size() * padded_.stride(1);
    scratch_floats_ = std::max(scratch_floats_, whole_lines(floats));
  }
}

GrainSize Patches::grain_size(int64_t positions) const {
  const Rows rows = footprint_.result();
  const bool recopies_planes = !padded_.is_plain() && footprint_.source().planes > 1;
  return {std::max<int64_t>(positions / positions_, 1),
          recopies_planes ? rows.height : ceil_div(positions * rows.count(), positions_)};
}

Range Patches::entries(const PatchGroup& group, Range positions) const {
  const auto place = [&](int64_t position) {
    return std::ranges::lower_bound(group.targets, position * result_pitch_) - group.targets.begin();
  };
  return groups_.size() == 1 ? positions.within({0, std::ssize(group.targets)})
                             : Range{place(positions.first), place(positions.end)};
}

Range Patches::padded_rows(Range positions) const {
  Range rows;
  for (const PatchGroup& group : groups_) {
    const Range own = entries(group, positions);
    if (own.empty() || group.taps.empty()) continue;
    const auto [low, high] = std::minmax(group.taps.front(), group.taps.back());
    rows = rows.hull({(group.origins[to_size(own.first)] + low) / padded_.stride(1),
                      (group.origins[to_size(own.end - 1)] + high) / padded_.stride(1) + 1});
  }
  return rows;
}

}  // namespace tarn::cpu
