#pragma once

#include "formats/onnx/recordings.hpp"

namespace tarn::onnx {

/// What the export of one call of a layer needs.
struct ExportContext {
  Writer& out;
  Layer& layer;
  Setting options;
  std::vector<Edge> inputs;
  /// The initializer of each parameter.
  std::map<std::string, std::string> parameters;

  const std::string& x() const { return inputs.front().name; }
  const Shape& sample() const { return inputs.front().sample; }
  template <class T = double>
  T option(const char* key) const {
    T value{};
    decode(options[key], value);
    return value;
  }
  float number(const char* key) const { return static_cast<float>(option(key)); }
  /// The input, then those of the named parameters that the layer has.
  std::vector<std::string> with(std::initializer_list<const char*> names) const {
    std::vector<std::string> all{x()};
    for (const char* name : names) {
      if (parameters.contains(name)) all.push_back(parameters.at(name));
    }
    return all;
  }
};

void write_layer(const ExportContext& at);

}  // namespace tarn::onnx
