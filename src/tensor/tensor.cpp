#include "tarn/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// The number of the last storage behind the fence.
thread_local uint64_t last_fenced = 0;

void check_host_access(const Tensor& tensor, const char* call, const char* advice) {
  if (tensor.storage().number > last_fenced) return;
  fail("{} in a Step's function would happen once, and not in each run. {}", call, advice);
}

bool has_one_layout(const Shape& shape) { return shape.channels() == 1 || shape.positions() == 1; }

/// Transposes each sample, taken as a matrix with `rows` rows.
Array transpose_samples(Array source, int64_t rows) {
  const Shape shape = source.shape();
  if (has_one_layout(shape) || shape.elements() == 0) return source;
  Array result(shape, source.dtype());
  const size_t width = size_of(source.dtype());
  const int64_t columns = shape.channels() * shape.positions() / rows;
  const std::byte* from = source.bytes().data();
  for (int64_t sample = 0; sample < shape.batch(); ++sample) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column, from += width) {
        std::memcpy(&result.bytes()[to_size((sample * columns + column) * rows + row) * width], from, width);
      }
    }
  }
  return result;
}

DType stored_type(const Device& device, DType dtype) { return device ? device.memory().stored_type(dtype) : dtype; }

}  // namespace

std::atomic<uint64_t> Storage::count = 0;

HostFence::HostFence(bool is_closed) : ScopedValue(last_fenced, is_closed ? Storage::count.load() : 0) {}

void Storage::watch(std::weak_ptr<Watcher> watcher) const {
  const std::lock_guard lock(watchers_mutex_);
  if (watchers_.size() == watchers_.capacity()) std::erase_if(watchers_, [](const auto& old) { return old.expired(); });
  watchers_.push_back(std::move(watcher));
}

void Storage::begin_write(const Tensor& written, bool is_recorded) const {
  const std::lock_guard lock(watchers_mutex_);
  std::erase_if(watchers_, [&](const std::weak_ptr<Watcher>& watcher) {
    const auto alive = watcher.lock();
    return alive == nullptr || alive->before_write(written, is_recorded);
  });
  ++writes;
}

bool overlap(const Tensor& a, const Tensor& b) {
  const Address first = a.address();
  const Address second = b.address();
  if (a.device().memory().shares_host_memory()) {
    return first.pointer() < second.pointer() + b.bytes() && second.pointer() < first.pointer() + a.bytes();
  }
  return first.base == second.base && first.offset < second.offset + b.bytes() &&
         second.offset < first.offset + a.bytes();
}

Tensor::Tensor(const Shape& shape, DType dtype, std::shared_ptr<Storage> storage)
    : shape_(shape), dtype_(dtype), storage_(std::move(storage)) {}

Tensor::Tensor(const Device& device, const Array& values) : Tensor(empty(device, values.shape(), values.dtype())) {
  write(values);
}

Tensor Tensor::empty(const Device& device, const Shape& shape, DType dtype) {
  return {shape, dtype, allocate_storage(device, to_size(shape.elements()) * size_of(stored_type(device, dtype)))};
}

Tensor Tensor::full(const Device& device, const Shape& shape, double value, DType dtype) {
  Tensor tensor = empty(device, shape, dtype);
  if (!device.memory().holds_values()) return tensor;
  const Array element = Array({}, std::vector{value}).as(stored_type(device, dtype));
  constexpr size_t kPieceBytes = 1 << 20;
  std::vector<std::byte> piece(std::min(tensor.bytes(), kPieceBytes));
  for (size_t at = 0; at < piece.size(); at += element.bytes().size()) {
    std::memcpy(&piece[at], element.bytes().data(), element.bytes().size());
  }
  for (size_t at = 0; at < tensor.bytes(); at += kPieceBytes) {
    device.memory().upload(tensor.address() + at, std::span(piece).first(std::min(kPieceBytes, tensor.bytes() - at)));
  }
  return tensor;
}

