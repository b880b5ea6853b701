#include "system/stop_points.hpp"

#include <utility>

namespace tarn {
namespace {

thread_local std::function<void()> look_for_stop;

}  // namespace

StopScope::StopScope(std::function<void()> look) : outer_(std::exchange(look_for_stop, std::move(look))) {}

StopScope::~StopScope() { look_for_stop = std::move(outer_); }

void stop_point() {
  if (look_for_stop) look_for_stop();
}

}  // namespace tarn
