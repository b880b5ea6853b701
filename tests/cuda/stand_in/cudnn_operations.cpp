// What cuDNN's convolutions and resamplings compute, from their documented meaning. Sums are float32, term after term.

#include <algorithm>
#include <limits>

#include "record.hpp"
#include "stand_in.hpp"

namespace stand_in {
namespace {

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
void for_each_position(const Sizes& sizes, Visit visit) {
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

  /// Calls `visit(input position, tap, tap's number)` for the taps of an output position that lie on the input.
  template <class Visit>
  void for_each_tap(const Tensor& x, const Sizes& output, Visit visit) const {
    for_each_position(kernel, [&](const Sizes& tap, int64_t number) {
      Sizes position{};
      for (size_t i = 0; i < 3; ++i) {
        position[i] = output[i] * stride[i] - before[i] + tap[i] * dilation[i];
        if (position[i] < 0 || position[i] >= x.sizes[i]) return;
      }
      visit(position, tap, number);
    });
  }
};

template <class Visit>
void for_each_output(const Tensor& y, Visit visit) {
  for (int64_t i = 0; i < y.batch * y.channels; ++i) {
    for_each_position(y.sizes,
                      [&](const Sizes& position, int64_t) { visit(i / y.channels, i % y.channels, position); });
  }
}

/// One operation with its memory. `work` stays empty if cuDNN would refuse it.
class Execution {
 public:
  Execution(const Record& operation, const Record& pack, double error) : operation_(operation), pack_(pack) {
    switch (operation.type()) {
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
    if (!operation_.has(name)) return {};
    const Record described = operation_.child(name);
    const auto ids = pack_.numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto place = std::ranges::find(ids, described.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
    const auto sizes = described.numbers(CUDNN_ATTR_TENSOR_DIMENSIONS);
    const auto strides = described.numbers(CUDNN_ATTR_TENSOR_STRIDES);
    const Tensor made{pack_.pointer(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, static_cast<size_t>(place)),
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
    const Record conv = operation_.child(name);
    const Window window{w.sizes, conv.spatial(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1),
                        conv.spatial(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1),
                        conv.spatial(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0),
                        conv.spatial(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0)};
    if (!window.gives(x, y) || conv.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION) return;
    work = [=] {
      const std::array tensors{x, w, y};
      const size_t a = (result + 1) % 3;
      const size_t b = (result + 2) % 3;
      std::vector<float> sums(static_cast<size_t>(tensors[result].elements()));
      for_each_output(y, [&](int64_t n, int64_t out, const Sizes& output) {
        const int64_t first = out / (y.channels / (x.channels / w.channels)) * w.channels;
        window.for_each_tap(x, output, [&](const Sizes& position, const Sizes& tap, int64_t) {
          for (int64_t c = 0; c < w.channels; ++c) {
            const std::array at{x.index(n, first + c, position), w.index(out, c, tap), y.index(n, out, output)};
            sums[static_cast<size_t>(at[result])] += tensors[a][at[a]] * tensors[b][at[b]];
          }
        });
      });
      for (int64_t i = 0; const float sum : sums) tensors[result][i++] = static_cast<float>(sum * (1 + error));
    };
  }

  void resample(Name name, const Tensor& x, const Tensor& y, const Tensor& indices, bool forward) {
    const Record pool = operation_.child(name);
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
        window.for_each_tap(x, output, [&](const Sizes& position, const Sizes&, int64_t tap) {
          float& value = x[x.index(n, c, position)];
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

}  // namespace

std::function<void()> work_of(const Record& operation, const Record& pack, double error) {
  return Execution(operation, pack, error).work;
}

}  // namespace stand_in
