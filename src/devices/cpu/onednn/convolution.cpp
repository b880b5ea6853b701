// The three passes of a convolution, on a few samples at a time.
//
// Activations stay channels-last, so they are never reordered. Weights go into the layout that oneDNN asks for, once
// per step. oneDNN overwrites a weight gradient, so each chunk's is added to the thread's sum.

#include "devices/cpu/kernels/convolution.hpp"

#include <algorithm>

#include "devices/cpu/onednn/geometry.hpp"
#include "devices/cpu/onednn/kernels.hpp"

namespace tarn::cpu::onednn {
namespace {

constexpr auto kAlgorithm = dnnl::algorithm::convolution_direct;
/// Output positions in a chunk: enough to pay for a call and for reading the weights.
constexpr int64_t kDataPassPositions = 2048;
/// More, since each chunk also reorders and adds a whole weight gradient.
constexpr int64_t kWeightGradPositions = 8192;

/// Describes the passes for any number of samples and any layout of the weights.
class Passes {
 public:
  Passes(const op::Convolution& conv, Geometry geometry) : conv_(conv), geometry_(std::move(geometry)) {}

  Layout plain_weights() const {
    const Dims outer =
        conv_.groups > 1 ? Dims{conv_.groups, conv_.out_channels / conv_.groups} : Dims{conv_.out_channels};
    return channels_last(outer, conv_.in_channels / conv_.groups, geometry_.kernel);
  }

  /// Lets oneDNN choose.
  Layout any_weights() const {
    Dims sizes{conv_.out_channels / conv_.groups, conv_.in_channels / conv_.groups};
    if (conv_.groups > 1) sizes.insert(sizes.begin(), conv_.groups);
    sizes.insert(sizes.end(), geometry_.kernel.begin(), geometry_.kernel.end());
    return {sizes, DataType::f32, dnnl::memory::format_tag::any};
  }

  auto forward(int64_t samples, const Layout& weights, bool has_bias = false) const {
    const Layout bias = has_bias ? channels_last({}, conv_.out_channels, {}) : Layout();
    return describe_forward<dnnl::convolution_forward>(dnnl::prop_kind::forward_training, kAlgorithm, x(samples),
                                                       weights, bias, y(samples), geometry_.strides, geometry_.gaps,
                                                       geometry_.before, geometry_.after);
  }

  /// `Op` is the gradient of the input or of the weights.
  template <class Op>
  auto backward(int64_t samples, const Layout& weights) const {
    return describe_backward<Op>(forward(samples, any_weights()), kAlgorithm, x(samples), weights, y(samples),
                                 geometry_.strides, geometry_.gaps, geometry_.before, geometry_.after);
  }

 private:
  Layout x(int64_t samples) const { return channels_last({samples}, conv_.in_channels, geometry_.input); }
  Layout y(int64_t samples) const { return channels_last({samples}, conv_.out_channels, geometry_.output); }

  op::Convolution conv_;
  Geometry geometry_;
};

int64_t sample_floats(const GraphValue& value) { return value.shape.sample().elements(); }

/// The buffer that holds the node's weights in `layout`.
BufferId weights_in(const Layout& layout, const Node& node, TaskList& list, const Passes& passes) {
  if (layout == passes.plain_weights()) return node.inputs[op::Conv::kWeight];
  const Primitive reorder = make_reorder(passes.plain_weights(), layout, 1);
  const auto run = [reorder](const float* weights, int64_t /*part*/, float* packed, float* scratch) {
    reorder.run({weights, packed}, scratch);
  };
  return add_packing(node, list, {1, floats_of(layout), reorder.scratch_floats(), run}, kProvider);
}

void add_pass(const Node& node, TaskList& list, const Passes& passes, int64_t chunk) {
  const bool forward = node.as<op::Conv>() != nullptr;
  const bool has_bias = node.inputs.size() > 2;
  const auto pass = [&](int64_t samples, const Layout& weights) -> dnnl::primitive_desc_base {
    if (forward) return passes.forward(samples, weights, has_bias);
    return passes.backward<dnnl::convolution_backward_data>(samples, weights);
  };
  const Layout layout = pass(chunk, passes.any_weights()).weights_desc(0);
  std::vector arguments{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST, forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC,
                        DNNL_ARG_WEIGHTS};
  if (has_bias) arguments.push_back(DNNL_ARG_BIAS);
  const BatchBuckets buckets(
      chunk, [&](int64_t samples) { return pass(samples, layout); }, arguments, list.threads);

  Task task{describe(list.graph, node, kProvider), list.graph.input(node, 0).shape.batch()};
  task.uses = {read_slice(node.inputs[0]), write_slice(node.outputs[0]),
               read_whole(weights_in(layout, node, list, passes))};
  if (has_bias) task.uses.push_back(read_whole(node.inputs[op::Conv::kBias]));
  task.scratch_floats = buckets.scratch_floats();
  task.grain.units = chunk;
  task.run = [buckets, source = sample_floats(list.graph.input(node, 0)),
              result = sample_floats(list.graph.output(node, 0))](const Call& call) {
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t /*samples*/) {
      primitive.run({call.at(0) + first * source, call.at(1) + first * result, call.at(2), call.at(3)}, call.scratch);
    });
  };
  list.add(std::move(task));
}

