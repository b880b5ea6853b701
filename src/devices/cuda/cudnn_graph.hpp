#pragma once

#include <cudnn.h>

#include <optional>
#include <vector>

#include "devices/cuda/lease.hpp"
#include "devices/cuda/stream.hpp"
#include "devices/gpu/program_cache.hpp"
#include "graph/serial_plan.hpp"

/// A thin layer over cuDNN's graph API.
namespace tarn::cuda {

void check(cudnnStatus_t status, std::string_view doing);

/// The library, started on a stream. Threads may plan side by side, each with a handle of its own.
struct Cudnn {
  explicit Cudnn(Stream& on);

  Stream& stream;
  /// Only for launches, which hold the stream's lock.
  Lease<cudnnHandle_t> handle;
  /// The plans whose kernels cuDNN compiled at run time.
  gpu::ProgramCache compiled;
};

struct EngineChoice {
  /// Allows the engines that use tensor cores or transforms, which lose bits in products.
  bool may_round = false;
  /// Takes the fastest of the first few engines, and not the first.
  bool search = false;
};

/// A descriptor, and the descriptors that it refers to. Copies share them.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    return set(name, type, values.data(), values.size(), sizeof(T));
  }
  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, &value, 1, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a handle
  }
  Descriptor& set(Attribute name, const Descriptor& other);

  Descriptor& finalize();
  /// False if cuDNN does not support what is described.
  bool try_finalize();

  /// Reads up to `most` elements, and returns how many there are.
  size_t read(Attribute name, cudnnBackendAttributeType_t type, void* elements, size_t most) const;
  std::vector<Descriptor> children(Attribute name, cudnnBackendDescriptorType_t type, size_t most) const;

  /// Empty if cuDNN has no such text for the descriptor.
  std::string text(Attribute name) const;

  /// All that was set, also in the descriptors that this one refers to. Equal bytes mean equal descriptors.
  const std::string& content() const { return content_; }
  cudnnBackendDescriptor_t get() const { return handle_.get(); }

 private:
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, const void* elements, size_t count, size_t width);

  std::string content_;
  std::vector<Descriptor> referred_;
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> handle_;
};

/// One operation of cuDNN on some of a node's tensors.
class CudnnOperation {
 public:
  CudnnOperation(cudnnBackendDescriptorType_t type, const Graph& graph, const Node& node)
      : descriptor(type), graph_(graph), node_(node) {}

  void bind_input(Descriptor::Attribute name, size_t index) { bind(name, graph_.input(node_, index), index); }
  void bind_output(Descriptor::Attribute name, size_t index) {
    bind(name, graph_.output(node_, index), node_.inputs.size() + index);
  }

  /// A kernel from the first engine that cuDNN's heuristics offer and `choice` allows. Empty if there is none.
  std::optional<Kernel> plan(const Cudnn& cudnn, EngineChoice choice);

  Descriptor descriptor;

 private:
  void bind(Descriptor::Attribute name, const GraphValue& value, size_t position);
  double seconds_for(const Kernel& kernel, Stream& stream) const;

  const Graph& graph_;
  const Node& node_;
  /// Each bound tensor's position among the node's inputs and outputs.
  std::vector<int64_t> ids_;
};

}  // namespace tarn::cuda
