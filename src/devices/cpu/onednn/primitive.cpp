#include "devices/cpu/onednn/primitive.hpp"

#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <mutex>

#include "devices/host_backend.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

// From libgomp, which oneDNN uses. Clang has no header for it.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace tarn::cpu::onednn {
namespace {

void check(dnnl_status_t status) {
  if (status != dnnl_success) fail("a oneDNN kernel failed: {}", dnnl_status2str(status));
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return result;
}

OneThread::OneThread() : previous_(omp_get_max_threads()) { omp_set_num_threads(1); }

OneThread::~OneThread() { omp_set_num_threads(previous_); }

int64_t floats_of(const dnnl::memory::desc& layout) {
  return static_cast<int64_t>(round_up(layout.get_size(), HostBackend::kAlignment) / sizeof(float));
}

/// What one thread needs for a call. A memory object holds a pointer, so threads cannot share it.
struct Primitive::Lane {
  void add(int argument, const dnnl::memory::desc& layout) {
    arguments.push_back({argument, memories.emplace_back(layout, engine(), nullptr).get()});
  }

  std::mutex in_use;
  dnnl::stream stream{engine()};
  std::vector<dnnl::memory> memories;
  /// The scratchpad comes last.
  std::vector<dnnl_exec_arg_t> arguments;
};

Primitive::Primitive(const dnnl::primitive_desc_base& description, const std::vector<int>& arguments, int64_t threads)
    : primitive_(description.get()),
      scratch_floats_(floats_of(description.scratchpad_desc())),
      lanes_(std::make_shared<std::vector<Lane>>(to_size(threads))) {
  for (Lane& lane : *lanes_) {
    for (const int argument : arguments) lane.add(argument, description.query_md(dnnl::query::exec_arg_md, argument));
    lane.add(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
  }
}

void Primitive::run(std::initializer_list<const void*> pointers, float* scratch) const {
  size_t index = 0;
  while (!(*lanes_)[index].in_use.try_lock()) index = (index + 1) % lanes_->size();
  Lane& lane = (*lanes_)[index];
  const std::lock_guard lock(lane.in_use, std::adopt_lock);

  // The C interface, because the C++ one builds a map and a vector for each call.
  for (size_t i = 0; i + 1 < lane.arguments.size(); ++i) {
    check(dnnl_memory_set_data_handle(lane.arguments[i].memory, const_cast<void*>(std::data(pointers)[i])));
  }
  if (scratch_floats_ > 0) check(dnnl_memory_set_data_handle(lane.arguments.back().memory, scratch));
  const OneThread one_thread;
  check(dnnl_primitive_execute(primitive_.get(), lane.stream.get(), static_cast<int>(lane.arguments.size()),
                               lane.arguments.data()));
  check(dnnl_stream_wait(lane.stream.get()));
}

Primitive make_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to, int64_t threads) {
  return {
      dnnl::reorder::primitive_desc(engine(), from, engine(), to, attributes()), {DNNL_ARG_FROM, DNNL_ARG_TO}, threads};
}

BatchBuckets::BatchBuckets(int64_t chunk, const Describe& describe, const std::vector<int>& arguments,
                           int64_t threads) {
  for (int64_t samples = chunk;; samples = ceil_div<int64_t>(samples, 4)) {
    buckets_.push_back({samples, Primitive(describe(samples), arguments, threads)});
    if (samples == 1) break;
  }
}

int64_t BatchBuckets::scratch_floats() const {
  int64_t floats = 0;
  for (const Bucket& bucket : buckets_) floats = std::max(floats, bucket.primitive.scratch_floats());
  return floats;
}

int64_t chunk_size(int64_t wanted, int64_t samples, int64_t threads) {
  return std::max<int64_t>(std::min(wanted, samples / threads), 1);
}

}  // namespace tarn::cpu::onednn
