// The three passes of a convolution as implicit GEMMs (im2col by indexing), and depthwise convolution.

#include <algorithm>
#include <numeric>

#include "devices/gpu/operations.hpp"
#include "devices/gpu/product.hpp"
#include "tensor/numbers.hpp"

namespace tarn::gpu {
namespace {

constexpr size_t kAxes = 3;
constexpr int64_t kDepthwiseLanes = 16;

/// The distance in floats between neighbours along each spatial axis, and between samples.
struct Pitches {
  Pitches(const Window& window, int64_t WindowAxis::*size, int64_t channels) : sample(channels) {
    for (size_t i = kAxes; i-- > 0;) {
      axes[i] = sample;
      sample *= window.axes[i].*size;
    }
  }

  std::array<int64_t, kAxes> axes{};
  int64_t sample;
};

/// The tensor that a product slides over. `frame` leads from its own positions to those that are stored.
struct Image {
  Place place;
  Window frame;
  Pitches pitches;

  /// Makes this A, with the first read at `origins`.
  void attach(Product& product, const std::array<int64_t, kAxes>& origins) const {
    product.a = place;
    for (size_t i = 0; i < kAxes; ++i) {
      product.bounds[i] = {origins[i] + frame.axes[i].before, frame.axes[i].output};
      product.a_start += product.bounds[i].origin * pitches.axes[i];
      product.rows[i + 1].a = product.rows[i + 1].position * pitches.axes[i];
      product.steps[i + 1].a = product.steps[i + 1].position * pitches.axes[i];
    }
  }
};

/// An axis of `size` positions, of which those from `lowest` to `highest` will be read.
struct Reads {
  int64_t size;
  int64_t lowest;
  int64_t highest;
};

/// For a CPU, copies an input into a frame of zeros if the reads leave it. A GPU tests each read instead.
Image image_of(Recipe& recipe, size_t input, const std::array<Reads, kAxes>& reads) {
  const Shape& shape = recipe.input_value(input).shape;
  Window frame{.axes = {}, .rank = kAxes};
  for (size_t i = 0; i < kAxes; ++i) {
    const int64_t before = recipe.for_cpu() ? std::max<int64_t>(-reads[i].lowest, 0) : 0;
    const int64_t after = recipe.for_cpu() ? std::max<int64_t>(reads[i].highest + 1 - reads[i].size, 0) : 0;
    frame.axes[i] = {
        .input = reads[i].size, .output = before + reads[i].size + after, .before = before, .after = after};
  }
  const Shape framed = frame.output_shape(shape.batch(), shape.channels());
  Image image{recipe.input(input), frame, {frame, &WindowAxis::output, shape.channels()}};
  if (framed.elements() == shape.elements()) return image;
  image.place = recipe.workspace(framed.elements());
  Call call{"pad", {"window", "depthwise"}, {recipe.input(input), image.place}};
  describe_window(call, frame);
  call.lanes = recipe.lanes_for(shape.channels());
  recipe.add_over(std::move(call), framed);
  return image;
}

/// Sets up what the forward pass and the weight gradient share: A is the input, read by output position and by tap.
void slide_over_input(Recipe& recipe, size_t input, const op::Convolution& conv, Product& product, Digits& positions,
                      Digits& taps, int64_t weight_pitch) {
  const int64_t group_inputs = conv.in_channels / conv.groups;
  const Pitches outputs(conv.window, &WindowAxis::output, conv.out_channels);
  const Pitches weights(conv.window, &WindowAxis::kernel, group_inputs * weight_pitch);
  std::array<Reads, kAxes> reads{};
  std::array<int64_t, kAxes> origins{};
  for (size_t i = 0; i < kAxes; ++i) {
    const WindowAxis& axis = conv.window.axes[i];
    origins[i] = axis.origin(0);
    reads[i] = {axis.input, origins[i], axis.origin(axis.output - 1) + axis.span() - 1};
    positions[i + 1] = {.size = axis.output, .other = outputs.axes[i], .position = axis.output > 1 ? axis.stride : 0};
    taps[i + 1] = {.size = axis.kernel, .other = weights.axes[i], .position = axis.kernel > 1 ? axis.dilation : 0};
  }
  const Image image = image_of(recipe, input, reads);
  image.attach(product, origins);
  positions.front() = {recipe.input_value(input).shape.batch(), image.pitches.sample, outputs.sample};
  taps.back() = {group_inputs, 1, weight_pitch};
  product.columns = conv.out_channels / conv.groups;
  product.groups = conv.groups;
  product.a_group = group_inputs;
}

/// The input positions `first`, `first + stride` and so on all meet the same taps, evenly spaced, so their gradient is
/// a dense convolution of the output's.
struct Phase {
  Phase(const WindowAxis& axis, int64_t first)
      : positions(ceil_div(axis.input - first, axis.stride)),
        period(axis.stride / std::gcd(axis.stride, axis.dilation)) {
    for (; first_tap < axis.kernel; ++first_tap) {
      const int64_t distance = first + axis.before - first_tap * axis.dilation;
      if (distance % axis.stride != 0) continue;
      taps = ceil_div(axis.kernel - first_tap, period);
      origin = distance / axis.stride;
      return;
    }
    first_tap = 0;
  }

