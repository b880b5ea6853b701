#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "data/preprocessing.hpp"
#include "system/parallel.hpp"
#include "system/stop_points.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

/// Returns `work()`, and puts `place` in front of any error that it throws.
auto with_place(const std::string& place, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
}

/// Counts the items that cannot be read, or throws for the first unless `data.skip_bad` is set.
class BadItems {
 public:
  explicit BadItems(bool skip, const char* advice = "Set data.skip_bad = true to leave out what cannot be read")
      : skip_(skip), advice_(advice) {}
  explicit BadItems(const Preprocessing& options) : BadItems(options.skip_bad) { glance_ = options.glance; }
  /// Leaves them all to the glance.
  explicit BadItems(Glance& glance) : BadItems(true) { glance_ = &glance; }

  void add(const std::string& problem) {
    constexpr size_t kShown = 5;
    if (glance_ != nullptr) return void(glance_->faults.insert(problem));
    if (!skip_) fail("{}{} {}.", problem, problem.ends_with('.') ? "" : ".", advice_);
    if (first_.size() < kShown) first_.push_back("skipped " + problem);
    ++count_;
  }
  int64_t count() const { return count_; }
  /// The count and the first few problems.
  std::vector<std::string> notes() const {
    std::vector<std::string> notes = first_;
    if (count_ > 0) notes.push_back(fmt::format("skipped {} bad {} in all", count_, count_ == 1 ? "item" : "items"));
    return notes;
  }

 private:
  bool skip_;
  const char* advice_;
  Glance* glance_ = nullptr;
  int64_t count_ = 0;
  std::vector<std::string> first_;
};

/// Calls `take(item, read(item))` in order, while `read` runs on all cores for `batch` items at a time. An item for
/// which `read` throws is dropped, and its error goes to `bad`.
template <class Item, class Read>
void read_in_parallel(std::vector<Item>& items, BadItems& bad, const Read& read, const auto& take,
                      size_t batch = 4 * to_size(usable_cores())) {
  std::vector<Item> good;
  for (size_t first = 0; first < items.size();) {
    stop_point();
    std::vector<std::pair<std::invoke_result_t<Read, Item>, std::string>> results(
        std::min(batch, items.size() - first));
    for_each_in_parallel(results.size(), [&](size_t i) {
      try {
        results[i].first = read(items[first + i]);
      } catch (const Error& error) {
        results[i].second = error.what();
      }
    });
    for (auto& [result, problem] : results) {
      problem.empty() ? take(good.emplace_back(std::move(items[first])), std::move(result)) : bad.add(problem);
      ++first;
    }
  }
  items = std::move(good);
}

}  // namespace tarn
