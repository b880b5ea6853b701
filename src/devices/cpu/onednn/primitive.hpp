#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "devices/cpu/onednn/adapter.hpp"

/// The thread pool shares out the samples, so each oneDNN primitive runs on one thread, on a few samples in its cache.
namespace tarn::cpu::onednn {

/// While it lives, oneDNN plans and runs on the calling thread alone.
class OneThread {
 public:
  OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread();

 private:
  int previous_;
};

/// The floats that hold `layout`, rounded up to whole cache lines.
int64_t floats_of(const dnnl::memory::desc& layout);

/// A primitive that runs on plain pointers, on up to `threads` threads at once. Copies share it.
class Primitive {
 public:
  /// `arguments` are the DNNL_ARG constants of the pointers that `run` takes.
  Primitive(const dnnl::primitive_desc_base& description, const std::vector<int>& arguments, int64_t threads);

  int64_t scratch_floats() const { return scratch_floats_; }
  /// Ignores pointers past the last argument, so an optional one goes last.
  void run(std::initializer_list<const void*> pointers, float* scratch) const;

 private:
  struct Lane;

  dnnl::engine engine_ = engine();
  dnnl::primitive primitive_;
  int64_t scratch_floats_;
  std::shared_ptr<std::vector<Lane>> lanes_;
};

/// A primitive that copies from one layout to another.
Primitive make_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to, int64_t threads);

/// One operation, prepared for a few batch sizes that add up to any count: a chunk, a quarter of it, and so on to one.
class BatchBuckets {
 public:
  using Describe = std::function<dnnl::primitive_desc_base(int64_t samples)>;

  BatchBuckets(int64_t chunk, const Describe& describe, const std::vector<int>& arguments, int64_t threads);

  int64_t scratch_floats() const;

  /// Covers `count` samples with calls of `use(primitive, first sample, samples)`.
  template <class Use>
  void cover(int64_t count, const Use& use) const {
    int64_t first = 0;
    for (const Bucket& bucket : buckets_) {
      for (; first + bucket.samples <= count; first += bucket.samples) use(bucket.primitive, first, bucket.samples);
    }
  }

 private:
  struct Bucket {
    int64_t samples;
    Primitive primitive;
  };

  std::vector<Bucket> buckets_;
};

/// The largest bucket: `wanted` of the `samples`, but at least one and no more than any thread has.
int64_t chunk_size(int64_t wanted, int64_t samples, int64_t threads);

}  // namespace tarn::cpu::onednn