  int64_t positions;
  int64_t period;
  int64_t first_tap = 0;
  int64_t taps = 0;
  /// The output position that meets the first position under the first tap.
  int64_t origin = 0;
};

void add_input_grad_phase(Recipe& recipe, const op::Convolution& conv, const Image& grad,
                          const std::array<int64_t, kAxes>& firsts) {
  const int64_t group_inputs = conv.in_channels / conv.groups;
  const int64_t group_outputs = conv.out_channels / conv.groups;
  const Pitches inputs(conv.window, &WindowAxis::input, conv.in_channels);
  const Pitches weights(conv.window, &WindowAxis::kernel, group_inputs);
  Product product{.a = {},
                  .b = recipe.input(op::ConvInputGrad::kWeight),
                  .c = recipe.output(0),
                  .columns = group_inputs,
                  .groups = conv.groups,
                  .a_group = group_outputs,
                  .b_group = group_outputs * weights.sample,
                  .c_group = group_inputs};
  product.rows.front() = {recipe.input_value(0).shape.batch(), grad.pitches.sample, inputs.sample};
  product.steps.back() = {group_outputs, 1, weights.sample};
  std::array<int64_t, kAxes> origins{};
  for (size_t i = 0; i < kAxes; ++i) {
    const WindowAxis& axis = conv.window.axes[i];
    const Phase phase(axis, firsts[i]);
    origins[i] = phase.origin;
    product.rows[i + 1] = {
        .size = phase.positions, .other = phase.positions > 1 ? axis.stride * inputs.axes[i] : 0, .position = 1};
    if (phase.taps > 1) {
      product.steps[i + 1] = {.size = phase.taps,
                              .other = phase.period * weights.axes[i],
                              .position = -phase.period * axis.dilation / axis.stride};
    }
    if (phase.taps == 0) product.steps.front().size = 0;
    product.b = product.b + phase.first_tap * weights.axes[i];
    product.c = product.c + firsts[i] * inputs.axes[i];
    product.fills_c = product.fills_c && phase.positions == axis.input;
  }
  grad.attach(product, origins);
  add_product(recipe, product);
}

bool is_depthwise(const op::Convolution& conv) {
  return conv.groups > 1 && conv.groups == conv.in_channels && conv.groups == conv.out_channels;
}

/// The call's parameters so far are the node's first input and its weights as [tap][channel].
Call depthwise_call(Recipe& recipe, std::string kernel, const op::Convolution& conv) {
  const Place weight = transposed(recipe, recipe.input(op::Conv::kWeight), conv.groups, conv.window.taps());
  Call call{std::move(kernel), {"window", "depthwise"}, {recipe.input(0), weight}};
  describe_window(call, conv.window);
  call.lanes = recipe.lanes_for(conv.groups, kDepthwiseLanes);
  return call;
}

void add_depthwise_weight_grad(Recipe& recipe, const op::Convolution& conv) {
  const Shape& grad = recipe.input_value(0).shape;
  const int64_t width = conv.window.axes.back().output;
  const Reduction reduction(recipe, grad.batch() * grad.positions() / width, conv.groups, width);
  const int64_t length = conv.groups * conv.window.taps();
  const Place target = reduction.parts() > 1 ? recipe.workspace(reduction.parts() * length) : recipe.output(0);
  Call call{"depthwise_weight_grad",
            {"window", "reduction", "depthwise"},
            {recipe.input(op::ConvWeightGrad::kGrad), recipe.input(op::ConvWeightGrad::kX), target}};
  describe_window(call, conv.window);
  reduction.describe(call);
  call.groups[0] *= conv.window.taps();
  recipe.add(call);
  if (reduction.parts() > 1) add_sum_of_parts(recipe, target, reduction.parts(), length, recipe.output(0));
}

}  // namespace

void add(Recipe& recipe, const op::Conv& conv) {
  const bool has_bias = recipe.inputs() > conv.kBias;
  if (is_depthwise(conv)) {
    Call call = depthwise_call(recipe, "depthwise", conv);
    call.parameters.insert(call.parameters.end(), {recipe.input(conv.kBias), recipe.output(0)});
    call.sizes.push_back({"HAS_BIAS", has_bias});
    recipe.add_over(std::move(call), recipe.output_value(0).shape);
    return;
  }
  const int64_t filter = conv.window.taps() * conv.in_channels / conv.groups;
  Product product{.a = {}, .b = recipe.input(conv.kWeight), .c = recipe.output(0), .b_column = filter};
  if (has_bias) product.bias = recipe.input(conv.kBias);
  if (recipe.for_cpu()) {
    product.b = transposed(recipe, product.b, conv.out_channels, filter);
    product.b_column = 1;
  }
  slide_over_input(recipe, 0, conv, product, product.rows, product.steps, recipe.for_cpu() ? conv.out_channels : 1);
  product.b_group = product.columns * product.b_column;
  product.c_group = product.columns;
  add_product(recipe, product);
}

void add(Recipe& recipe, const op::ConvInputGrad& conv) {
  if (is_depthwise(conv)) {
    Call call = depthwise_call(recipe, "depthwise_input_grad", conv);
    call.parameters.emplace_back(recipe.output(0));
    recipe.add_over(std::move(call), recipe.output_value(0).shape);
    return;
  }
  std::array<Reads, kAxes> reads{};
  std::array<int64_t, kAxes> phases{};
  for (size_t i = 0; i < kAxes; ++i) {
    const WindowAxis& axis = conv.window.axes[i];
    reads[i] = {axis.output, (axis.before - axis.span() + 1) / axis.stride,
                (axis.input - 1 + axis.before) / axis.stride};
    phases[i] = std::min(axis.stride, axis.input);
  }
  const Image grad = image_of(recipe, 0, reads);
  for (int64_t z = 0; z < phases[0]; ++z) {
    for (int64_t y = 0; y < phases[1]; ++y) {
      for (int64_t x = 0; x < phases[2]; ++x) add_input_grad_phase(recipe, conv, grad, {z, y, x});
    }
  }
}

void add(Recipe& recipe, const op::ConvWeightGrad& conv) {
  if (is_depthwise(conv)) {
    add_depthwise_weight_grad(recipe, conv);
    return;
  }
  const int64_t filter = conv.window.taps() * conv.in_channels / conv.groups;
  Product product{.a = {}, .b = recipe.input(conv.kGrad), .c = recipe.output(0), .c_column = filter};
  slide_over_input(recipe, 1, conv, product, product.steps, product.rows, 1);
  product.b_group = product.columns;
  product.c_group = product.columns * filter;
  add_product(recipe, product);
}

}  // namespace tarn::gpu
