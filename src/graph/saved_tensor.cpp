#include "graph/saved_tensor.hpp"

#include "graph/recorder.hpp"
#include "graph/tape.hpp"
#include "tarn/ops.hpp"
#include "tensor/device_memory.hpp"

namespace tarn {
namespace {

struct SavedTensor : Storage::Watcher {
  explicit SavedTensor(Tensor values) : tensor(std::move(values)), is_recorded(is_recording()) {}

  /// A step sees its own writes in order, and others only between its runs.
  bool before_write(const Tensor& written, bool write_is_recorded) override {
    if (write_is_recorded != is_recorded || !overlap(tensor, written)) return false;
    copy();
    return true;
  }

  void copy() {
    const Tape::Scope untaped(nullptr);
    const Tensor original = tensor;
    tensor = is_recorded ? ops::map(original) : Tensor::empty(original.device(), original.shape(), original.dtype());
    if (!is_recorded) tensor.copy_from(original);
    if (original.window() != nullptr) tensor = tensor.as_mask_of(std::make_shared<Window>(*original.window()));
  }

  Tensor tensor;
  bool is_recorded;
};

}  // namespace

std::shared_ptr<const Tensor> save_for_backward(const Tensor& tensor) {
  const auto saved = std::make_shared<SavedTensor>(tensor.marked(0));
  if (tensor && !tensor.is_symbolic()) {
    // Writes to the caller's own memory cannot be seen.
    const bool is_callers = tensor.storage().owner == nullptr;
    is_callers && !saved->is_recorded ? saved->copy() : tensor.storage().watch(saved);
  }
  return {saved, &saved->tensor};
}

}  // namespace tarn
