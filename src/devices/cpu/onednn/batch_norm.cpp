// Batch norm and its gradient, each as two passes over the samples with a sum over the threads between them.
//
// oneDNN sees only a chunk of the batch. Forward, it gives each chunk's mean and variance, which are merged in float64
// so that a mean far from zero does no harm, and then normalises by the merged ones. Backward, it treats the statistics
// as constants and gives each chunk's sums; the second pass subtracts what flows through the statistics.

#include <algorithm>
#include <cmath>

#include "devices/cpu/onednn/geometry.hpp"
#include "devices/cpu/onednn/kernels.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu::onednn {
namespace {

using Flags = dnnl::normalization_flags;

Flags given_statistics() { return Flags::use_global_stats | Flags::use_scale | Flags::use_shift; }

struct Batch {
  Batch(const Shape& shape, int64_t threads)
      : samples(shape.batch()),
        positions(shape.positions()),
        channels(shape.channels()),
        chunk(chunk_size(kChunkFloats / sample_floats(), samples, threads)) {}

  int64_t sample_floats() const { return positions * channels; }
  /// The values in each channel.
  double count() const { return static_cast<double>(samples * positions); }
  Layout layout(int64_t some) const { return channels_last({some}, channels, {1, positions}); }
  /// The room in scratch for one number per channel.
  int64_t vector_floats() const { return floats_of(channels_last({}, channels, {})); }

  int64_t samples;
  int64_t positions;
  int64_t channels;
  int64_t chunk;
};

/// Two sums for each channel.
struct Sums {
  double first;
  double second;
};

/// Adds the task that turns each channel's total into the node's second and third outputs.
template <class Finish>
void add_totals(const Node& node, TaskList& list, const Partials& partials, int64_t channels, Finish finish) {
  Task task{TaskList::side_work(node, "sum_threads", kProvider, 4 * partials.copies * channels)};
  task.uses = {read_whole(partials.buffer), write_whole(node.outputs[1]), write_whole(node.outputs[2])};
  task.run = [=](const Call& call) {
    for (int64_t c = 0; c < channels; ++c) {
      Sums total{};
      for (int64_t thread = 0; thread < partials.copies; ++thread) {
        const Sums& part = partials.copy(call.at<Sums>(0), thread)[c];
        total = {total.first + part.first, total.second + part.second};
      }
      const Sums result = finish(total);
      call.at(1)[c] = static_cast<float>(result.first);
      call.at(2)[c] = static_cast<float>(result.second);
    }
  };
  list.add(std::move(task));
}

void add_statistics(const Node& node, TaskList& list, const Batch& batch, float eps) {
  const BatchBuckets buckets(
      batch.chunk,
      [&](int64_t samples) {
        return describe_norm(dnnl::prop_kind::forward_training, batch.layout(samples), eps, Flags::none);
      },
      {DNNL_ARG_SRC, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_DST}, list.threads);
  const int64_t room = batch.vector_floats();
  const int64_t scratchpad_at = 2 * room + floats_of(batch.layout(batch.chunk));
  Task task{TaskList::side_work(node, op::Moments::kName, kProvider, batch.samples * batch.sample_floats()),
            batch.samples};
  task.uses = {read_slice(node.inputs[0])};
  const Partials partials = list.add_partials(task, to_size(batch.channels) * sizeof(Sums));
  task.scratch_floats = scratchpad_at + buckets.scratch_floats();
  task.run = [=](const Call& call) {
    float* const means = call.scratch;
    float* const variances = means + room;
    float* const discarded = variances + room;
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t samples) {
      primitive.run({call.at(0) + first * batch.sample_floats(), means, variances, discarded},
                    call.scratch + scratchpad_at);
      const double share = static_cast<double>(samples) / static_cast<double>(batch.samples);
      for (int64_t c = 0; c < batch.channels; ++c) {
        const double mean = means[c];
        call.at<Sums>(1)[c].first += share * mean;
        call.at<Sums>(1)[c].second += share * (variances[c] + mean * mean);
      }
    });
  };
  list.add(std::move(task));
  add_totals(node, list, partials, batch.channels, [](Sums moments) {
    return Sums{moments.first, std::max(moments.second - moments.first * moments.first, 0.0)};
  });
}

void add_normalization(const Node& node, TaskList& list, const Batch& batch, float eps) {
  const BatchBuckets buckets(
      batch.chunk,
      [&](int64_t samples) {
        return describe_norm(dnnl::prop_kind::forward_inference, batch.layout(samples), eps, given_statistics());
      },
      {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_SCALE, DNNL_ARG_SHIFT, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE}, list.threads);
  Task task{describe(list.graph, node, kProvider), batch.samples};
  task.uses = {read_slice(node.inputs[op::BatchNorm::kX]),      write_slice(node.outputs[op::BatchNorm::kY]),
               read_whole(node.inputs[op::BatchNorm::kWeight]), read_whole(node.inputs[op::BatchNorm::kBias]),
               read_whole(node.outputs[op::BatchNorm::kMean]),  read_whole(node.outputs[op::BatchNorm::kVariance])};
  task.scratch_floats = buckets.scratch_floats();
  task.run = [=](const Call& call) {
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t /*samples*/) {
      const int64_t at = first * batch.sample_floats();
      primitive.run({call.at(0) + at, call.at(1) + at, call.at(2), call.at(3), call.at(4), call.at(5)}, call.scratch);
    });
  };
  list.add(std::move(task));
}

