// Chooses a method for each pass of a convolution, and shares the forward pass and the input's gradient among threads.

#include "devices/cpu/kernels/convolution.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {
namespace {

struct PassSplit {
  int64_t position_parts = 1;
  int64_t channel_parts = 1;
  PassLoad load;

  int64_t parts() const { return position_parts * channel_parts; }
};

/// Threads take bands, which go on to the next layers in cache, unless there are too few of them, or the weights
/// outweigh a thread's positions. Then each takes some positions of some channels, between two barriers.
PassSplit split_pass(const Task& task, const TaskList& list, const Method& method, int64_t tiles, int64_t channels) {
  const int64_t lanes = list.isa.lanes;
  const auto cost = [&](int64_t own_tiles, int64_t own_channels) {
    return (static_cast<double>(own_tiles) + method.weight_tiles) *
           (static_cast<double>(round_up(own_channels, lanes)) + method.channel_overhead);
  };
  const auto load = [&](int64_t own_tiles, int64_t own_channels) {
    return PassLoad{own_tiles * method.tile_side * method.tile_side, own_channels};
  };
  const Division division = list.division(task);
  const auto banded_tiles = static_cast<int64_t>(std::ceil(division.largest_share() * static_cast<double>(tiles)));
  const bool cuts_tiles = division.cuts_units() && division.grain < method.tile_side;
  PassSplit best{1, 1, load(banded_tiles, channels)};
  double least = cost(banded_tiles, channels) * (cuts_tiles ? 4 : 0.9);
  const int64_t parts = list.affordable_parts(task.info);
  for (int64_t channel_parts = 1; parts > 1 && channel_parts <= std::min(parts, ceil_div(channels, lanes));
       ++channel_parts) {
    const int64_t position_parts = std::min(parts / channel_parts, tiles);
    const int64_t own_tiles = ceil_div(tiles, position_parts);
    const int64_t own_channels = round_up(ceil_div(channels, channel_parts), lanes);
    if (cost(own_tiles, own_channels) >= least) continue;
    least = cost(own_tiles, own_channels);
    best = {position_parts, channel_parts, load(own_tiles, std::min(own_channels, channels))};
  }
  return best;
}

void add_pass(const Node& node, TaskList& list, const op::Convolution& conv, Direction direction,
              std::optional<double> ceiling = {}) {
  const Shape& result = list.graph.output(node, 0).shape;
  const Method& method = method_for(conv, result.batch(), direction, list.isa);
  Task task{describe(list.graph, node, method.provider),
            result.batch(),
            {read_slice(node.inputs[0]), write_slice(node.outputs[0])}};
  task.slide(conv.window, direction, 0);
  const PassSplit split =
      split_pass(task, list, method, result.batch() * method.tiles(conv.window, direction), result.channels());
  const ConvPass pass = method.pass(conv, direction, split.load, list.isa);
  note_element(pass.element, task.info);
  task.uses.push_back(read_whole(add_packing(node, list, pass.packing, task.info.provider)));
  if (node.inputs.size() > 2) task.uses.push_back(read_whole(node.inputs[2]));
  task.scratch_floats = pass.scratch_floats;
  task.grain = pass.grain;
  task.run = [=, run = pass.run, step = pass.channel_step, channels = result.channels(),
              ceiling = std::optional<float>(ceiling)](const Call& call) {
    Region region = call;
    region.part = {call.part.index / split.channel_parts, split.position_parts};
    const Range own = Part{call.part.index % split.channel_parts, split.channel_parts}.of(channels, step);
    if (!own.empty()) run({region, own, call.at(0), call.at(1), call.at(2), {call.at(3), ceiling}, call.scratch});
  };
  list.add(split.parts() > 1 ? spread(std::move(task), split.parts()) : std::move(task));
}

}  // namespace

ChannelRoles::ChannelRoles(const op::Convolution& conv, Direction direction)
    : is_forward(direction == Direction::Forward),
      sources((is_forward ? conv.in_channels : conv.out_channels) / conv.groups),
      results((is_forward ? conv.out_channels : conv.in_channels) / conv.groups),
      taps(conv.window.taps()) {}

