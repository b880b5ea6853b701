// cuDNN's graph API. The real cuDNN checks every descriptor up to the operation, which it can do with no driver. From
// the operation graph on it needs a GPU, so those descriptors exist only here.

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <map>
#include <vector>

#include "stand_in.hpp"

#define REAL_CUDNN(name) stand_in::real<decltype(name)>("libcudnn.so.9", #name)

namespace {

using Name = cudnnBackendAttributeName_t;
using Sizes = std::array<int64_t, 3>;

constexpr int64_t kWorkspaceBytes = 512;

/// The engines that the heuristics offer, in order. Those with a note spoil their results, so a wrong choice shows.
const std::array<std::vector<cudnnBackendNumericalNote_t>, 3> kEngines{
    {{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, {}}};
constexpr std::array<double, 3> kEngineErrors{0.5, 1e-3, 0};

struct Record;
std::map<const void*, Record> records;

struct Record {
  cudnnBackendDescriptorType_t type;
  bool is_real;
  bool finalized = false;
  size_t engine = 0;
  /// Numbers, enumerators and pointers alike.
  std::map<Name, std::vector<int64_t>> attributes{};

  int64_t number(Name name) const { return attributes.at(name).at(0); }
  void* pointer(Name name, size_t index = 0) const {
    void* pointer = nullptr;
    std::memcpy(&pointer, &attributes.at(name).at(index), sizeof pointer);
    return pointer;
  }
  const Record& child(Name name) const { return records.at(pointer(name)); }
  /// The values for depth, height and width, with `absent` for the depth of an image.
  Sizes spatial(Name name, int64_t absent, size_t skipped = 0) const {
    const std::vector<int64_t>& all = attributes.at(name);
    return {all.size() - skipped == 3 ? all[skipped] : absent, all[all.size() - 2], all.back()};
  }
};

struct Tensor {
  void* data = nullptr;
  int64_t type = 0;
  int64_t batch = 0, channels = 0, batch_stride = 0, channel_stride = 0;
  Sizes sizes{}, strides{};

  int64_t elements() const { return batch * channels * sizes[0] * sizes[1] * sizes[2]; }
  int64_t index(int64_t n, int64_t c, const Sizes& at) const {
    return n * batch_stride + c * channel_stride + at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
  }
  float& operator[](int64_t i) const { return static_cast<float*>(data)[i]; }
  int64_t tap(int64_t i) const {
    return type == CUDNN_DATA_INT8 ? int64_t{static_cast<int8_t*>(data)[i]} : static_cast<int32_t*>(data)[i];
  }
  void set_tap(int64_t i, int64_t tap) const {
    if (type == CUDNN_DATA_INT8) static_cast<int8_t*>(data)[i] = static_cast<int8_t>(tap);
    if (type == CUDNN_DATA_INT32) static_cast<int32_t*>(data)[i] = static_cast<int32_t>(tap);
  }
};

template <class Visit>
void for_each_cell(const Sizes& sizes, Visit visit) {
  for (int64_t i = 0; i < sizes[0] * sizes[1] * sizes[2]; ++i) {
    visit(Sizes{i / sizes[2] / sizes[1], i / sizes[2] % sizes[1], i % sizes[2]}, i);
  }
}

struct Window {
  Sizes kernel, stride, dilation, before, after;

  bool gives(const Tensor& x, const Tensor& y) const {
    return std::ranges::all_of(std::array<size_t, 3>{0, 1, 2}, [&](size_t i) {
      return y.sizes[i] == (x.sizes[i] + before[i] + after[i] - dilation[i] * (kernel[i] - 1) - 1) / stride[i] + 1;
    });
  }

  /// Calls `visit(input cell, tap, tap's number)` for the taps of an output cell that lie on the input.
  template <class Visit>
  void for_each_tap(const Tensor& x, const Sizes& output, Visit visit) const {
    for_each_cell(kernel, [&](const Sizes& tap, int64_t number) {
      Sizes cell{};
      for (size_t i = 0; i < 3; ++i) {
        cell[i] = output[i] * stride[i] - before[i] + tap[i] * dilation[i];
        if (cell[i] < 0 || cell[i] >= x.sizes[i]) return;
      }
      visit(cell, tap, number);
    });
  }
};

template <class Visit>
void for_each_output(const Tensor& y, Visit visit) {
  for (int64_t i = 0; i < y.batch * y.channels; ++i) {
    for_each_cell(y.sizes, [&](const Sizes& cell, int64_t) { visit(i / y.channels, i % y.channels, cell); });
  }
}

/// One operation with its memory. `work` stays empty if cuDNN would refuse it.
class Execution {
 public:
  Execution(const Record& operation, const Record& pack, double error) : operation_(operation), pack_(pack) {
    switch (operation.type) {
#define NAMES(pass, x, w, y)                                                                                  \
  CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_CONV_DESC, tensor(CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##x), \
      tensor(CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##w), tensor(CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##y)
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR: convolve(NAMES(FORWARD, X, W, Y), 2, error); break;
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        convolve(NAMES(BWD_DATA, DX, W, DY), 0, error);
        break;
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        convolve(NAMES(BWD_FILTER, X, DW, DY), 1, error);
        break;
#undef NAMES
      case CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR:
        resample(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, tensor(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC),
                 tensor(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC), tensor(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC),
                 true);
        break;
      default:
        resample(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC, tensor(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC),
                 tensor(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC), tensor(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC),
                 false);
    }
    if (!memory_is_good_) work = nullptr;
  }

  std::function<void()> work;

 private:
  Tensor tensor(Name name) {
    if (!operation_.attributes.contains(name)) return {};
    const Record& described = operation_.child(name);
    const auto& ids = pack_.attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto position = std::ranges::find(ids, described.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
    const auto& sizes = described.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS);
    const auto& strides = described.attributes.at(CUDNN_ATTR_TENSOR_STRIDES);
    const Tensor made{pack_.pointer(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, static_cast<size_t>(position)),
                      described.number(CUDNN_ATTR_TENSOR_DATA_TYPE),
                      sizes[0],
                      sizes[1],
                      strides[0],
                      strides[1],
                      described.spatial(CUDNN_ATTR_TENSOR_DIMENSIONS, 1, 2),
                      described.spatial(CUDNN_ATTR_TENSOR_STRIDES, 0, 2)};
    const auto bytes = static_cast<size_t>(made.elements() * (made.type == CUDNN_DATA_INT8 ? 1 : 4));
    memory_is_good_ = memory_is_good_ && sizes.size() >= 4 && stand_in::on_device(made.data, bytes) &&
                      reinterpret_cast<intptr_t>(made.data) % described.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0;
    return made;
  }

  /// Each of x, w and y is a sum of products of the other two. `result` says which is wanted.
  void convolve(Name name, const Tensor& x, const Tensor& w, const Tensor& y, size_t result, double error) {
    const Record& conv = operation_.child(name);
    const Window window{w.sizes, conv.spatial(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1),
                        conv.spatial(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1),
                        conv.spatial(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0),
                        conv.spatial(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0)};
    if (!window.gives(x, y) || conv.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION) return;
    work = [=] {
      const std::array tensors{x, w, y};
      const size_t a = (result + 1) % 3;
      const size_t b = (result + 2) % 3;
      std::vector<double> sums(static_cast<size_t>(tensors[result].elements()));
      for_each_output(y, [&](int64_t n, int64_t out, const Sizes& output) {
        const int64_t first = out / (y.channels / (x.channels / w.channels)) * w.channels;
        window.for_each_tap(x, output, [&](const Sizes& cell, const Sizes& tap, int64_t) {
          for (int64_t c = 0; c < w.channels; ++c) {
            const std::array at{x.index(n, first + c, cell), w.index(out, c, tap), y.index(n, out, output)};
            sums[static_cast<size_t>(at[result])] += double{tensors[a][at[a]]} * tensors[b][at[b]];
          }
        });
      });
      for (int64_t i = 0; const double sum : sums) tensors[result][i++] = static_cast<float>(sum * (1 + error));
    };
  }

  void resample(Name name, const Tensor& x, const Tensor& y, const Tensor& indices, bool forward) {
    const Record& pool = operation_.child(name);
    const Window window{pool.spatial(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, 1),
                        pool.spatial(CUDNN_ATTR_RESAMPLE_STRIDES, 1),
                        {1, 1, 1},
                        pool.spatial(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, 0),
                        pool.spatial(CUDNN_ATTR_RESAMPLE_POST_PADDINGS, 0)};
    const int64_t mode = pool.number(CUDNN_ATTR_RESAMPLE_MODE);
    const bool is_max = mode == CUDNN_RESAMPLE_MAXPOOL;
    const int64_t taps = window.kernel[0] * window.kernel[1] * window.kernel[2];
    const bool indices_fit =
        indices.data == nullptr ? forward || !is_max : is_max && (indices.type != CUDNN_DATA_INT8 || taps <= 128);
    const bool pads_well =
        pool.number(CUDNN_ATTR_RESAMPLE_PADDING_MODE) == (is_max ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD);
    if (!window.gives(x, y) || !indices_fit || !pads_well) return;
    work = [=] {
      if (!forward) std::fill_n(&x[0], x.elements(), 0.0F);
      for_each_output(y, [&](int64_t n, int64_t c, const Sizes& output) {
        const int64_t at = y.index(n, c, output);
        int64_t divisor = mode == CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING ? taps : 0;
        if (divisor == 0) window.for_each_tap(x, output, [&](auto&&...) { ++divisor; });
        // Where the documentation is silent, this gives the answers that need the repair pass.
        if (forward) y[at] = is_max ? std::numeric_limits<float>::lowest() : 0;
        if (forward) indices.set_tap(at, 0);
        window.for_each_tap(x, output, [&](const Sizes& cell, const Sizes&, int64_t tap) {
          float& value = x[x.index(n, c, cell)];
          if (!is_max) {
            (forward ? y[at] : value) += (forward ? value : y[at]) / static_cast<float>(divisor);
          } else if (!forward) {
            if (indices.tap(at) < 0) __builtin_trap();
            value += indices.tap(at) == tap ? y[at] : 0;
          } else if (value > y[at]) {
            y[at] = value;
            indices.set_tap(at, tap);
          }
        });
      });
    };
  }

  const Record& operation_;
  const Record& pack_;
  bool memory_is_good_ = true;
};

const Record& operation_of(const Record& config) {
  return config.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).child(CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

}  // namespace

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  constexpr std::array kNeedGpu{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                                CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  const cudnnStatus_t status = REAL_CUDNN(cudnnBackendCreateDescriptor)(type, descriptor);
  records[*descriptor] = {type, std::ranges::count(kNeedGpu, type) == 0};
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  records.erase(descriptor);
  return REAL_CUDNN(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* elements) {
  Record& record = records.at(descriptor);
  if (record.finalized) return CUDNN_STATUS_NOT_INITIALIZED;
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  std::vector<int64_t>& values = record.attributes[name] = std::vector<int64_t>(static_cast<size_t>(count));
  std::memcpy(values.data(), elements, values.size() * (is_wide ? 8 : 4));
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR && !record.child(name).finalized) return CUDNN_STATUS_BAD_PARAM;
  return record.is_real ? REAL_CUDNN(cudnnBackendSetAttribute)(descriptor, name, type, count, elements)
                        : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Record& record = records.at(descriptor);
  const cudnnStatus_t status = record.is_real ? REAL_CUDNN(cudnnBackendFinalize)(descriptor) : CUDNN_STATUS_SUCCESS;
  record.finalized = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t most, int64_t* count,
                                       void* elements) {
  const Record& record = records.at(descriptor);
  if (!record.finalized) return CUDNN_STATUS_NOT_INITIALIZED;
  *count = 1;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(elements) = kWorkspaceBytes;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *count = std::ssize(kEngines[record.engine]);
    std::ranges::copy(kEngines[record.engine], static_cast<cudnnBackendNumericalNote_t*>(elements));
  } else if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    *count = std::min(most, std::ssize(kEngines));
    for (size_t i = 0; i < static_cast<size_t>(*count); ++i) {
      Record& child = records.at(static_cast<cudnnBackendDescriptor_t*>(elements)[i]);
      child = {child.type, false, true, record.engine + i, record.attributes};
    }
  } else {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variants) {
  const Record& pack = records.at(variants);
  const Record& config = records.at(plan).child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Execution execution(operation_of(config), pack, kEngineErrors[config.engine]);
  void* workspace = pack.pointer(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  cudaStream_t stream = nullptr;
  cudnnGetStream(handle, &stream);
  const bool good = pack.finalized && records.at(plan).finalized && execution.work &&
                    cudaMemsetAsync(workspace, 0xff, kWorkspaceBytes, stream) == cudaSuccess &&
                    stand_in::enqueue(stream, execution.work);
  return good ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}
