#pragma once

#include <functional>

namespace tarn {

/// While it lives, its thread calls `look` at each stop point. That ends the work by throwing.
class StopScope {
 public:
  explicit StopScope(std::function<void()> look);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

 private:
  std::function<void()> outer_;
};

/// For work that can take minutes and has no options to carry a hook, such as reading a data set.
void stop_point();

}  // namespace tarn
