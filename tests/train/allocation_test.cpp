// Counts every allocation of the process, on all threads: operator new ends in one of the functions below.
#ifndef _WIN32

#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "support/helpers.hpp"

namespace {

std::atomic<int64_t> allocations{0};

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer and the C library choose these names
#ifdef TARN_SANITIZE

// The sanitizer has its own allocator, which calls this hook.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, size_t /*bytes*/) { ++allocations; }

#else

extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) noexcept { return ++allocations, __libc_calloc(count, bytes); }
void* realloc(void* memory, size_t bytes) noexcept { return ++allocations, __libc_realloc(memory, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return ++allocations, __libc_memalign(alignment, bytes);
}
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
}

#endif
// NOLINTEND(bugprone-reserved-identifier)

namespace tarn::test {
namespace {

int64_t allocations_in(const std::function<void()>& action) {
  const int64_t before = allocations;
  action();
  return allocations - before;
}

}  // namespace

TEST_CASE("the count sees malloc, and plain and aligned new, also in the library") {
  struct alignas(128) Aligned {};
  CHECK(allocations_in([] {
          void* volatile memory = std::malloc(1);
          std::free(memory);
        }) == 1);
  CHECK(allocations_in([] { const std::vector<Aligned> aligned(1); }) == 1);
  CHECK(allocations_in([] { const Array array({4}, DType::Float32); }) == 1);
}

TEST_CASE("a steady step allocates nothing") {
  constexpr int64_t kBatch = 4;
  const Device cpu = open_device(DeviceOptions{.threads = 2});
  for (const std::string name : {"fashion_mnist", "zoo/keras_mnist", "zoo/lenet5", "zoo/mobile", "zoo/resnet8"}) {
    INFO(name);
    Network net(load_config({TARN_SOURCE_DIR "/configs/" + name + ".toml"}));
    const Shape shape = net.sample_shape().batched(kBatch);
    net.build(shape, cpu);
    Optimizer optimizer(net, AdamW{}, {.norm = 1});
    TrainingStep step(net, Loss(cpu), optimizer, shape);
    const std::vector<float> input = random_array(shape).to_vector();
    const std::vector<int32_t> target(kBatch, 1);
    const auto train = [&] {
      step.input().write<float>(input);
      step.target().write<int32_t>(target);
      optimizer.set_learning_rate(1e-4);
      step.run();
    };
    train();
    const TensorFile before = weights_of(net);
    CHECK(allocations_in([&] { train(), train(); }) == 0);
    CHECK(weights_of(net).arrays != before.arrays);
  }
}

}  // namespace tarn::test

#endif
