#pragma once

#include <memory>
#include <set>

#include "formats/onnx/draft.hpp"
#include "tarn/onnx.hpp"
#include "tarn/window.hpp"
#include "tensor/fail.hpp"

/// The import visits each node once, in order. A node on constants is computed; one on the input's descendants adds a
/// layer to a draft or changes the last one. A node that fails is only marked, since a later node may turn out to end a
/// pattern, such as GELU, that covers it. Any that no pattern covers is the error.
namespace tarn::onnx {

/// A name as later values carry it along. A longer one would be copied for each node that follows.
inline std::string carried(const std::string& name) { return name.substr(0, 256); }

struct Constant {
  std::shared_ptr<const Array> array;
  /// That of the initializer it was made from, if any.
  std::string name{};
};

/// A Pad that waits for a convolution or a pooling to take it over.
struct PendingPad {
  std::vector<Padding::Sides> axes;
  double fill = 0;
  std::string node;
};

/// A tensor that depends on the input. Its first axis is the batch.
struct Flow {
  /// The draft's layer that computes it.
  size_t slot = 0;
  /// One sample's shape in the graph. It differs from the layer's after a Reshape or a Pad.
  Shape shape;
  /// Whether nothing else reads the layer, so that its weights may still change.
  bool exclusive = true;
  std::optional<PendingPad> pad{};
  /// After an Expand, the slot of the smaller tensor, which `add` and `mul` spread themselves.
  std::optional<size_t> unexpanded{};
};

/// The result of a node that failed, or of any that depends on it.
struct Refusal {
  std::shared_ptr<const std::string> message;
};

using Value = std::variant<Constant, Flow, Refusal>;

class Translation {
 public:
  /// Takes the model's initializers. `sample` is for an input whose shape is open.
  Translation(Model& model, const Ints& sample);

  const Shape& sample() const { return draft.front().shape; }
  /// Treats the result of these nodes as the input, if the graph starts with them and reads the input nowhere else.
  bool skip_prefix(const std::vector<Node>& nodes);
  FinishedDraft run();

  const Value& value(const std::string& name) const;
  /// The tensor as it stands. Throws unless it depends on the input.
  Flow view(const std::string& name) const;
  /// The same as the output of a layer, which is added if a Reshape or a Pad is pending.
  Flow flow(const std::string& name);
  /// The node that makes a tensor, if it has been visited and has this operator.
  const Node* made_by(const std::string& name, std::string_view op) const;
  /// The nodes up to and including `last`.
  std::span<const Node> nodes_through(const Node& last) const { return {model.nodes.data(), &last + 1}; }
  /// Says that a pattern stands for this node.
  void cover(const Node& node) { refusals_.erase(&node); }

  Flow add(DraftLayer layer);
  /// `x * scale + shift`, each given for every channel or empty. It goes into the weights of x's layer if it can.
  Flow scale_and_shift(const Flow& x, const std::vector<float>& scale, const std::vector<float>& shift);
  /// To be called before making an array, so that memory and time stay in proportion to the file.
  void spend(int64_t elements);

  const Model& model;
  Draft draft;
  /// The batch size in shape computations: the file's own, or one that no other size is likely to equal.
  int64_t batch = 1'000'003;

 private:
  void visit(const Node& node);
  Value evaluate(const Node& node);
  Flow channelwise_conv(const Flow& x);
  size_t readers(const std::string& name) const;

  std::map<std::string, Value> values_;
  std::map<std::string, const Node*> makers_;
  std::map<std::string, size_t> readers_;
  std::map<const Node*, Refusal> refusals_;
  size_t first_node_ = 0;
  int64_t budget_ = 0;
};

/// A node being translated. It notes which attributes were read, so that none is ignored.
class Call {
 public:
  Call(Translation& owner, const Node& current) : graph(owner), node(current) {}

  bool has(size_t input) const { return input < node.inputs.size() && !node.inputs[input].empty(); }
  /// The name of an input. Throws if it is left out.
  const std::string& input(size_t index) const;
  bool is_constant(size_t index) const { return std::holds_alternative<Constant>(graph.value(input(index))); }
  const Constant& constant(size_t index) const;
  const Array& array(size_t index) const { return *constant(index).array; }
  /// A float32 copy of a constant, which must have this shape.
  Array weights(size_t index, const Shape& shape) const;
  /// "fc" for a constant named "fc.weight"; otherwise empty.
  std::string owner_of(size_t index) const;
  /// The sizes of any input, with the batch.
  Ints sizes(size_t index) const;
  Flow flow(size_t index = 0) const { return graph.flow(input(index)); }

  template <class T>
  const T* find(const std::string& name) {
    const auto entry = node.attributes.find(name);
    if (entry == node.attributes.end()) return nullptr;
    if (!std::holds_alternative<T>(entry->second)) fail("the attribute {} has the wrong type", name);
    read_.insert(name);
    return &std::get<T>(entry->second);
  }
  template <class T>
  T get(const std::string& name, const T& fallback) {
    const T* value = find<T>(name);
    return value != nullptr ? *value : fallback;
  }
  int64_t integer(const std::string& name, int64_t fallback) { return get(name, fallback); }
  std::string word(const std::string& name, const std::string& fallback) { return get(name, fallback); }
  /// A list that newer operator sets take as an input, and older ones as an attribute.
  Ints list(size_t index, const std::string& name);
  /// The same for a number.
  double number(size_t index, const std::string& name, double fallback);
  double number(const std::string& name, double fallback) { return number(node.inputs.size(), name, fallback); }
  /// Throws unless the attribute is absent or has this value.
  void expect(const std::string& name, int64_t value);
  /// For attributes that do not bear on the result.
  void ignore(std::initializer_list<const char*> names) { read_.insert(names.begin(), names.end()); }
  void check_all_read() const;

  /// Adds a layer on `x` that keeps its shape.
  Flow apply(const Flow& x, const std::string& type, Setting::Table options = {}) const;

  Translation& graph;
  const Node& node;

 private:
  std::set<std::string> read_;
};

/// Throws unless a layer can take samples of this shape.
void check_sample(const Shape& sample);
/// An axis counted from the front. Throws if a tensor of this rank has none such.
size_t axis_in(int64_t axis, size_t rank);
/// The shortest decimal that gives this float32: 1e-5, not 9.99999974e-6.
double shortest(double value);
/// One number if all are equal, otherwise the list.
Setting per_axis(const Ints& values);
Setting padding_setting(const std::vector<Padding::Sides>& axes);

/// The operators that become layers, and those that are only computed on constants.
using Operators = std::map<std::string, Flow (*)(Call&)>;
const Operators& layer_operators();
const std::map<std::string, Array (*)(Call&)>& constant_operators();

/// The sizes after a Reshape, Flatten, Squeeze or Unsqueeze.
Ints reshaped_sizes(Call& call);
/// The type that a Cast or a CastLike gives.
DType cast_target(Call& call);
/// The sizes that two tensors broadcast to.
Ints broadcast_sizes(const Ints& first, const Ints& second);
/// A copy with its axes in another order.
Array transposed(Translation& graph, const Array& array, const Ints& order);

Flow import_conv(Call& call);
Flow import_pool(Call& call);
Flow import_global_pool(Call& call);
Flow import_reduce(Call& call);
Flow import_pad(Call& call);
Flow import_resize(Call& call);

/// The whole import, after parsing.
ImportedModel import_model(Model model, const Device& device, const OnnxImportOptions& options);

/// The layer for a group of nodes that ends with this one, if they form one.
std::optional<Flow> match_pattern(Translation& graph, const Node& node);

}  // namespace tarn::onnx
