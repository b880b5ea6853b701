#pragma once

#include "formats/onnx/recordings.hpp"

namespace tarn::onnx {

/// Writes the operations that a layer runs in inference. `parameters` has the initializer of each of its parameters.
/// Returns its outputs, of which the last node gives the first.
std::vector<Edge> write_recorded(Writer& out, Layer& layer, const std::vector<Edge>& inputs,
                                 const std::map<std::string, std::string>& parameters);

}  // namespace tarn::onnx
