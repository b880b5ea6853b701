// Between ONNX's protobuf messages and the structs of model.hpp.

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <charconv>

#include "config/files.hpp"
#include "formats/onnx/model.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::AttributeProto;
using ::onnx::TensorProto;

/// The first version that has the exported operator set.
constexpr int64_t kIrVersion = 8;
constexpr int kMaxNodes = 100'000;

constexpr std::array<std::pair<int, DType>, 9> kTypes{{{TensorProto::FLOAT, DType::Float32},
                                                       {TensorProto::DOUBLE, DType::Float64},
                                                       {TensorProto::FLOAT16, DType::Float16},
                                                       {TensorProto::BFLOAT16, DType::BFloat16},
                                                       {TensorProto::INT64, DType::Int64},
                                                       {TensorProto::INT32, DType::Int32},
                                                       {TensorProto::INT8, DType::Int8},
                                                       {TensorProto::UINT8, DType::UInt8},
                                                       {TensorProto::BOOL, DType::UInt8}}};

template <class Message>
Message parse_message(std::span<const std::byte> bytes) {
  if (bytes.size() > kMaxFileBytes) fail("an ONNX file is limited to 2 GiB");
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) fail("is no ONNX file, or is damaged");
  return message;
}

/// The files beside a model that hold its weights.
class ExternalData {
 public:
  explicit ExternalData(fs::path folder) : folder_(std::move(folder)) {}

  Array read(const TensorProto& tensor, const Shape& shape, DType dtype) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
    const fs::path path = locate(entries["location"]);
    InputFile file = open_input(path);
    const uint64_t length = to_size(shape.elements()) * size_of(dtype);
    const uint64_t offset = entries.contains("offset") ? number(entries["offset"]) : 0;
    if (entries.contains("length") && number(entries["length"]) != length) {
      fail("the shape {} needs {} bytes, but its length is {}", shape.str(), length, entries["length"]);
    }
    // The running total keeps tensors that overlap from taking more memory than the file has bytes.
    if (offset > file.size || length > file.size - offset || (bytes_read_[path] += length) > file.size) {
      fail("{} is too short for the weights that the model keeps in it", path_text(path));
    }
    Array array(shape, dtype);
    file.stream.seekg(static_cast<std::streamoff>(offset));
    file.stream.read(reinterpret_cast<char*>(array.bytes().data()), static_cast<std::streamsize>(length));
    if (!file.stream) fail("{}: cannot read", path_text(path));
    return array;
  }

  const std::map<fs::path, uint64_t>& bytes_read() const { return bytes_read_; }

 private:
  static uint64_t number(const std::string& text) {
    uint64_t value = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (problem != std::errc() || end != text.data() + text.size()) fail("\"{}\" is no offset or length", text);
    return value;
  }

  fs::path locate(const std::string& location) const {
    if (folder_.empty()) fail("is kept in the file \"{}\", so import the model by its path", location);
    const fs::path root = real_path(folder_);
    fs::path path = real_path(root / location);
    if (std::ranges::mismatch(root, path).in1 != root.end()) fail("\"{}\" lies outside the model's folder", location);
    if (!status_of(path)) fail("{}: cannot read: {}", location, system_problem());
    return path;
  }

  fs::path folder_;
  std::map<fs::path, uint64_t> bytes_read_;
};

template <class Field>
std::span<const std::byte> bytes_of(const Field& field) {
  return std::as_bytes(std::span(field.data(), static_cast<size_t>(field.size())));
}