/// The operands that both backward passes start with.
enum GradOperand : uint8_t { kInputGrad, kX, kWeight, kMean, kVariance, kOther };

std::vector<Use> grad_uses(const Node& node, Use other) {
  return {write_slice(node.outputs[op::BatchNormGrad::kXGrad]),  read_slice(node.inputs[op::BatchNormGrad::kX]),
          read_whole(node.inputs[op::BatchNormGrad::kWeight]),   read_whole(node.inputs[op::BatchNormGrad::kMean]),
          read_whole(node.inputs[op::BatchNormGrad::kVariance]), other};
}

void add_direct_grads(const Node& node, TaskList& list, const Batch& batch, float eps) {
  const BatchBuckets buckets(
      batch.chunk, [&](int64_t samples) { return describe_norm_grad(batch.layout(samples), eps, given_statistics()); },
      {DNNL_ARG_DIFF_SRC, DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_DIFF_DST,
       DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT, DNNL_ARG_SHIFT},
      list.threads);
  const int64_t room = batch.vector_floats();
  Task task{describe(list.graph, node, kProvider), batch.samples,
            grad_uses(node, read_slice(node.inputs[op::BatchNormGrad::kGrad]))};
  const Partials partials = list.add_partials(task, to_size(batch.channels) * sizeof(Sums));
  task.scratch_floats = 2 * room + buckets.scratch_floats();
  task.run = [=](const Call& call) {
    float* const weight_grad = call.scratch;
    float* const bias_grad = weight_grad + room;
    auto* const sums = call.at<Sums>(kOther + 1);
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t /*samples*/) {
      const int64_t at = first * batch.sample_floats();
      // oneDNN 2.6 demands a shift too, which it does not read.
      primitive.run({call.at(kInputGrad) + at, call.at(kX) + at, call.at(kWeight), call.at(kMean), call.at(kVariance),
                     call.at(kOther) + at, weight_grad, bias_grad, call.at(kWeight)},
                    bias_grad + room);
      for (int64_t c = 0; c < batch.channels; ++c)
        sums[c] = {sums[c].first + weight_grad[c], sums[c].second + bias_grad[c]};
    });
  };
  list.add(std::move(task));
  add_totals(node, list, partials, batch.channels, std::identity());
}

void add_grad_through_statistics(const Node& node, TaskList& list, const Batch& batch, float eps) {
  Task task{TaskList::side_work(node, "through_statistics", "tarn", 3 * batch.samples * batch.sample_floats()),
            batch.samples, grad_uses(node, read_whole(node.outputs[op::BatchNormGrad::kWeightGrad]))};
  task.uses.push_back(read_whole(node.outputs[op::BatchNormGrad::kBiasGrad]));
  task.scratch_floats = 2 * batch.channels;
  task.run = [=](const Call& call) {
    const int64_t channels = batch.channels;
    float* const slopes = call.scratch;
    float* const offsets = slopes + channels;
    for (int64_t c = 0; c < channels; ++c) {
      const float deviation = std::sqrt(call.at(kVariance)[c] + eps);
      const float scale = call.at(kWeight)[c] / deviation / static_cast<float>(batch.count());
      slopes[c] = scale * call.at(kOther)[c] / deviation;
      offsets[c] = scale * call.at(kOther + 1)[c];
    }
    const float* const means = call.at(kMean);
    for (int64_t position = 0; position < call.count * batch.positions; ++position) {
      const float* const x = call.at(kX) + position * channels;
      float* const grad = call.at(kInputGrad) + position * channels;
      for (int64_t c = 0; c < channels; ++c) grad[c] -= (x[c] - means[c]) * slopes[c] + offsets[c];
    }
  };
  list.add(std::move(task));
}

}  // namespace

bool add_batch_norm(const Node& node, TaskList& list) {
  const auto* forward = node.as<op::BatchNorm>();
  const auto* backward = node.as<op::BatchNormGrad>();
  if (forward == nullptr && backward == nullptr) return false;
  const Batch batch(list.graph.input(node, 0).shape, list.threads);
  const auto eps = static_cast<float>(forward != nullptr ? forward->eps : backward->eps);
  if (forward != nullptr) {
    add_statistics(node, list, batch, eps);
    add_normalization(node, list, batch, eps);
  } else {
    add_direct_grads(node, list, batch, eps);
    add_grad_through_statistics(node, list, batch, eps);
  }
  return true;
}

}  // namespace tarn::cpu::onednn
