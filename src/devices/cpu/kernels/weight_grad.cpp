// Shares a convolution's weight gradient among threads: by positions, each with all the sums, or by blocks of channels.

#include <algorithm>
#include <utility>

#include "devices/cpu/kernels/convolution.hpp"
#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {
namespace {

/// The positions that plain float32 sums may take.
constexpr int64_t kPositionsPerSum = 8 * Carry::kPositions;

Task reading_task(const Node& node, const TaskList& list, const WeightGrad& method, const std::string& provider,
                  const Window& window) {
  Task task{describe(list.graph, node, provider), list.graph.input(node, 0).shape.batch()};
  note_element(method.element, task.info);
  for (const ValueId input : node.inputs) task.uses.push_back(read_slice(input));
  if (method.slides) task.slide(window, *method.slides, method.slides == Direction::Forward ? 1 : 0);
  task.scratch_floats = method.scratch_floats;
  task.grain = method.grain;
  return task;
}

/// Adds the task that calls `finish` for each set of sums in a buffer. It is split by output channel, like the
/// optimizer's pass, which therefore follows without a barrier.
void add_finishing(const Node& node, TaskList& list, const std::string& provider, BufferId sums,
                   const std::vector<int64_t>& starts, const decltype(WeightGrad::finish)& finish) {
  const Shape& shape = list.graph.output(node, 0).shape;
  const auto run = [=](const Call& call) {
    for (const int64_t start : starts)
      finish(call.at(0) + start, {call.first, call.first + call.count}, {call.at(1), shape.channels(), start > 0});
  };
  list.add({TaskList::side_work(node, "sum_threads", provider,
                                static_cast<int64_t>(list.buffers[sums].bytes / sizeof(float))),
            shape.batch(),
            {read_whole(sums), write_slice(node.outputs[0])},
            run,
            0,
            {},
            {list.isa.lanes}});
}

struct BlockSplit {
  ChannelBlock block;
  int64_t position_parts;
};

/// The whole number, and those of its divisors that are whole vectors.
std::vector<int64_t> block_sizes(int64_t channels, int64_t lanes) {
  std::vector<int64_t> sizes{channels};
  for (int64_t size = channels / 2 / lanes * lanes; size > 0; size -= lanes) {
    if (channels % size == 0) sizes.push_back(size);
  }
  return sizes;
}

/// The split that leaves the busiest thread least to do, among those whose sums fit its cache if there are any.
BlockSplit split_weight_grad(const op::Convolution& conv, const Method& method, int64_t batch, int64_t threads,
                             int64_t lanes) {
  constexpr int64_t kSumFloats = 320 << 10;
  const int64_t tiles = batch * method.tiles(conv.window, Direction::Forward);
  const int64_t per_pair = conv.window.taps() * method.tile_side;  // about as many as Winograd's points
  BlockSplit best{};
  std::pair least(INT64_MAX, 0.0);
  for (const int64_t outs : block_sizes(conv.out_channels, lanes)) {
    for (const int64_t ins : block_sizes(conv.in_channels / conv.groups, lanes)) {
      const int64_t blocks = conv.out_channels / outs * (conv.in_channels / conv.groups / ins);
      const auto pairs = static_cast<double>(outs * ins);
      for (int64_t position_parts = 1; position_parts <= std::min(threads, tiles); ++position_parts) {
        const double per_unit = static_cast<double>(ceil_div(tiles, position_parts)) *
                                    (pairs + method.channel_overhead * static_cast<double>(outs + ins)) +
                                pairs * method.weight_tiles * (position_parts > 1 ? 3 : 1);
        const std::pair cost(std::max(outs * ins * per_pair, kSumFloats),
                             static_cast<double>(ceil_div(blocks * position_parts, threads)) * per_unit);
        if (cost < least) std::tie(least, best) = std::pair(cost, BlockSplit{{outs, ins}, position_parts});
      }
    }
  }
  return best;
}

void add_weight_grad_by_block(const Node& node, TaskList& list, const op::Convolution& conv, const Method& method,
                              BlockSplit split) {
  const WeightGrad grad = method.weight_grad(conv, split.block, list.isa);
  const int64_t weight_floats = list.graph.output(node, 0).shape.elements();
  const int64_t length = weight_floats / conv.out_channels;
  const BufferId target =
      split.position_parts > 1 ? list.add_buffer(split.position_parts * weight_floats) : node.outputs[0];
  Task task = reading_task(node, list, grad, method.provider, conv.window);
  task.uses.push_back(write_whole(target));
  task.scratch_floats += whole_lines(grad.sum_floats);
  const int64_t all_ins = conv.in_channels / conv.groups;
  const int64_t across = all_ins / split.block.ins;
  const int64_t blocks = conv.out_channels / split.block.outs * across;
  const int64_t rounds = ceil_div(task.units * conv.window.output_positions(), split.position_parts * kPositionsPerSum);
  task.run = [=](const Call& call) {
    const int64_t first_out = call.part.index % blocks / across * split.block.outs;
    const int64_t first_in = call.part.index % across * split.block.ins;
    const int64_t first_group = first_out * conv.groups / conv.out_channels;
    const int64_t position_part = call.part.index / blocks;
    float* const sums = call.scratch;
    const std::array operands{reinterpret_cast<std::byte*>(call.at(0) + first_out),
                              reinterpret_cast<std::byte*>(call.at(1) + first_group * all_ins + first_in),
                              reinterpret_cast<std::byte*>(sums)};
    for (int64_t round = 0; round < rounds; ++round) {
      Call own{call, 0, operands, sums + whole_lines(grad.sum_floats)};
      own.part = {position_part * rounds + round, split.position_parts * rounds};
      std::fill_n(sums, grad.sum_floats, 0.0F);
      grad.add_positions(own, {});
      grad.finish(sums, {0, split.block.outs},
                  {call.at(2) + position_part * weight_floats + first_out * length + first_in, all_ins, round > 0});
    }
  };
  list.add(spread(std::move(task), blocks * split.position_parts));
  if (split.position_parts == 1) return;
  std::vector<int64_t> starts;
  while (std::ssize(starts) < split.position_parts) starts.push_back(std::ssize(starts) * weight_floats);
  add_finishing(node, list, method.provider, target, starts, plain_sums(list.isa, length));
}

}  // namespace

