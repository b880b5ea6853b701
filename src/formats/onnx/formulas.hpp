#pragma once

#include "formats/onnx/writer.hpp"

/// Writing ONNX nodes as formulas, for what goes before and after a model.
namespace tarn::onnx {

/// A tensor of the graph, whose functions append nodes. Arithmetic is on floats, and broadcasts.
class Formula {
 public:
  Formula(Writer& writer, std::string own_name) : name(std::move(own_name)), writer_(&writer) {}

  /// The result of an operator on this and further inputs.
  Formula operator()(const std::string& op, const std::vector<Formula>& others = {}, Attributes attributes = {}) const {
    std::vector inputs{name};
    for (const Formula& other : others) inputs.push_back(other.name);
    return {*writer_, writer_->add(op, std::move(inputs), std::move(attributes))};
  }

  // Constants in the same graph
  Formula number(double value) const { return {*writer_, writer_->number(value)}; }
  Formula list(const Ints& values) const { return {*writer_, writer_->list(values)}; }
  Formula constant(const Shape& shape, const std::vector<float>& values) const {
    return {*writer_, writer_->constant(Array(shape, values))};
  }
  /// From 0 up to this single number.
  Formula range() const { return number(0)("Range", {reshaped({}), number(1)}); }

  Formula reshaped(const Ints& sizes) const { return (*this)("Reshape", {list(sizes)}); }
  Formula slice(int64_t axis, int64_t first, int64_t end) const {
    return (*this)("Slice", {list({first}), list({end}), list({axis})});
  }
  Formula joined(const std::vector<Formula>& others, int64_t axis) const {
    return (*this)("Concat", others, {{"axis", axis}});
  }
  Formula transposed(const Ints& order) const { return (*this)("Transpose", {}, {{"perm", order}}); }
  /// The axes stay.
  Formula sum(const Ints& axes) const { return (*this)("ReduceSum", {list(axes)}); }
  Formula as_float() const { return {*writer_, writer_->cast(name, kFloatCode)}; }
  Formula clamped(const Formula& low, const Formula& high) const { return (*this)("Max", {low})("Min", {high}); }
  /// Along the one axis, the largest first.
  Formula positions_of_largest(const Formula& count) const {
    const Formula values = (*this)("TopK", {count});
    return {*writer_, writer_->nodes().back().outputs.emplace_back(values.name + "_positions")};
  }

#define TARN_FORMULA_OPERATOR(sign, op)                                              \
  Formula operator sign(const Formula& other) const { return (*this)(op, {other}); } \
  Formula operator sign(double other) const { return (*this)(op, {number(other)}); }
  TARN_FORMULA_OPERATOR(+, "Add")
  TARN_FORMULA_OPERATOR(-, "Sub")
  TARN_FORMULA_OPERATOR(*, "Mul")
  TARN_FORMULA_OPERATOR(/, "Div")
  TARN_FORMULA_OPERATOR(<, "Less")
  TARN_FORMULA_OPERATOR(>=, "GreaterOrEqual")
#undef TARN_FORMULA_OPERATOR

  std::string name;

 private:
  Writer* writer_;
};

/// What a task decodes, for one letterboxed image.
struct Decoding {
  /// The model's output, with a batch of one.
  Formula output;
  /// The width and the height of the image as it was given, and within the model's input.
  Formula given;
  Formula covered;
  std::vector<std::pair<Endpoint, Formula>> results{};
};

/// The graph that `to_onnx` serialises.
Model model_of(Layer& model, const ModelInfo& info, bool normalizes);

}  // namespace tarn::onnx
