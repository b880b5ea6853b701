#include "devices/cuda/cudnn_graph.hpp"

#include <algorithm>
#include <limits>

#include "config/files.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cuda {
namespace {

constexpr size_t kMostEngines = 128;
constexpr size_t kMostSearched = 10;
constexpr int kTimedLaunches = 5;
constexpr int64_t kMostWorkspaceBytes = 1 << 30;

void create_cudnn(cudnnHandle_t* handle) { check(cudnnCreate(handle), "starting"); }

template <class Note>
std::vector<Note> notes_of(const Descriptor& config, Descriptor::Attribute name, cudnnBackendAttributeType_t type) {
  constexpr size_t kMostNotes = 32;
  std::vector<Note> notes(kMostNotes);
  const auto engine = config.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  notes.resize(engine.at(0).read(name, type, notes.data(), notes.size()));
  return notes;
}

bool is_allowed(const Descriptor& config, bool may_round) {
  using Note = cudnnBackendNumericalNote_t;
  const auto notes = notes_of<Note>(config, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
  return std::ranges::none_of(notes, [&](Note note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: return true;
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return !may_round;
      default: return false;
    }
  });
}

/// The execution plan of an engine. If that compiles at run time, the plan is kept on disk under `key`.
std::optional<Descriptor> plan_of(const Cudnn& cudnn, cudnnHandle_t planner, const Descriptor& config,
                                  const std::string& key) {
  constexpr Descriptor::Attribute kSaved = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  const auto start = [&] {
    return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, planner);
  };
  const auto notes =
      notes_of<cudnnBackendBehaviorNote_t>(config, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  const bool compiles = std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  if (const auto saved = compiles ? cudnn.compiled.load(key) : std::nullopt) {
    try {
      return start().set(kSaved, CUDNN_TYPE_CHAR, std::vector(saved->begin(), saved->end())).finalize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is compiled again
    }
  }
  Descriptor plan = start().set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  // An engine that the heuristics offer may still refuse the problem, with any status.
  if (cudnnBackendFinalize(plan.get()) != CUDNN_STATUS_SUCCESS) return std::nullopt;
  if (const std::string saved = compiles ? plan.text(kSaved) : ""; !saved.empty()) cudnn.compiled.store(key, saved);
  return plan;
}

std::optional<Kernel> kernel_of(cudnnHandle_t handle, const Descriptor& plan, const std::vector<int64_t>& ids) {
  int64_t workspace = 0;
  plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace, 1);
  if (workspace > kMostWorkspaceBytes) return std::nullopt;

  const auto launch = [handle, plan, ids](const Operands& at) {
    std::vector<void*> pointers(ids.size());
    std::ranges::transform(ids, pointers.begin(), [&](int64_t id) {
      const size_t i = to_size(id);
      return (i < at.inputs.size() ? at.inputs[i] : at.outputs[i - at.inputs.size()]).pointer();
    });
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, at.workspace.pointer())
        .finalize();
    check(cudnnBackendExecute(handle, plan.get(), pack.get()), "launching a kernel");
  };
  return Kernel{"cudnn", launch, to_size(workspace)};
}

}  // namespace

void check(cudnnStatus_t status, std::string_view doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  fail("cuDNN failed while {}: {}. {}", doing, cudnnGetErrorString(status), detail.data());
}

Cudnn::Cudnn(Stream& on)
    : stream(on),
      handle(on.gpu(), create_cudnn),
      compiled(user_cache_folder("cuda"), fmt::format("{} with {} multiprocessors, cuDNN {}", on.properties().name,
                                                      on.properties().multiProcessorCount, cudnnGetVersion())) {
  check(cudnnSetStream(handle.get(), stream.get()), "starting");
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : content_(std::to_string(type)) {
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle;
  check(cudnnBackendCreateDescriptor(type, Out(handle)), "creating a descriptor");
  handle_ = std::move(handle);
}

Descriptor& Descriptor::set(Attribute name, cudnnBackendAttributeType_t type, const void* elements, size_t count,
                            size_t width) {
  check(cudnnBackendSetAttribute(get(), name, type, static_cast<int64_t>(count), elements), "filling a descriptor");
  content_ += fmt::format(" {} {} ", static_cast<int>(name), count);
  content_.append(static_cast<const char*>(elements), count * width);
  return *this;
}

Descriptor& Descriptor::set(Attribute name, const Descriptor& other) {
  referred_.push_back(other);
  const cudnnBackendDescriptor_t handle = other.get();
  set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &handle, 1, 0);
  content_ += "(" + other.content_ + ")";
  return *this;
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()), "checking a descriptor");
  return *this;
}

bool Descriptor::try_finalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(get());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, "checking a descriptor");
  return true;
}

