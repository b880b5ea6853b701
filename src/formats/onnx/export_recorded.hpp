#pragma once

#include "formats/onnx/writer.hpp"
#include "tarn/layer.hpp"

namespace tarn::onnx {

/// A tensor of the graph.
struct Edge {
  std::string name;
  Shape sample;
};

/// Writes the operations that a layer runs in inference, for any batch size. `parameters` has the initializer of each
/// of its parameters.
void write_recorded(Writer& out, Layer& layer, const std::vector<Edge>& inputs,
                    const std::map<std::string, std::string>& parameters);

}  // namespace tarn::onnx