Array read_tensor(const TensorProto& tensor, ExternalData& external) try {
  const Shape shape(Ints(tensor.dims().begin(), tensor.dims().end()));
  const DType dtype = dtype_of_code(tensor.data_type());
  if (tensor.data_location() == TensorProto::EXTERNAL) return external.read(tensor, shape, dtype);
  if (tensor.has_raw_data()) return {shape, dtype, bytes_of(tensor.raw_data())};
  if (dtype == DType::Float32) return {shape, dtype, bytes_of(tensor.float_data())};
  if (dtype == DType::Float64) return {shape, dtype, bytes_of(tensor.double_data())};
  if (dtype == DType::Int64) return {shape, dtype, bytes_of(tensor.int64_data())};
  // The narrow types sit in the low bytes of 32-bit entries.
  std::vector<std::byte> packed;
  for (const int32_t entry : tensor.int32_data()) {
    const auto low = std::as_bytes(std::span(&entry, 1)).first(size_of(dtype));
    packed.insert(packed.end(), low.begin(), low.end());
  }
  return {shape, dtype, packed};
} catch (const Error& error) {
  fail("tensor \"{}\": {}", tensor.name(), error.what());
}

Node read_node(const ::onnx::NodeProto& message, ExternalData& external);

Attribute read_attribute(const AttributeProto& attribute, ExternalData& external) {
  if (attribute.has_i() || attribute.type() == AttributeProto::INT) return attribute.i();
  if (attribute.has_f() || attribute.type() == AttributeProto::FLOAT) return attribute.f();
  if (attribute.has_s()) return attribute.s();
  if (attribute.has_t()) return read_tensor(attribute.t(), external);
  if (!attribute.floats().empty()) return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
  if (!attribute.ints().empty() || attribute.type() == AttributeProto::INTS) {
    return Ints(attribute.ints().begin(), attribute.ints().end());
  }
  if (!attribute.has_g()) return {};
  Subgraph graph;
  for (const auto& tensor : attribute.g().initializer()) {
    graph.nodes.push_back({"Constant", {}, {}, {tensor.name()}, {{"value", read_tensor(tensor, external)}}, {}});
  }
  for (const auto& node : attribute.g().node()) graph.nodes.push_back(read_node(node, external));
  for (const auto& output : attribute.g().output()) graph.outputs.push_back(output.name());
  return graph;
}

bool is_own_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Node read_node(const ::onnx::NodeProto& message, ExternalData& external) {
  Node node{is_own_domain(message.domain()) ? message.op_type() : message.domain() + "." + message.op_type(),
            message.name(),
            {message.input().begin(), message.input().end()},
            {message.output().begin(), message.output().end()},
            {},
            message.doc_string()};
  try {
    for (const auto& entry : message.attribute()) node.attributes[entry.name()] = read_attribute(entry, external);
  } catch (const Error& error) {
    fail("node \"{}\" ({}): {}", node.name, node.op, error.what());
  }
  return node;
}

Endpoint read_endpoint(const ::onnx::ValueInfoProto& message) {
  const auto& type = message.type().tensor_type();
  Endpoint endpoint{message.name(), {}, type.elem_type() == TensorProto::FLOAT};
  if (!type.has_shape()) return endpoint;
  Ints& sizes = endpoint.sizes.emplace();
  for (const auto& size : type.shape().dim())
    sizes.push_back(size.dim_value() > 0 ? size.dim_value() : Endpoint::kOpen);
  return endpoint;
}

void write_tensor(const Array& array, TensorProto& tensor) {
  tensor.mutable_dims()->Add(array.shape().begin(), array.shape().end());
  tensor.set_data_type(std::ranges::find(kTypes, array.dtype(), &std::pair<int, DType>::second)->first);
  tensor.mutable_raw_data()->resize(array.bytes().size());
  std::ranges::copy(array.bytes(), reinterpret_cast<std::byte*>(tensor.mutable_raw_data()->data()));
}

AttributeProto::AttributeType write_attribute(const Attribute& attribute, AttributeProto& message) {
  if (const auto* whole = std::get_if<int64_t>(&attribute)) return message.set_i(*whole), AttributeProto::INT;
  if (const auto* number = std::get_if<float>(&attribute)) return message.set_f(*number), AttributeProto::FLOAT;
  if (const auto* text = std::get_if<std::string>(&attribute)) return message.set_s(*text), AttributeProto::STRING;
  if (const auto* array = std::get_if<Array>(&attribute)) {
    write_tensor(*array, *message.mutable_t());
    return AttributeProto::TENSOR;
  }
  const auto* list = std::get_if<Ints>(&attribute);
  if (list == nullptr) fail("the attribute {} is of a kind that cannot be written", message.name());
  message.mutable_ints()->Add(list->begin(), list->end());
  return AttributeProto::INTS;
}

