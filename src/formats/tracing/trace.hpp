#pragma once

#include <map>
#include <set>

#include "graph/operation.hpp"
#include "tarn/layers.hpp"

/// A model's inference as a flat list of layers. Those that a file can name stay whole, and all other work becomes a
/// layer for each operation.
namespace tarn::tracing {

/// The start of the names of the tensors that a model's code makes or captures, and that are no parameters of it.
constexpr std::string_view kConstantPrefix = "tarn.constant";

struct TracedLayer {
  std::string name;
  /// Its table, without the name and the inputs. An "operation" has only its type there.
  Setting table;
  std::vector<std::string> inputs{};
  std::optional<OperationLayerOptions> operation{};
  /// Whether the operation's sizes are a shape, in which some may follow the batch.
  bool has_shape = false;
  /// For a reduction along axes, the values that go into each result.
  int64_t terms = 0;
};

class Trace {
 public:
  /// Adds a layer with a new name in the present scope, and returns that.
  std::string add(const char* type, std::vector<std::string> inputs, const Setting& options = {});
  std::string add(OperationLayerOptions operation, std::vector<std::string> inputs, bool has_shape = false);
  const TracedLayer* find(const std::string& name) const;

  /// The layer that gives a tensor. A parameter or a constant gets one at first sight.
  std::string name_of(const Tensor& tensor);
  void give(const Tensor& tensor, std::string name);
  /// The first tensor so far with this size on an axis, and as many axes as `like`.
  std::optional<std::string> first_with(const Shape& like, int axis);

  void add_parameter(const NamedParameter& named);

  std::vector<TracedLayer> layers;
  std::vector<std::string> outputs;
  Shapes output_shapes;
  std::map<std::string, Array> constants;
  /// How often a window shrank an axis to size 1. Work along such an axis is left out of a trace.
  int64_t collapsed_axes = 0;
  /// The model's parameters that have been read outside the layers that stay whole.
  std::set<const Parameter*> loose_parameters;

  std::map<const Parameter*, NamedParameter> parameters;
  /// The names that new layers must avoid, and what theirs start with.
  std::set<std::string> taken;
  std::string scope;

 private:
  std::vector<std::pair<Tensor, std::string>> named_;
};

/// Adds the layers for an operation.
void translate(const Operation& operation, const Tensors& inputs, const Tensors& outputs, Trace& trace);

/// For each axis, the positions after the last window, which a transposed convolution has to add.
std::vector<int64_t> output_padding(const Window& window);

/// How files spell an instruction.
struct Spelling {
  /// In a `formula` layer. Fields 0 to 2 are the operands, and 3 is the constant.
  const char* text;
  /// The ONNX operator that takes the same operands, if there is one.
  const char* onnx = "";
};
Spelling spelling_of(const Instruction& instruction);

/// Adds `formula` layers for a program, and returns the name of each result.
std::vector<std::string> add_formulas(const Program& program, std::vector<std::string> inputs, Trace& trace);

/// Whether a layer may stay whole.
using StaysWhole = std::function<bool(const Layer&)>;

/// Traces a built model on inputs of these shapes.
Trace trace_model(Layer& model, const Shapes& inputs, const StaysWhole& stays_whole);

}  // namespace tarn::tracing