size_t Descriptor::read(Attribute name, cudnnBackendAttributeType_t type, void* elements, size_t most) const {
  int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, static_cast<int64_t>(most), &count, elements),
        "reading a descriptor");
  return std::min(to_size(count), most);
}

std::string Descriptor::text(Attribute name) const {
  int64_t size = 0;
  if (cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_CHAR, 0, &size, nullptr) != CUDNN_STATUS_SUCCESS) return {};
  std::string text(to_size(size), '\0');
  read(name, CUDNN_TYPE_CHAR, text.data(), text.size());
  return text;
}

std::vector<Descriptor> Descriptor::children(Attribute name, cudnnBackendDescriptorType_t type, size_t most) const {
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles(most);
  for (auto& handle : handles) handle = found.emplace_back(type).get();
  const size_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.data(), most);
  found.erase(found.begin() + static_cast<ptrdiff_t>(count), found.end());
  for (Descriptor& child : found) child.referred_.push_back(*this);
  return found;
}

void CudnnOperation::bind(Descriptor::Attribute name, const GraphValue& value, size_t position) {
  // cuDNN has no one-dimensional windows, so such a tensor gets a height of one.
  const Shape& given = value.shape;
  const Shape shape = given.rank() == 3 ? Shape{given[0], given[1], 1, given[2]} : given;
  const std::vector<int64_t> sizes(shape.begin(), shape.end());
  std::vector<int64_t> strides(sizes.size(), 1);
  strides[0] = sizes[1];
  for (size_t axis = sizes.size(); axis-- > 2;) {
    strides[axis] = strides[0];
    strides[0] *= sizes[axis];
  }
  const cudnnDataType_t mask = value.dtype == DType::UInt8 ? CUDNN_DATA_INT8 : CUDNN_DATA_INT32;
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, value.dtype == DType::Float32 ? CUDNN_DATA_FLOAT : mask)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, ids_.emplace_back(position))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kTensorAlignment});
  descriptor.set(name, tensor.finalize());
}

double CudnnOperation::seconds_for(const Kernel& kernel, Stream& stream) const {
  const auto lock = stream.enter();
  std::vector<Buffer> buffers;
  const auto zeros_like = [&](const std::vector<ValueId>& values) {
    std::vector<Address> addresses;
    for (const ValueId value : values) {
      const size_t bytes = graph_.values[value].bytes();
      addresses.push_back({buffers.emplace_back(make_buffer(stream, bytes)).get()});
      check(cudaMemsetAsync(addresses.back().base, 0, bytes, stream.get()), "timing a kernel");
    }
    return addresses;
  };
  const std::vector<Address> inputs = zeros_like(node_.inputs);
  const std::vector<Address> outputs = zeros_like(node_.outputs);
  const Buffer workspace = make_buffer(stream, kernel.workspace_bytes);
  const Event start = make_event();
  const Event end = make_event();
  for (int launch = 0; launch <= kTimedLaunches; ++launch) {
    kernel.launch({inputs, outputs, {workspace.get()}});
    check(cudaEventRecord((launch == 0 ? start : end).get(), stream.get()), "timing a kernel");
  }
  stream.synchronize();
  return seconds_between(start, end);
}

std::optional<Kernel> CudnnOperation::plan(const Cudnn& cudnn, EngineChoice choice) {
  if (!descriptor.try_finalize()) return std::nullopt;
  const Lease<cudnnHandle_t> planner(cudnn.stream.gpu(), create_cudnn);
  // Its last stream may be gone, and another thread may be capturing ours.
  check(cudnnSetStream(planner.get(), nullptr), "planning");
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, planner.get())
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, descriptor);
  if (!graph.try_finalize()) return std::nullopt;

  std::optional<Kernel> fastest;
  double shortest = std::numeric_limits<double>::infinity();
  size_t searched = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!heuristics.try_finalize()) continue;
    for (size_t rank = 0; const Descriptor& config : heuristics.children(
                              CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostEngines)) {
      const std::string key =
          fmt::format("engine {} of mode {} for {}", rank++, static_cast<int>(mode), descriptor.content());
      const auto plan =
          is_allowed(config, choice.may_round) ? plan_of(cudnn, planner.get(), config, key) : std::nullopt;
      auto kernel = plan ? kernel_of(cudnn.handle.get(), *plan, ids_) : std::nullopt;
      if (!kernel) continue;
      if (!choice.search) return kernel;
      if (const double seconds = seconds_for(*kernel, cudnn.stream); seconds < shortest) {
        shortest = seconds;
        fastest = std::move(kernel);
      }
      if (++searched == kMostSearched) return fastest;
    }
  }
  return fastest;
}

}  // namespace tarn::cuda
