// Runs every model in ONNX's test data that pools or unpools.

#include <doctest/doctest.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>

#include "support/devices.hpp"
#include "tarn/pooling.hpp"

namespace tarn::test {
namespace {

namespace fs = std::filesystem;
using Arrays = std::vector<Array>;
using Numbers = std::vector<int64_t>;

template <class Message>
Message read_message(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  Message message;
  REQUIRE_MESSAGE(message.ParseFromIstream(&file), path.string());
  return message;
}

Array read_array(const fs::path& path) {
  const std::map<int, DType> types{{onnx::TensorProto::FLOAT, DType::Float32},
                                   {onnx::TensorProto::UINT8, DType::UInt8},
                                   {onnx::TensorProto::INT64, DType::Int64}};
  const auto tensor = read_message<onnx::TensorProto>(path);
  return {Shape(Numbers(tensor.dims().begin(), tensor.dims().end())), types.at(tensor.data_type()),
          std::as_bytes(std::span(tensor.raw_data()))};
}

/// A node's attributes. Each is taken once, so that one which nothing reads is noticed.
class Attributes {
 public:
  explicit Attributes(const onnx::NodeProto& node) {
    for (const auto& attribute : node.attribute()) left_[attribute.name()] = attribute;
  }

  onnx::AttributeProto take(const std::string& name) {
    const auto entry = left_.extract(name);
    return entry ? entry.mapped() : onnx::AttributeProto();
  }
  Numbers list(const std::string& name, const Numbers& fallback = {}) {
    const auto attribute = take(name);
    return attribute.ints().empty() ? fallback : Numbers(attribute.ints().begin(), attribute.ints().end());
  }
  bool all_taken() const { return left_.empty(); }

