#pragma once

#include <functional>
#include <set>

#include "formats/onnx/builder.hpp"
#include "tarn/layers.hpp"
#include "tarn/onnx.hpp"
#include "tensor/fail.hpp"

/// The import visits each node once, in order. A node on constants is computed; any other adds imported layers or
/// changes the last one. A node that fails is only marked, since a later node may turn out to end a pattern that covers
/// it. Any that no pattern covers is the error.
namespace tarn::onnx {

/// The result of a node that failed, or of any that depends on it.
struct Refusal {
  std::shared_ptr<const std::string> message;
};

using Value = std::variant<Constant, Variable, Refusal>;

class Translation : public Builder {
 public:
  /// Takes the model's initializers. `samples` are for the first inputs, if their shapes are open.
  Translation(Model& model, const std::vector<Ints>& samples);

  /// Treats the result of these nodes as the input, if the graph starts with them and reads the input nowhere else.
  bool skip_prefix(const std::vector<Node>& nodes);
  ModelDefinition run();

  const Value& value(const std::string& name) const;
  /// The tensor as a layer's output. A constant gets a layer.
  Variable variable(const std::string& name);
  /// The node that makes a tensor, if it has been visited and has this operator.
  const Node* made_by(const std::string& name, std::string_view op) const;
  /// The nodes so far, the present one included.
  const std::vector<const Node*>& visited() const { return visited_; }
  /// Says that a pattern stands for this node.
  void cover(const Node& node) { refusals_.erase(&node); }

  const Model& model;
  /// What was guessed, for the user.
  std::vector<std::string> notes;

 private:
  void add_input(const Endpoint& input, const Ints& given);
  void count_uses(const std::vector<Node>& nodes);
  void visit(const Node& node);
  std::vector<Value> evaluate(const Node& node);
  /// Visits the branch of an If that its constant condition chooses.
  std::vector<Value> visit_branch(const Node& node);
  size_t output_slot(const std::string& name);
  size_t readers(const std::string& name) const;

  std::map<std::string, Value> values_;
  std::map<std::string, const Node*> makers_;
  std::map<std::string, size_t> readers_;
  std::map<const Node*, Refusal> refusals_;
  std::vector<const Node*> visited_;
  size_t first_node_ = 0;
};

/// The branch of an If whose condition is a constant.
const Subgraph& chosen_branch(Translation& graph, const Node& node);

/// A node being translated. It notes which attributes were read, so that none is ignored.
class Call {
 public:
  Call(Translation& owner, const Node& current, size_t wanted = 0) : graph(owner), node(current), output(wanted) {}

  bool has(size_t input) const { return input < node.inputs.size() && !node.inputs[input].empty(); }
  /// The name of an input. Throws if it is left out.
  const std::string& input(size_t index) const;
  bool is_constant(size_t index) const { return std::holds_alternative<Constant>(graph.value(input(index))); }
  const Constant& constant(size_t index) const;
  const Array& array(size_t index) const { return *constant(index).array; }
  /// A constant that must be one number.
  double scalar(size_t index) const;
  /// A float32 copy of a constant, which must have this shape.
  Array weights(size_t index, const Shape& shape) const;
  /// The sizes of any input, with the batch.
  Ints sizes(size_t index) const;
  Variable variable(size_t index = 0) const { return graph.variable(input(index)); }
  std::vector<Variable> variables() const;
  /// The attribute "axis", for the first input.
  size_t axis(int64_t fallback);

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

  /// Adds a layer on the first input that keeps its shape.
  Variable apply(const std::string& type, Setting::Table options = {}) const {
    return graph.apply(variable(), type, std::move(options));
  }

  Translation& graph;
  const Node& node;
  /// Which of the node's outputs is wanted.
  size_t output;

 private:
  std::set<std::string> read_;
};

/// An axis counted from the front. Throws if a tensor of this rank has none such.
size_t axis_in(int64_t axis, size_t rank);
/// The shortest decimal that gives this float32: 1e-5, not 9.99999974e-6.
double shortest(double value);
/// One number if all are equal, otherwise the list.
Setting per_axis(const Ints& values);
Setting padding_setting(const std::vector<Padding::Sides>& axes);

/// The operators that become layers, and those that are computed on constants.
using Operators = std::map<std::string, std::function<Variable(Call&)>>;
const Operators& layer_operators();
const std::map<std::string, Array (*)(Call&)>& constant_operators();

/// The parts of the first of those tables.
Operators elementwise_operators();
Operators movement_operators();
Operators normalization_operators();
Operators product_operators();
Operators resizing_operators();
Operators window_operators();

/// The sizes after a Reshape, Flatten, Squeeze or Unsqueeze.
Ints reshaped_sizes(Call& call);
/// The sizes after an Expand or a Tile.
Ints repeated_sizes(Call& call);
/// The scalar that a ConstantOfShape repeats.
Array fill_value(Call& call);
/// The type that a Cast or a CastLike gives.
DType cast_target(Call& call);
/// The sizes that two tensors broadcast to.
Ints broadcast_sizes(const Ints& first, const Ints& second);
/// The axes that a ReduceSum or one of its kind takes, from the last.
std::set<size_t, std::greater<>> reduced_axes(Call& call);
/// The order of a Transpose.
Ints transposition(Call& call);

/// What a Slice or a Split keeps of one axis.
struct Cut {
  size_t axis;
  int64_t first;
  int64_t count;
  int64_t step = 1;
};
/// The bounds are as in Python.
Cut cut_between(size_t axis, int64_t size, int64_t start, int64_t end, int64_t step = 1);
std::vector<Cut> cuts_of(Call& call);
/// The entries that a Gather takes along its axis, counted from the front, and the sizes of its result.
struct Selection {
  size_t axis;
  Ints indices;
  Ints sizes;
};
Selection selection_of(Call& call);

/// ONNX lists the padding before each axis, then that after each.
std::vector<Padding::Sides> sides_of(const Ints& pads, size_t axes);
/// If `x` is the output of a `pad`, its options, with an entry for each axis.
std::optional<PadOptions> padding_of(const Builder& graph, const Variable& x);

/// Gives tensors one rank and one place for the batch. A constant that repeats itself for each sample keeps one's
/// share.
void align(Builder& graph, std::vector<Variable>& parts);
/// `x`, repeated along axes of size 1. `sizes` are one sample's.
Variable expanded(Builder& graph, const Variable& x, const Ints& sizes);
Variable narrowed(Builder& graph, Variable x, const Cut& cut);
/// `x` with these entries along an axis, as the layer `gather` takes them.
Variable gathered(Builder& graph, const Variable& x, size_t axis, const Ints& indices, int64_t terms = 1,
                  const std::vector<double>& weights = {});
/// The formula in which "{0}", "{1}" and "{2}" stand for the operands, which broadcast.
Variable formula(Builder& graph, std::string_view text, std::vector<Variable> operands);
/// "add", "sub" or "mul". A constant may become the missing bias, or a normalisation's weight, of the layer before.
Variable arithmetic(Builder& graph, const std::string& type, const Variable& a, const Variable& b);

/// The whole import, after parsing.
ImportedModel import_model(Model model, const Device& device, const OnnxImportOptions& options);

/// The layer for a group of nodes that ends with this one, if they form one.
std::optional<Variable> match_pattern(Translation& graph, const Node& node);

}  // namespace tarn::onnx
