// One function for each operation that a model file can say.

#include <algorithm>

#include "formats/tracing/trace.hpp"
#include "graph/graph.hpp"
#include "layers/spatial.hpp"
#include "tarn/pooling_layers.hpp"
#include "tensor/numbers.hpp"

namespace tarn::tracing {
namespace {

WindowOptions sliding_options(const Window& window) {
  WindowOptions options{.padding = Padding::same(), .dilation = {}};
  for (const WindowAxis& axis : axes_of(window)) {
    options.kernel_size.values.push_back(axis.kernel);
    options.stride.values.push_back(axis.stride);
    options.dilation.values.push_back(axis.dilation);
    options.padding.axes.emplace_back(axis.before, axis.after);
    options.ceil_mode |= axis.origin(axis.output - 1) + axis.span() > axis.input + axis.after;
  }
  return options;
}

template <class Options>
Setting pooling_table(const Window& window, Options options = {}) {
  const auto is_global = [](const WindowAxis& axis) {
    return axis == WindowAxis{axis.input, 1, axis.input, axis.input};
  };
  if (std::ranges::any_of(window.axes, &WindowAxis::adaptive) || std::ranges::all_of(window.axes, is_global)) {
    for (const WindowAxis& axis : axes_of(window)) options.output_size.values.push_back(axis.output);
  } else {
    const WindowOptions sliding = sliding_options(window);
    options.kernel_size = sliding.kernel_size;
    options.stride = sliding.stride;
    options.padding = sliding.padding;
    options.dilation = sliding.dilation;
    options.ceil_mode = sliding.ceil_mode;
  }
  return Schema::of(options).write();
}

class Translator {
 public:
  Translator(const Tensors& inputs, const Tensors& outputs, Trace& trace)
      : inputs_(inputs), outputs_(outputs), trace_(trace) {}

  void operator()(const op::Map& map) {
    if (!outputs_.front().is_symbolic()) fail("it changes a tensor in inference");
    if (const auto mean = as_mean(map.program))
      return give(trace_.add({.op = "mean", .axes = mean->operation->axes}, mean->inputs));
    for (size_t i = 0; const std::string& name : add_formulas(map.program, formula_inputs(map.shape), trace_))
      trace_.give(outputs_[i++], name);
  }

  void operator()(const op::Sum& sum) {
    for (size_t i = 0; const std::string& name : add_formulas(sum.program, formula_inputs(sum.shape), trace_))
      trace_.give(outputs_[i++], trace_.add({.op = sum.per_channel ? "channel_sums" : "sum"}, {name}));
  }

  void operator()(const op::Conv& conv) { add(convolution("conv", conv)); }

  void operator()(const op::ConvInputGrad& conv) {
    OperationLayerOptions options = convolution("conv_transpose", conv);
    std::ranges::copy(output_padding(conv.window), std::back_inserter(options.sizes));
    add(std::move(options));
  }

  void operator()(const op::MatMul& product) {
    add({.op = "matmul", .sizes = {product.transpose_a, product.transpose_b}});
  }
  void operator()(const op::BatchMatMul& product) { (*this)(static_cast<const op::MatMul&>(product)); }

  void operator()(const op::Pool& pool) {
    if (pool.kind == op::PoolKind::Max) {
      give(trace_.add(MaxPool::kType, names(), pooling_table<PoolOptions>(pool.window)));
    } else if (pool.kind == op::PoolKind::Lp) {
      give(trace_.add(LpPool::kType, names(), pooling_table(pool.window, LpPoolOptions{.norm_type = pool.norm})));
    } else if (pool.kind == op::PoolKind::Average) {
      AvgPoolOptions options{.count_include_pad = pool.divisor.count_include_pad};
      if (pool.divisor.fixed != 0) options.divisor_override = pool.divisor.fixed;
      give(trace_.add(AvgPool::kType, names(), pooling_table(pool.window, options)));
    } else {
      refuse(tarn::name_of(pool));
    }
  }

  void operator()(const op::Unpool& /*unpool*/) {
    const std::vector<std::string> from = names();
    give(trace_.add(MaxUnpool::kType, {from[0]}, Setting(Setting::Table{{"pool", encode(from[1])}})));
  }

