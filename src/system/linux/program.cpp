#include "system/program.hpp"

#include <atomic>
#include <csignal>

namespace tarn {
namespace {

std::atomic<bool> stop_requested{false};

}  // namespace

std::vector<std::string> start_program(int count, char** arguments) { return {arguments + 1, arguments + count}; }

void ignore_write_signals() {
  for (const int signal : {SIGXFSZ, SIGPIPE}) std::signal(signal, SIG_IGN);
}

void catch_stop_requests() {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int caught) {
      std::signal(caught, SIG_DFL);
      stop_requested = true;
    });
  }
}

bool is_stop_requested() { return stop_requested; }

}  // namespace tarn
