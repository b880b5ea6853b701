#include "system/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "tensor/numbers.hpp"

namespace tarn {

void for_each_in_parallel(size_t count, const std::function<void(size_t)>& work) {
  thread_local bool is_sharing = false;
  const size_t threads = is_sharing ? 1 : std::min(count, to_size(usable_cores()));
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next{0};
  const auto serve = [&] {
    const bool was_sharing = std::exchange(is_sharing, is_sharing || threads > 1);
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        failures[index] = std::current_exception();
        next = count;
      }
    }
    is_sharing = was_sharing;
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads) helpers.emplace_back(serve);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
  }
  serve();
  helpers.clear();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace tarn