WeightGrad weight_grad(const Node& node, const TaskList& list, const Passes& passes, int64_t chunk) {
  using Op = dnnl::convolution_backward_weights;
  const Layout layout = passes.backward<Op>(chunk, passes.any_weights()).diff_weights_desc();
  const BatchBuckets buckets(
      chunk, [&](int64_t samples) { return passes.backward<Op>(samples, layout); },
      {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS}, list.threads);
  std::optional<Primitive> reorder;
  if (layout != passes.plain_weights()) reorder = make_reorder(layout, passes.plain_weights(), list.threads);

  const int64_t count = list.graph.output(node, 0).shape.elements();
  const int64_t plain_at = reorder ? floats_of(layout) : 0;
  const int64_t scratchpad_at = plain_at + floats_of(passes.plain_weights());
  const int64_t scratchpad_floats = std::max(buckets.scratch_floats(), reorder ? reorder->scratch_floats() : 0);
  WeightGrad method{count, scratchpad_at + scratchpad_floats, {chunk}};
  method.add_positions = [=, isa = list.isa, grad = sample_floats(list.graph.input(node, 0)),
                          x = sample_floats(list.graph.input(node, op::ConvWeightGrad::kX)),
                          positions = list.graph.input(node, 0).shape.positions()](const Call& call,
                                                                                   const Carry& carry) {
    buckets.cover(call.count, [&](const Primitive& primitive, int64_t first, int64_t samples) {
      primitive.run({call.at(0) + first * grad, call.at(1) + first * x, call.scratch}, call.scratch + scratchpad_at);
      if (reorder) reorder->run({call.scratch, call.scratch + plain_at}, call.scratch + scratchpad_at);
      simd::copy_matrix(isa, {call.scratch + plain_at, 1, count, 0}, {call.at(2), 0, true});
      carry.count(samples * positions);
    });
  };
  method.finish = plain_sums(list.isa, sample_floats(list.graph.output(node, 0)));
  return method;
}

}  // namespace

bool add_convolution(const Node& node, TaskList& list) {
  const op::Convolution* conv = node.as<op::Conv>();
  if (conv == nullptr) conv = node.as<op::ConvInputGrad>();
  const bool is_data_pass = conv != nullptr;
  if (!is_data_pass) conv = node.as<op::ConvWeightGrad>();
  const auto geometry = conv != nullptr ? geometry_of(conv->window) : std::nullopt;
  if (!geometry) return false;

  const Passes passes(*conv, *geometry);
  const int64_t chunk =
      chunk_size((is_data_pass ? kDataPassPositions : kWeightGradPositions) / conv->window.output_positions(),
                 list.graph.input(node, 0).shape.batch(), list.threads);
  if (is_data_pass) {
    add_pass(node, list, passes, chunk);
  } else {
    add_weight_grad(node, list, weight_grad(node, list, passes, chunk), kProvider, conv->window);
  }
  return true;
}

}  // namespace tarn::cpu::onednn
