// Stops real runs from outside, alone and under MPI. TARN_KILLS sets how often the first test kills its run.

#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <iterator>
#include <random>
#include <regex>
#include <thread>

#include "cli/workspace.hpp"

namespace tarn::test {
namespace {

constexpr const char* kEndless =
    "tarn train stripes.toml busy.toml --set train.epochs=100000 --set train.batch_size=4 ";

/// A command that runs beside the test.
class Background {
 public:
  Background(const Workspace& workspace, const std::string& command, const std::string& launcher = {})
      : log_(workspace.folder / "log") {
    std::filesystem::remove(log_);
    std::string line = workspace.line_for(command, "exec >log 2>&1", launcher);
    std::string shell = "/bin/sh";
    std::string flag = "-c";
    const std::array<char*, 4> arguments{shell.data(), flag.data(), line.data(), nullptr};
    REQUIRE(posix_spawn(&id_, shell.c_str(), nullptr, nullptr, arguments.data(), environ) == 0);
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() {
    if (id_ != 0) end_with(SIGKILL);
  }

  pid_t id() const { return id_; }
  std::string log() const { return exists(log_) ? read_file(log_) : ""; }

  void wait_until(const std::function<bool()>& condition) const {
    for (siginfo_t ended{}; !condition(); std::this_thread::sleep_for(std::chrono::microseconds(200))) {
      waitid(P_PID, static_cast<id_t>(id_), &ended, WEXITED | WNOHANG | WNOWAIT);
      if (ended.si_pid != 0) FAIL("the run ended early: ", log());
    }
  }
  void wait_for(const std::string& text) const {
    wait_until([&] { return contains(log(), text); });
  }

  /// Returns the exit status, or -1 after a fatal signal. Signal 0 only waits.
  int end_with(int signal) {
    kill(id_, signal);
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

 private:
  std::filesystem::path log_;
  pid_t id_ = 0;
};

struct Interruptible : Workspace {
  bool is_saving() const {
    std::error_code not_yet;
    return std::ranges::any_of(std::filesystem::directory_iterator(folder / "cut", not_yet),
                               [](const auto& entry) { return entry.path().extension() == ".partial"; });
  }

  int64_t saved_step() const {
    return read_safetensors(folder / "cut/checkpoint.safetensors").arrays.at("run/position").to_vector<int64_t>()[0];
  }

  /// Lets the run in "cut" go on a little, and compares it with one that was never stopped.
  void check_ends_as_if_uninterrupted() const {
    const std::string command = kEndless + ("--set train.max_steps=" + std::to_string(saved_step() + 20));
    CHECK(output_of(command + " --resume --out cut") == output_of(command + " --out whole"));
    CHECK(read_file(folder / "cut/model.safetensors") == read_file(folder / "whole/model.safetensors"));
    const auto metrics = [&](const std::string& run) {
      return std::regex_replace(read_file(folder / run / "metrics.jsonl"), std::regex("\"seconds.*"), "");
    };
    CHECK(metrics("cut") == metrics("whole"));
    CHECK_FALSE(is_saving());
  }
};

}  // namespace

TEST_CASE_FIXTURE(Interruptible, "a run that is killed again and again ends as if uninterrupted") {
  const char* wanted = std::getenv("TARN_KILLS");
  std::mt19937 random;
  for (int kills = 0; kills < (wanted != nullptr ? std::stoi(wanted) : 12); ++kills) {
    const Background run(*this, kEndless + std::string("--set train.checkpoint_every=3 --resume --out cut"));
    if (kills % 4 != 1) run.wait_for("training on");  // the others die while they start or resume
    if (kills == 0) run.wait_for("epoch 1/");
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 40000));
    if (kills % 4 != 2) continue;
    run.wait_until([&] {  // these die during a save
      kill(run.id(), SIGSTOP);
      waitpid(run.id(), nullptr, WUNTRACED);
      return is_saving() || kill(run.id(), SIGCONT) != 0;
    });
  }
  MESSAGE("the kills were spread over ", saved_step(), " steps");
  check_ends_as_if_uninterrupted();
}

TEST_CASE_FIXTURE(Interruptible, "SIGINT and SIGTERM finish the step, save and exit") {
  for (const int signal : {SIGINT, other_build() ? SIGINT : SIGTERM}) {  // Wine makes Ctrl-C of the first alone
    Background run(*this, kEndless + std::string("--resume --out cut"));
    run.wait_for("training on");
    CHECK(run.end_with(signal) == 1);
    CHECK(contains(run.log(), "stopped after step " + std::to_string(saved_step()) + " and saved"));
  }
  check_ends_as_if_uninterrupted();
}

#ifdef TARN_MPIEXEC

namespace {

std::vector<pid_t> children_of(pid_t parent) {
  const std::string id = std::to_string(parent);
  std::ifstream list("/proc/" + id + "/task/" + id + "/children");
  return {std::istream_iterator<pid_t>(list), {}};
}

}  // namespace

TEST_CASE_FIXTURE(Workspace, "after 20 steps, 2 and 3 processes match one, also if their number changes") {
  const std::string command = "tarn train stripes.toml busy.toml --set train.epochs=5 --resume --out ";
  const std::string scores = output_of(command + "1");
  const TensorFile expected = read_safetensors(folder / "1/model.safetensors");
  for (const int processes : {2, 3}) {
    const Outcome outcome = run(command + std::to_string(processes), mpirun(processes));
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    CHECK(outcome.out.substr(outcome.out.find('\n')) == scores.substr(scores.find('\n')));  // the accuracy, once
    CHECK(outcome.err.find("epoch 5/5") == outcome.err.rfind("epoch 5/5"));
    check_close(read_safetensors(folder / std::to_string(processes) / "model.safetensors"), expected, 1e-4);
  }
  CHECK(run(command + "mixed --set train.max_steps=7", mpirun(3)).status == 0);
  CHECK(contains(run(command + "mixed", mpirun(2)).err, "resuming after step 7"));
  check_close(read_safetensors(folder / "mixed/model.safetensors"), expected, 1e-4);
  CHECK(run("tarn train stripes.toml --out 1", mpirun(2)).status == 2);
}

TEST_CASE_FIXTURE(Interruptible, "a signal to one process stops all of them") {
  for (const int signal : {SIGTERM, SIGKILL}) {
    Background run(*this, kEndless + std::string("--resume --out cut"), mpirun(2));
    run.wait_for("epoch ");
    const std::vector<pid_t> processes = children_of(run.id());
    REQUIRE(processes.size() == 2);
    kill(processes.back(), signal);
    CHECK(run.end_with(0) != 0);
    CHECK(contains(run.log(), "and saved a checkpoint") == (signal == SIGTERM));
  }
  output_of(kEndless + ("--resume --out cut --set train.max_steps=" + std::to_string(saved_step() + 1)));
}

#endif

}  // namespace tarn::test