  void operator()(const op::Softmax& /*softmax*/) { give(trace_.add(Softmax::kType, names())); }
  void operator()(const op::Concat& /*concat*/) {
    give(trace_.add(inputs_.size() > 1 ? Concat::kType : Identity::kType, names()));
  }

  void operator()(const op::Slice& slice) {
    NarrowOptions options{slice.first, output_shape().channels()};
    give(trace_.add(Narrow::kType, names(), Schema::of(options).write()));
  }

  void operator()(const op::Rearrange& rearrange) {
    if (!rearrange.order.empty())
      return add({.op = "permute", .axes = {rearrange.order.begin(), rearrange.order.end()}});
    add_shaped(output_shape().elements() > input_shape().elements() ? "expand" : "reshape", names());
  }

  /// Passes that follow each other become one layer again.
  void operator()(const op::Reduce& reduce) {
    OperationLayerOptions options{.op = reduce.is_max ? "max" : "sum"};
    std::vector<std::string> from = names();
    int64_t terms = reduce.span.length;
    if (const TracedLayer* before = reduction_named(from.front(), options.op)) {
      terms *= before->terms;
      options = *before->operation;
      from = before->inputs;
    }
    for (int axis = 0; axis < input_shape().rank(); ++axis) {
      if (input_shape()[axis] != output_shape()[axis]) options.axes.push_back(axis);
    }
    give(trace_.add(std::move(options), std::move(from)));
    trace_.layers.back().terms = terms;
  }

  void operator()(const op::Resample& resample) {
    OperationLayerOptions options{.axes = {resample.axis}};
    std::vector from{trace_.name_of(inputs_.front())};
    if (const auto* padding = std::get_if<op::AxisTerms::Padded>(&resample.terms->origin)) {
      options.op = "pad";
      options.sizes = {padding->sides.before, padding->sides.after};
      options.numbers = {resample.fill};
      options.mode = kPadModes.at(static_cast<size_t>(padding->mode));
    } else if (const auto* how = std::get_if<ops::Interpolation>(&resample.terms->origin)) {
      describe_resize(*how, resample.axis, options, from);
    } else {
      describe_gather(*resample.terms, options);
    }
    give(trace_.add(std::move(options), std::move(from)));
  }

  void operator()(const op::Lookup& lookup) {
    add({.op = inputs_[lookup.kIndices].shape().rank() == 1 ? "index_select" : "embedding"});
  }
  void operator()(const op::Cast& /*cast*/) {
    add({.op = outputs_.front().dtype() == DType::Int32 ? "to_int" : "to_float"});
  }

  /// The layer counts its own calls.
  void operator()(const op::Uniform& /*uniform*/) { add_shaped("uniform", {"input"}); }
  void operator()(const op::Increment& /*increment*/) {}

  template <class Other>
  void operator()(const Other& /*operation*/) {
    refuse(Other::kName);
  }

 private:
  [[noreturn]] static void refuse(std::string_view name) {
    fail("a model file has no layer for the operation {}", name);
  }

  const Shape& input_shape() const { return inputs_.front().shape(); }
  const Shape& output_shape() const { return outputs_.front().shape(); }

  const std::vector<std::string>& names() {
    while (names_.size() < inputs_.size()) names_.push_back(trace_.name_of(inputs_[names_.size()]));
    return names_;
  }

  /// A formula broadcasts by itself, and then at any size, if one of its inputs gives it the whole shape.
  void drop_expansions(const Shape& whole, std::vector<std::string>& all) const {
    std::vector<std::string> plain = all;
    bool has_whole = false;
    for (size_t i = 0; i < all.size(); ++i) {
      const TracedLayer* layer = trace_.find(all[i]);
      const bool is_expanded = layer != nullptr && layer->operation && layer->operation->op == "expand";
      if (is_expanded) plain[i] = layer->inputs.front();
      has_whole |= !is_expanded && inputs_[i].shape() == whole;
    }
    if (has_whole && outputs_.size() == 1) all = std::move(plain);
  }

