#pragma once

#include <functional>

#include "formats/onnx/writer.hpp"
#include "graph/graph.hpp"
#include "tarn/layer.hpp"

namespace tarn::onnx {

/// A layer's inference on inputs of these shapes. They are its first values.
struct Recording {
  Recording(Layer& layer, const Shapes& inputs);

  const Shape& shape(ValueId value) const { return graph.values[value].shape; }

  Graph graph;
  Tensors bound;
  std::vector<ValueId> results;
};

/// A layer, recorded again with the batch doubled, and for any size with each spatial axis doubled. That shows which of
/// its numbers follow the sizes of its inputs, so that nodes can compute them.
class Recordings {
 public:
  Recordings(Writer& out, Layer& layer, const std::vector<Edge>& inputs);

  const Recording& base() const { return base_; }
  /// Throws if this size of a value grows with the batch.
  void expect_fixed(ValueId value, int axis) const;

  /// A value's shape as a tensor. `for_reshape` allows one size to stay open, which runtimes see through more easily.
  std::string sizes(ValueId value, bool for_reshape = false);
  /// One of those sizes, as a tensor with one element.
  std::string size(ValueId value, int axis);
  /// The constant of an instruction in the Map that is node number `node`.
  std::string constant(size_t node, size_t instruction);

 private:
  /// For each axis of the inputs that a number follows, the power of its size that the number is a multiple of.
  using Powers = std::map<int, int>;

  Powers powers_of(const std::function<double(const Recording&)>& number) const;
  Powers powers_of(ValueId value, int axis) const;
  /// The size of an axis in the input where it is `wanted`, or else in the first where it is above 1: as a number and
  /// as a tensor.
  std::pair<int64_t, std::string> input_size(int axis, int64_t wanted = 0);

  Writer& out_;
  std::vector<Edge> inputs_;
  Recording base_;
  std::map<int, Recording> doubled_;
};

}  // namespace tarn::onnx
