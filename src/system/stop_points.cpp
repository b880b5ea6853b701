#include "system/stop_points.hpp"

#include <utility>

namespace tarn {
namespace {

thread_local std::function<void()> look_for_stop;

}  // namespace

StopScope::StopScope(std::function<void()> look) : ScopedValue(look_for_stop, std::move(look)) {}

void stop_point() {
  if (look_for_stop) look_for_stop();
}

}  // namespace tarn