Tensor Tensor::wrap(const Device& device, void* channels_last, const Shape& shape, DType dtype) {
  if (!device.memory().shares_host_memory()) {
    fail("{} cannot work on the caller's memory. Use the cpu device, or copy the values.", device.description());
  }
  if (channels_last == nullptr) fail("cannot wrap a null pointer");
  auto storage = std::make_shared<Storage>();
  storage->device = device;
  storage->base = channels_last;
  return {shape, dtype, std::move(storage)};
}

const Storage& Tensor::storage() const {
  if (!storage_) fail("the tensor handle is empty");
  return *storage_;
}

const Device& Tensor::device() const { return storage().device; }

size_t Tensor::bytes() const { return to_size(shape_.elements()) * size_of(stored_type(device(), dtype_)); }

bool Tensor::is_symbolic() const { return storage().recording != 0; }

Address Tensor::address() const {
  if (is_symbolic())
    fail(
        "a recorded tensor has no values: in a Step, or while a model is built or saved. Return it from the step, or "
        "keep it a tensor.");
  return {storage_->base, offset_};
}

Array Tensor::read(DType dtype) const {
  const Address source = address();
  check_host_access(*this, "reading a tensor", "Compute with the tensor itself, or read it outside.");
  Array stored(shape_, stored_type(device(), dtype_));
  if (shape_.elements() > 0) device().memory().download(stored.bytes(), source);
  return transpose_samples(stored.dtype() == dtype ? std::move(stored) : stored.as(dtype), shape_.positions());
}

double Tensor::item() const {
  if (shape_.elements() != 1) fail("item() needs one element, but the tensor's shape is {}", shape_.str());
  return to_vector<double>().front();
}

void Tensor::write(const Array& values) const {
  if (values.shape() != shape_) fail("expected values of shape {}, got {}", shape_.str(), values.shape().str());
  write(values.dtype(), values.bytes());
}

void Tensor::write(DType dtype, std::span<const std::byte> bytes) const {
  const Address target = address();
  check_host_access(*this, "writing to a tensor", "Write between the runs, or use assign() or Random.");
  storage_->begin_write(*this);
  const DType stored = stored_type(device(), dtype_);
  if (bytes.empty() && shape_.elements() == 0) return;
  if (dtype == stored && has_one_layout(shape_) && bytes.size() == this->bytes()) {
    device().memory().upload(target, bytes);
    return;
  }
  const Array values = transpose_samples(Array(shape_, dtype, bytes).as(stored), shape_.channels());
  device().memory().upload(target, values.bytes());
}

void Tensor::copy_from(const Tensor& source) const {
  const bool same_order = source.shape_ == shape_ || (has_one_layout(shape_) && has_one_layout(source.shape_));
  if (source.device() != device() || source.dtype_ != dtype_ || source.bytes() != bytes() || !same_order) {
    fail("cannot copy {} {} into {} {}: device, type and shape must match", name_of(source.dtype_), source.shape_.str(),
         name_of(dtype_), shape_.str());
  }
  if (is(source)) return;
  for (const Tensor* side : {this, &source}) check_host_access(*side, "copy_from()", "Use assign().");
  storage_->begin_write(*this);
  if (overlap(*this, source)) {  // no GPU copies between overlapping ranges
    const Tensor between = empty(device(), shape_, dtype_);
    between.copy_from(source);
    return copy_from(between);
  }
  device().memory().copy(address(), source.address(), bytes());
}

Tensor Tensor::rows(int64_t first, int64_t count) const {
  if (first < 0 || count < 1 || count > shape_.batch() - first) {
    fail("{} rows from row {} on are not within the shape {}", count, first, shape_.str());
  }
  Tensor view = *this;
  view.shape_ = shape_.with(0, count);
  view.offset_ = address().offset + bytes() / to_size(shape_.batch()) * to_size(first);
  return view;
}

Tensor Tensor::as_mask_of(std::shared_ptr<const Window> window) const {
  Tensor mask = *this;
  mask.window_ = std::move(window);
  return mask;
}

Tensor Tensor::marked(uint64_t mark) const {
  Tensor handle = *this;
  handle.mark_ = mark;
  return handle;
}

bool Tensor::is(const Tensor& other) const {
  return storage_ == other.storage_ && offset_ == other.offset_ && shape_ == other.shape_;
}

}  // namespace tarn