  /// Beside a tensor with one channel, a vector would not say that it holds channels, so it gets all the axes.
  std::vector<std::string> formula_inputs(const Shape& whole) {
    const auto spreads = [&](const Tensor& input) { return broadcast_of(input.shape(), whole); };
    std::vector<std::string> all = names();
    drop_expansions(whole, all);
    if (std::ranges::count(inputs_, Broadcast::Position, spreads) == 0 && all == names()) return all;
    std::vector<int64_t> sizes(to_size(whole.rank()), 1);
    sizes[1] = whole.channels();
    for (size_t i = 0; i < all.size(); ++i) {
      if (spreads(inputs_[i]) == Broadcast::Channel)
        all[i] = trace_.add({.op = "reshape", .sizes = sizes}, {all[i]}, true);
    }
    return all;
  }

  /// A pooling's mask goes by the name of its values.
  void give(const std::string& name) {
    for (const Tensor& output : outputs_) trace_.give(output, name);
  }
  void add(OperationLayerOptions options) { give(trace_.add(std::move(options), names())); }
  void add_shaped(const char* op, std::vector<std::string> from) {
    give(trace_.add({.op = op, .sizes = {output_shape().begin(), output_shape().end()}}, std::move(from), true));
  }

  static OperationLayerOptions convolution(const char* op, const op::Convolution& conv) {
    const WindowOptions window = sliding_options(conv.window);
    return {.op = op,
            .sizes = {conv.groups},
            .stride = window.stride,
            .padding = window.padding,
            .dilation = window.dilation};
  }

  const TracedLayer* reduction_named(const std::string& name, const std::string& op) const {
    const TracedLayer* layer = trace_.find(name);
    return layer != nullptr && layer->terms > 0 && layer->operation->op == op ? layer : nullptr;
  }

  /// The sum that a program divides by the number of its terms. As a mean, it holds for inputs of any size.
  std::optional<TracedLayer> as_mean(const Program& program) {
    const TracedLayer* sum = reduction_named(names().front(), "sum");
    if (sum == nullptr) return std::nullopt;
    const Expr mean = inputs_.front() / static_cast<double>(sum->terms);
    return compile_formulas({&mean, 1}).program == program ? std::optional(*sum) : std::nullopt;
  }

  /// A size is taken to follow that of an earlier tensor, or else the input's. Tracing at other sizes checks that.
  void describe_resize(const ops::Interpolation& how, int axis, OperationLayerOptions& options,
                       std::vector<std::string>& from) {
    options.op = "resize";
    options.mode = !how.linear ? "nearest" : how.align_corners ? "aligned" : "linear";
    const int64_t size = output_shape()[axis];
    const int64_t factor = size / input_shape()[axis];
    const std::optional<std::string> like = trace_.first_with(output_shape(), axis);
    if (how.scale) {
      options.numbers = {*how.scale};
    } else if (like) {
      from.push_back(*like);
    } else if (size % input_shape()[axis] == 0) {
      options.numbers = {static_cast<double>(factor)};
    } else {
      options.sizes = {size};
    }
  }

  static void describe_gather(const op::AxisTerms& terms, OperationLayerOptions& options) {
    int32_t most = 1;
    for (size_t entry = 1; entry < terms.starts.size(); ++entry)
      most = std::max(most, terms.starts[entry] - terms.starts[entry - 1]);
    options.op = "gather";
    options.sizes = {most};
    for (size_t entry = 1; entry < terms.starts.size(); ++entry) {
      for (int32_t term = terms.starts[entry - 1]; term < terms.starts[entry - 1] + most; ++term) {
        options.sizes.push_back(term < terms.starts[entry] ? terms.sources[to_size(term)] : 0);
        options.numbers.push_back(term < terms.starts[entry] ? terms.weights[to_size(term)] : 0);
      }
    }
  }

  const Tensors& inputs_;
  const Tensors& outputs_;
  Trace& trace_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<int64_t> output_padding(const Window& window) {
  std::vector<int64_t> sizes;
  for (const WindowAxis& axis : axes_of(window))
    sizes.push_back(axis.input + axis.after - axis.origin(axis.output - 1) - axis.span());
  return sizes;
}

void translate(const Operation& operation, const Tensors& inputs, const Tensors& outputs, Trace& trace) {
  std::visit(Translator(inputs, outputs, trace), operation);
}

}  // namespace tarn::tracing