void write_node(const Node& node, ::onnx::NodeProto& message) {
  message.set_op_type(node.op);
  message.set_name(node.name);
  if (!node.doc_string.empty()) message.set_doc_string(node.doc_string);
  for (const std::string& input : node.inputs) message.add_input(input);
  for (const std::string& output : node.outputs) message.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    AttributeProto& attribute = *message.add_attribute();
    attribute.set_name(name);
    attribute.set_type(write_attribute(value, attribute));
  }
}

void write_endpoint(const Endpoint& endpoint, ::onnx::ValueInfoProto& message) {
  message.set_name(endpoint.name);
  auto& type = *message.mutable_type()->mutable_tensor_type();
  type.set_elem_type(endpoint.is_float32 ? TensorProto::FLOAT : TensorProto::INT64);
  for (int axis = 0; const int64_t size : endpoint.sizes.value_or(Ints())) {
    auto& entry = *type.mutable_shape()->add_dim();
    const std::string name = axis == 0 ? "batch" : fmt::format("{}_{}", endpoint.name, axis);
    size == Endpoint::kOpen ? entry.set_dim_param(name) : entry.set_dim_value(size);
    ++axis;
  }
}

}  // namespace

DType dtype_of_code(int64_t code) {
  const auto* type = std::ranges::find(kTypes, code, &std::pair<int, DType>::first);
  if (type == kTypes.end()) fail("the element type {} is not supported", code);
  return type->second;
}

Array parse_tensor(std::span<const std::byte> bytes) {
  ExternalData none({});
  return read_tensor(parse_message<TensorProto>(bytes), none);
}

void require_library() {}

Model parse(std::span<const std::byte> bytes, const fs::path& folder) {
  const auto message = parse_message<::onnx::ModelProto>(bytes);
  if (!message.has_graph()) fail("is no ONNX model: it has no graph");
  const auto& graph = message.graph();
  if (graph.node_size() > kMaxNodes) fail("a graph is limited to {} nodes", kMaxNodes);
  if (!graph.sparse_initializer().empty()) fail("sparse initializers are not supported");
  Model model;
  model.producer = message.producer_name();
  for (const auto& set : message.opset_import()) {
    if (is_own_domain(set.domain())) model.opset = set.version();
  }
  ExternalData external(folder);
  for (const auto& tensor : graph.initializer()) model.initializers[tensor.name()] = read_tensor(tensor, external);
  for (const auto& node : graph.node()) model.nodes.push_back(read_node(node, external));
  for (const auto& input : graph.input()) {
    if (!model.initializers.contains(input.name())) model.inputs.push_back(read_endpoint(input));
  }
  for (const auto& output : graph.output()) model.outputs.push_back(read_endpoint(output));
  for (const auto& entry : message.metadata_props()) model.metadata[entry.key()] = entry.value();
  for (const auto& [path, count] : external.bytes_read()) model.weight_files.push_back(path);
  return model;
}

std::vector<std::byte> serialize(const Model& model) {
  ::onnx::ModelProto message;
  message.set_ir_version(kIrVersion);
  message.set_producer_name(model.producer);
  message.add_opset_import()->set_version(model.opset);
  auto& graph = *message.mutable_graph();
  graph.set_name("model");
  for (const Node& node : model.nodes) write_node(node, *graph.add_node());
  for (const auto& [name, array] : model.initializers) {
    TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    write_tensor(array, tensor);
  }
  for (const Endpoint& input : model.inputs) write_endpoint(input, *graph.add_input());
  for (const Endpoint& output : model.outputs) write_endpoint(output, *graph.add_output());
  for (const auto& [key, value] : model.metadata) {
    auto& entry = *message.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (message.ByteSizeLong() > kMaxFileBytes) fail("the model is past the limit of 2 GiB for an ONNX file");
  std::vector<std::byte> bytes(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
}

}  // namespace tarn::onnx
