#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tarn/model_file.hpp"

/// An ONNX file as plain structs, so that only `parse` and `serialize` see protobuf.
namespace tarn::onnx {

using Ints = std::vector<int64_t>;

struct Node;

/// A graph inside an attribute. Its initializers are Constant nodes.
struct Subgraph {
  std::vector<Node> nodes;
  std::vector<std::string> outputs;

  bool operator==(const Subgraph& other) const;
};

/// The first kind stands for all that no supported operator takes.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, Ints, std::vector<float>, Array, Subgraph>;
using Attributes = std::map<std::string, Attribute>;

struct Node {
  /// With its domain, unless that is ONNX's own.
  std::string op;
  std::string name;
  /// An empty name leaves an optional one out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string doc_string;

  bool operator==(const Node&) const = default;
};

inline bool Subgraph::operator==(const Subgraph& other) const = default;

/// An input or an output of the graph.
struct Endpoint {
  static constexpr int64_t kOpen = -1;

  std::string name;
  /// Absent if even the rank is open.
  std::optional<Ints> sizes;
  /// Any other is written as int64.
  bool is_float32 = true;
};

struct Model {
  int64_t opset = 0;
  std::string producer;
  std::vector<Node> nodes;
  std::map<std::string, Array> initializers;
  /// Without those that have an initializer.
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  std::map<std::string, std::string> metadata;
  /// The files that held external weights.
  std::vector<std::filesystem::path> weight_files;
};

/// What a model says beside its weights.
struct Metadata {
  ModelInfo info;
  /// Whether the graph starts with `normalization_nodes`.
  bool normalizes = false;
  /// One sample's shape for each input, if the graph leaves some of it open.
  std::vector<Ints> samples{};
};

void write_metadata(const Metadata& metadata, Model& model);
/// Nothing for a file that Tarn did not write.
std::optional<Metadata> read_metadata(const Model& model);

constexpr const char* kProducer = "tarn";
/// Protobuf's limit.
constexpr uint64_t kMaxFileBytes = INT32_MAX;

/// External weights are read from within `folder`, and refused if it is empty.
Model parse(std::span<const std::byte> bytes, const std::filesystem::path& folder = {});
/// Reads a file that holds one tensor.
Array parse_tensor(std::span<const std::byte> bytes);
std::vector<std::byte> serialize(const Model& model);
/// Throws in a build without the ONNX library, whose linker can then drop the code that follows the call.
void require_library();

constexpr int64_t kFloatCode = 1;
constexpr int64_t kInt64Code = 7;
constexpr int64_t kBoolCode = 9;

/// The modes of a Pad, in the order of `ops::PadMode`.
inline constexpr std::array kPadModeNames{"constant", "reflect", "edge", "wrap"};

/// The element type for ONNX's code. Booleans are bytes.
DType dtype_of_code(int64_t code);

inline Ints sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

inline Ints sizes_of(int64_t batch, const Shape& sample) {
  Ints sizes{batch};
  for (const int64_t size : sample) sizes.push_back(size);
  return sizes;
}

}  // namespace tarn::onnx
