// What a program that embeds Tarn may rely on.

#include <spdlog/spdlog.h>
#ifndef _WIN32
#include <unistd.h>
#endif

#include <cfenv>
#include <clocale>
#include <csignal>
#include <future>
#include <locale>

#include "config/files.hpp"
#include "support/stripes.hpp"

namespace tarn::test {
namespace {

struct DecimalCommas : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\1"; }
};

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
#ifdef _WIN32
  for (const int signal : {SIGINT, SIGTERM, SIGBREAK})
    std::signal(signal, handlers.emplace_back(std::signal(signal, SIG_DFL)));
#else
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
#endif
  return handlers;
}

}  // namespace

TEST_CASE("two models train at once as they do alone, on one device or on two") {
  for (const bool share_device : {true, false}) {
    std::array<Stripes, 2> runs;
    runs[1].options.seed = 1;
    if (!share_device) runs[1].where = open_device(device_options());
    const std::array alone{runs[0].train(), runs[1].train()};
    for (int round = 0; round < 5; ++round) {
      auto other = std::async(std::launch::async, [&] { return runs[1].train(); });
      CHECK(runs[0].train().arrays == alone[0].arrays);
      CHECK(other.get().arrays == alone[1].arrays);
    }
  }
}

TEST_CASE_FIXTURE(Stripes, "a run leaves the host's state alone, and does not depend on its locale") {
  options.out = folder / "plain";
  train();
  const std::locale commas(std::locale(), new DecimalCommas);
  const std::locale usual = std::locale::global(commas);
  const std::string c_locale = std::setlocale(LC_ALL, nullptr);
  const auto handlers = signal_handlers();
  const auto logger = spdlog::default_logger();

  options.out = folder / "commas";
  options.verbose = true;
  where = open_device(device_options());
  train();
  Predictor(options.out / "model.safetensors").predict(std::vector<float>(36));

  volatile float tiny = 1e-30F;
  volatile float denormal = tiny * 1e-10F;
  CHECK(denormal * 1e10F > 0);
  CHECK(std::fegetround() == FE_TONEAREST);
  CHECK(signal_handlers() == handlers);
  CHECK(spdlog::default_logger() == logger);
  CHECK(spdlog::get("tarn") == nullptr);
  CHECK(std::setlocale(LC_ALL, nullptr) == c_locale);
  CHECK((std::locale::global(usual) == commas));
  CHECK(read_file(folder / "commas/model.safetensors") == read_file(folder / "plain/model.safetensors"));
}

#ifndef _WIN32
TEST_CASE_FIXTURE(Stripes, "a limit on file sizes is an Error, in a program that does not handle its signal") {
  const auto error_with_signal = [](const std::function<void()>& action) {
    return error_without_room([&] {
      std::signal(SIGXFSZ, SIG_DFL);
      action();
    });
  };
  options.out = folder / "run";
  CHECK(contains(error_with_signal([&] { train(); }), "checkpoint.safetensors: cannot write: File too large"));

  std::string table = "label,x\n";
  for (int row = 0; row < 500; ++row) table += std::to_string(row % 2) + "," + std::to_string(row) + "\n";
  const DataOptions rows{.path = folder.write("t.csv", table), .cache = folder / "cache"};
  CHECK(contains(error_with_signal([&] { load_data(rows); }), "cannot write the cache: File too large"));

  const auto lines = folder.write("lines", "whole\n");
  CHECK(contains(error_with_signal([&] { append_to_file(lines, std::string(2000, 'x')); }), "File too large"));
  CHECK(read_file(lines) == "whole\n");
}

TEST_CASE_FIXTURE(Stripes, "a log that nobody reads does not end the program") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const int usual = dup(STDERR_FILENO);
  dup2(ends[1], STDERR_FILENO);
  for (const int end : ends) close(end);
  options.verbose = true;
  const std::string error = error_of([&] { train(); });
  dup2(usual, STDERR_FILENO);
  close(usual);
  std::clearerr(stderr);
  CHECK(error == "");
  CHECK(history.size() == 4);
}
#endif

}  // namespace tarn::test
