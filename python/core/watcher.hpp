#pragma once

#include <chrono>
#include <exception>
#include <ostream>
#include <sstream>
#include <utility>

#include "system/stop_points.hpp"
#include "tarn/trainer.hpp"
#include "values.hpp"

namespace tarn::python {

/// Python's side of a training run that has released the GIL: it passes the progress on, and runs signal handlers. What
/// those raise, such as KeyboardInterrupt, stops the run at the next step, or while it reads its data.
class Watcher : private std::stringbuf {
 public:
  /// `write` takes text, or is None.
  Watcher(nb::handle write, bool redraws) : write_(write), redraws_(redraws) {}

  void watch(FitOptions& options) {
    options.verbose = !write_.is_none();
    options.console = &console_;
    options.console_redraws = redraws_;
    options.should_stop = [this] { return has_raised(); };
  }

  /// Calls `train` without the GIL.
  void run(const std::function<void()>& train) {
    try {
      const StopScope while_reading([this] {
        if (has_raised()) throw Interrupted("stopped while reading the data");
      });
      const nb::gil_scoped_release released;
      train();
    } catch (const Interrupted& stop) {
      console_ << stop.what() << std::endl;
    }
    if (raised_) std::rethrow_exception(raised_);
  }

  /// Set while Python's exit waits for the calls of other threads, which no signal reaches. The GIL guards it.
  static inline bool is_exiting = false;

  static void check_signals() {
    if (is_exiting) PyErr_SetNone(PyExc_SystemExit);
    if (is_exiting || PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  bool has_raised() {
    // Another Python thread may keep the GIL for milliseconds.
    if (const auto now = std::chrono::steady_clock::now(); now > next_look_) {
      next_look_ = now + std::chrono::milliseconds(100);
      in_python(check_signals);
    }
    return raised_ != nullptr;
  }

  int sync() override {
    if (!write_.is_none()) in_python([&] { write_(text_of(view())); });
    str({});
    return 0;
  }

  void in_python(const std::function<void()>& action) {
    const nb::gil_scoped_acquire acquired;
    try {
      action();
    } catch (const nb::python_error&) {
      raised_ = std::current_exception();
    }
  }

  nb::handle write_;
  bool redraws_;
  std::ostream console_{this};
  std::chrono::steady_clock::time_point next_look_;
  std::exception_ptr raised_;
};

}  // namespace tarn::python