void ChannelRoles::pack_tap(simd::Isa isa, const float* weights, int64_t tap, Range some_sources, Range some_results,
                            int64_t width, float* packed) const {
  if (some_results.size() < width) std::fill_n(packed, some_sources.size() * width, 0.0F);
  const auto [outs, ins] = is_forward ? std::pair(some_results, some_sources) : std::pair(some_sources, some_results);
  const int64_t all_ins = is_forward ? sources : results;
  const simd::Matrix matrix{weights + (outs.first * taps + tap) * all_ins + ins.first, outs.size(), ins.size(),
                            taps * all_ins};
  (is_forward ? simd::transpose : simd::copy_matrix)(isa, matrix, {packed, width});
}

Packing panel_packing(const op::Convolution& conv, const ChannelRoles& roles, const OffsetTable& tap_order,
                      const PanelFormat& format, const std::vector<PanelBlock>& blocks, int64_t panel_rows) {
  const int64_t width = format.width;
  const int64_t panels = ceil_div(roles.results, width);
  const bool rounds = format.element == simd::Element::Int16;
  Packing packing{conv.groups * panels * std::ssize(blocks), conv.groups * panels * panel_rows * width};
  for (const PanelBlock& block : blocks)
    packing.scratch_floats = std::max(packing.scratch_floats, rounds ? block.depth.size() * width : 0);
  packing.run = [=](const float* weights, int64_t part, float* packed, float* scratch) {
    const int64_t panel = part / std::ssize(blocks);
    const PanelBlock& block = blocks[to_size(part) % blocks.size()];
    const Range results = Part{panel % panels, panels}.of(roles.results, width);
    weights += panel / panels * roles.taps * roles.sources * roles.results;
    packed += (panel * panel_rows + block.first_row) * width;
    float* to = rounds ? scratch : packed;
    for_each_run(block.depth, roles.sources, [&](int64_t tap, Range sources) {
      roles.pack_tap(format.isa, weights, tap_order[to_size(tap)], sources, results, width, to);
      to += sources.size() * width;
    });
    if (rounds)
      simd::round_columns(format.isa, format.side, {scratch, block.depth.size(), width, width}, {packed, width});
  };
  return packing;
}

int64_t Method::tiles(const Window& window, Direction direction) const {
  const auto size = direction == Direction::Forward ? &WindowAxis::output : &WindowAxis::input;
  return window.axes[0].*size * ceil_div(window.axes[1].*size, tile_side) * ceil_div(window.axes[2].*size, tile_side);
}

const Method& method_for(const op::Convolution& conv, int64_t batch, std::optional<Direction> direction,
                         simd::Isa isa) {
  if (conv.groups > 1 && conv.groups == conv.in_channels && conv.groups == conv.out_channels) return kDepthwise;
  return suits_winograd(conv, batch, direction, isa) ? kWinograd : kDirect;
}

BufferId add_packing(const Node& node, TaskList& list, const Packing& packing, const std::string& provider) {
  const BufferId packed = list.add_buffer(packing.floats);
  const auto run = [run = packing.run](const Call& call) {
    for (int64_t i = 0; i < call.count; ++i) run(call.at(0), call.first + i, call.at(1), call.scratch);
  };
  list.add({TaskList::side_work(node, "pack_weights", provider, packing.floats),
            packing.parts,
            {read_whole(node.inputs[1]), write_whole(packed)},
            run,
            packing.scratch_floats});
  return packed;
}

void add(const op::ScaleFilters& /*scale*/, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.run = [length = list.graph.input(node, 0).shape.sample().elements()](const Call& call) {
    for (int64_t i = 0; i < call.count; ++i) {
      const float* filter = call.at(0) + i * length;
      std::transform(filter, filter + length, call.at(2) + i * length,
                     [scale = call.at(1)[i]](float w) { return w * scale; });
    }
  };
  list.add(std::move(task));
}

void add(const op::Conv& conv, const Node& node, TaskList& list) {
  add_pass(node, list, conv, Direction::Forward, conv.relu_ceiling);
}

void add(const op::ConvInputGrad& conv, const Node& node, TaskList& list) {
  add_pass(node, list, conv, Direction::Backward);
}

}  // namespace tarn::cpu
