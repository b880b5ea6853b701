#pragma once

#include "formats/onnx/model.hpp"
#include "support/helpers.hpp"
#include "tarn/onnx.hpp"

namespace tarn::test {

inline std::span<const std::byte> bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

inline ImportedModel imported(const onnx::Model& model, const OnnxImportOptions& options = {}) {
  return from_onnx(onnx::serialize(model), device(), options);
}

inline Array infer(Network& network, const Array& input) {
  return network.forward(Tensor(network.device(), input), Mode::Inference).read();
}

}  // namespace tarn::test
