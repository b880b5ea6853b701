#pragma once

#include "formats/onnx/model.hpp"
#include "graph/operation.hpp"
#include "tarn/window.hpp"

/// Layers as ONNX nodes. The import writes poolings and the normalisation again, to recognise them.
namespace tarn::onnx {

/// A tensor of the graph.
struct Edge {
  std::string name;
  Shape sample;
};

/// Collects the nodes of one layer. Each node and its output are named "LAYER/OPERATOR_NUMBER".
class Writer {
 public:
  /// With `for_any_size`, it prefers nodes that hold no spatial size to those that are plainer.
  explicit Writer(std::string layer, bool for_any_size = false)
      : layer_(std::move(layer)), for_any_size_(for_any_size) {}

  bool for_any_size() const { return for_any_size_; }

  /// Appends a node and returns the name of its output.
  std::string add(const std::string& op, std::vector<std::string> inputs, Attributes attributes = {});
  std::string constant(Array array) { return add("Constant", {}, {{"value", std::move(array)}}); }
  std::string number(double value) { return constant(Array({}, std::vector{static_cast<float>(value)})); }
  std::string list(const Ints& values) { return constant(Array({std::ssize(values)}, values)); }
  /// A constant that lies along one axis of tensors with this rank.
  std::string along(int axis, int rank, const std::vector<float>& values);
  std::string cast(const std::string& x, int64_t code) { return add("Cast", {x}, {{"to", code}}); }
  std::string reshape(const std::string& x, const Ints& sizes) { return add("Reshape", {x, list(sizes)}); }
  std::string reshape_like(const std::string& x, const std::string& other) {
    return add("Reshape", {x, add("Shape", {other})});
  }

  std::vector<Node>& nodes() { return nodes_; }

 private:
  std::string layer_;
  bool for_any_size_;
  std::vector<Node> nodes_;
};

/// The layer that the name of a Writer's node starts with.
inline std::string layer_of(const Node& node) { return node.name.substr(0, node.name.rfind('/')); }

/// The initializer of each of a layer's parameters.
using Initializers = std::map<std::string, std::string>;

/// Writes one call of a layer, in whole operators where there are such.
void write_layer(Writer& out, Layer& layer, const std::vector<Edge>& inputs, const Initializers& parameters);
/// Writes the operations that a layer runs in inference. Returns its outputs, of which the last node gives the first.
std::vector<Edge> write_recorded(Writer& out, Layer& layer, const std::vector<Edge>& inputs,
                                 const Initializers& parameters);

/// Adds `kernel_shape`, `strides`, `pads` and, where it matters, `dilations`.
Attributes window_attributes(const Window& window, Attributes attributes = {});

/// The attributes of a Resize.
Attributes resize_attributes(bool linear, bool align_corners);

/// A pooling layer, as the doc string of its last node records it: ONNX's operators lose some of its options.
struct Pooling {
  std::string type;
  /// For "max_unpool", those of its "max_pool".
  Setting options;
  /// The tensor that is pooled, and one sample's shape.
  std::string input;
  Shape sample;
  /// For "max_unpool", the tensor that is put back.
  std::string values{};

  Window window() const;
};

/// What starts the doc string of a pooling; TOML follows.
constexpr std::string_view kPoolingNote = "tarn.pooling = ";

/// The elements in the index tables that `write_pooling` may make.
int64_t table_elements(const Pooling& pooling);
void write_pooling(Writer& writer, const Pooling& pooling);
/// The same for the operation, without a note. Returns the name of its result.
std::string write_pool(Writer& writer, const std::string& x, const op::Pooling& pool);
/// Puts `values` back where the maxima of `input` are. It needs neither `type` nor `options`.
void write_unpool(Writer& writer, const Pooling& pooling, const Window& window);

/// The nodes that take raw values in the tensor `input` to normalised ones.
std::vector<Node> normalization_nodes(const std::string& input, const Shape& sample, const Normalization& by);

}  // namespace tarn::onnx