void Carry::count(int64_t positions) const {
  if (sums == nullptr || (sums[2 * floats] += static_cast<float>(positions)) < kPositions) return;
  simd::copy_matrix(isa, {sums, 1, floats, 0}, {sums + floats, 0, true});
  std::fill_n(sums, floats, 0.0F);
  sums[2 * floats] = 0;
}

decltype(WeightGrad::finish) plain_sums(simd::Isa isa, int64_t length) {
  return [=](const float* sums, Range outs, const simd::Target& weights) {
    simd::copy_matrix(isa, {sums + outs.first * length, 1, outs.size() * length, 0}, weights);
  };
}

void add_weight_grad(const Node& node, TaskList& list, const WeightGrad& method, const std::string& provider,
                     const Window& window) {
  const Shape& grad = list.graph.input(node, 0).shape;
  Task task = reading_task(node, list, method, provider, window);
  const int64_t floats = method.sum_floats;
  const bool carries = grad.batch() * grad.positions() / list.division(task).workers > kPositionsPerSum;
  const Partials sums = list.add_partials(task, to_size(carries ? 2 * floats + 1 : floats) * sizeof(float));
  task.run = [=, isa = list.isa, add = method.add_positions](const Call& call) {
    add(call, {carries ? call.at(call.operands.size() - 1) : nullptr, floats, isa});
  };
  list.add(std::move(task));
  std::vector<int64_t> starts;
  for (size_t at = 0; at < list.buffers[sums.buffer].bytes; at += sums.copy_bytes) {
    starts.push_back(static_cast<int64_t>(at / sizeof(float)));
    if (carries) starts.push_back(starts.back() + floats);
  }
  add_finishing(node, list, provider, sums.buffer, starts, method.finish);
}

// Blocks win where a copy of the sums for each thread would outweigh the activations, or there are too few bands.
void add(const op::ConvWeightGrad& conv, const Node& node, TaskList& list) {
  const Method& method = method_for(conv, list.graph.input(node, 0).shape.batch(), std::nullopt, list.isa);
  const WeightGrad whole = method.weight_grad(conv, {conv.out_channels, conv.in_channels / conv.groups}, list.isa);
  const Task task = reading_task(node, list, whole, method.provider, conv.window);
  const Division division = list.division(task);
  const int64_t parts = list.affordable_parts(task.info);
  const int64_t activations = list.graph.input(node, 0).shape.elements() + list.graph.input(node, 1).shape.elements();
  const bool is_wide = division.workers * whole.sum_floats > std::max<int64_t>(activations, 1 << 16);
  const bool is_uneven = division.largest_share() * static_cast<double>(parts) > 1.2 ||
                         (division.cuts_units() && division.grain < method.tile_side);
  const bool has_blocks = conv.groups == 1 || &method == &kDepthwise;
  if (!has_blocks || !(is_wide || is_uneven)) return add_weight_grad(node, list, whole, method.provider, conv.window);
  add_weight_grad_by_block(node, list, conv, method,
                           split_weight_grad(conv, method, task.units, parts, list.isa.lanes));
}

}  // namespace tarn::cpu