 private:
  std::map<std::string, onnx::AttributeProto> left_;
};

WindowOptions window_of(Attributes& attributes, const Shape& input) {
  const auto rank = static_cast<size_t>(input.rank() - 2);
  WindowOptions options{.padding = Padding::same(), .ceil_mode = attributes.take("ceil_mode").i() != 0};
  options.kernel_size.values = attributes.list("kernel_shape");
  options.stride.values = attributes.list("strides", Numbers(rank, 1));
  options.dilation.values = attributes.list("dilations", Numbers(rank, 1));
  const Numbers pads = attributes.list("pads", Numbers(2 * rank, 0));
  const std::string auto_pad = attributes.take("auto_pad").s();
  if (auto_pad == "SAME_LOWER") {
    const Window upper = pooling_window(options, input);
    for (const WindowAxis& axis : std::span(upper.axes).last(rank)) {
      options.padding.axes.emplace_back(axis.after, axis.before);
    }
  } else if (auto_pad != "SAME_UPPER") {
    for (size_t i = 0; i < rank; ++i) options.padding.axes.emplace_back(pads[i], pads[rank + i]);
  }
  return options;
}

Array unpool(Attributes& attributes, const Arrays& inputs) {
  const Tensor x(device(), inputs[0]);
  const WindowOptions options = window_of(attributes, x.shape());
  Shape smallest = x.shape();
  for (size_t i = 0; i < options.padding.axes.size(); ++i) {
    const int axis = static_cast<int>(i) + 2;
    const int64_t padded = (smallest[axis] - 1) * options.stride.values[i] + options.kernel_size.values[i];
    smallest = smallest.with(axis, padded - options.padding.axes[i].before - options.padding.axes[i].after);
  }
  // The indices count in the smallest input that gives `x`, even when a larger output shape is asked for.
  const TensorView mask = mask_from_indices(x, inputs[1], pooling_window(options, smallest), IndexConvention::Onnx);
  const Shape output = inputs.size() > 2 ? Shape(inputs[2].values<int64_t>()) : smallest;
  return max_unpool(x, mask.tensor().as_mask_of(std::make_shared<Window>(pooling_window(options, output)))).read();
}

/// PyTorch exported its one-dimensional averages as two-dimensional ones between these two.
Array change_rank(const Array& x, const Numbers& axes, bool squeeze) {
  REQUIRE(axes.size() == 1);
  Numbers sizes(x.shape().begin(), x.shape().end());
  squeeze ? sizes.erase(sizes.begin() + axes[0]) : sizes.insert(sizes.begin() + axes[0], 1);
  return {Shape(sizes), x.dtype(), x.bytes()};
}

Arrays run_node(const onnx::NodeProto& node, Attributes& attributes, const Arrays& inputs) {
  const std::string& type = node.op_type();
  if (type == "Squeeze" || type == "Unsqueeze")
    return {change_rank(inputs[0], attributes.list("axes"), type == "Squeeze")};
  if (type == "MaxUnpool") return {unpool(attributes, inputs)};
  const Tensor x(device(), inputs[0]);
  const WindowOptions window =
      type.starts_with("Global") ? WindowOptions{.output_size = 1} : window_of(attributes, x.shape());
  if (type.ends_with("AveragePool"))
    return {avg_pool(x, window, {attributes.take("count_include_pad").i() != 0}).read()};
  if (type.ends_with("LpPool")) {
    const int64_t p = attributes.take("p").i();
    return {lp_pool(x, window, p != 0 ? static_cast<double>(p) : 2).read()};
  }
  REQUIRE_MESSAGE(type.ends_with("MaxPool"), type);
  const bool column_major = attributes.take("storage_order").i() != 0;
  if (node.output_size() == 1) return {max_pool(x, window).read()};
  const auto [y, mask] = max_pool_with_mask(x, window);
  return {y.read(), mask_indices(mask, column_major ? IndexConvention::OnnxColumnMajor : IndexConvention::Onnx)};
}

void check_equal(const Array& actual, const Array& expected) {
  REQUIRE(actual.shape() == expected.shape());
  REQUIRE(actual.dtype() == expected.dtype());
  const double tolerance = is_floating(expected.dtype()) ? 1e-6 : 0;
  CHECK(std::ranges::equal(actual.to_vector<double>(), expected.to_vector<double>(),
                           [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); }));
}

void run_data_set(const onnx::GraphProto& graph, const fs::path& folder) {
  const auto file = [&](const std::string& kind, int i) {
    return read_array(folder / (kind + std::to_string(i) + ".pb"));
  };
  std::map<std::string, Array> values;
  for (int i = 0; i < graph.input_size(); ++i) values[graph.input(i).name()] = file("input_", i);
  for (const onnx::NodeProto& node : graph.node()) {
    Arrays inputs;
    for (const std::string& name : node.input()) inputs.push_back(values.at(name));
    Attributes attributes(node);
    const Arrays outputs = run_node(node, attributes, inputs);
    CHECK(attributes.all_taken());
    for (int i = 0; i < node.output_size(); ++i) values[node.output(i)] = outputs.at(static_cast<size_t>(i));
  }
  for (int i = 0; i < graph.output_size(); ++i) check_equal(values.at(graph.output(i).name()), file("output_", i));
}

bool pools(const onnx::NodeProto& node) { return node.op_type().ends_with("Pool") || node.op_type() == "MaxUnpool"; }

}  // namespace

TEST_CASE("ONNX's pooling and unpooling cases") {
  int cases = 0;
  for (const fs::path& path : fs::recursive_directory_iterator(TARN_ONNX_TESTDATA)) {
    if (path.filename() != "model.onnx") continue;
    const auto model = read_message<onnx::ModelProto>(path);
    if (std::ranges::none_of(model.graph().node(), pools)) continue;
    for (const auto& folder : fs::directory_iterator(path.parent_path())) {
      if (!folder.is_directory()) continue;
      INFO(folder.path().string());
      run_data_set(model.graph(), folder.path());
      ++cases;
    }
  }
  MESSAGE(cases, " cases");
  CHECK(cases >= 50);  // as many as ONNX 1.12 has
}

}  // namespace tarn::test
