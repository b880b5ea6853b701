#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include "support/helpers.hpp"

namespace tarn::test {

inline constexpr const char* kConfig = R"(
data = { path = "data", classes = ["top", "middle", "bottom"] }
train = { epochs = 3, batch_size = 16 }
optimizer = { type = "adam", lr = 0.02 }
[model]
input = [1, 6, 6]
layers = [
  { name = "conv", type = "conv", out_channels = 4, kernel_size = 3 },
  { name = "pool", type = "max_pool", kernel_size = 2 },
  { type = "flatten" },
  { name = "fc", type = "linear", out_features = 3 },
]
)";

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

/// A model and options that use every kind of state, to follow stripes.toml.
inline constexpr const char* kBusyConfig = R"(
augment = { flip = true, shift = 1, cutout = 2, mixup = 0.5 }
schedule = { type = "cosine", warmup_steps = 5 }
model.layers = [
  { type = "conv", out_channels = 8, kernel_size = 3, bias = false },
  { type = "batch_norm" },
  { type = "relu" },
  { type = "max_pool", kernel_size = 2 },
  { type = "flatten" },
  { type = "dropout", p = 0.2 },
  { type = "linear", out_features = 3 },
]
)";

/// The command that takes the place of `tarn` in these tests, such as "wine tarn.exe".
inline std::optional<std::string> other_build() { return environment_variable("TARN_PROGRAM"); }
/// For a test that needs Linux's file names or messages.
inline doctest::skip only_own_build() { return doctest::skip(other_build().has_value()); }

#ifdef TARN_MPIEXEC
/// Open MPI leaks, which is not Tarn's to report.
inline std::string mpirun(int processes) {
  return "env ASAN_OPTIONS=detect_leaks=0 '" TARN_MPIEXEC "' --allow-run-as-root --oversubscribe -np " +
         std::to_string(processes);
}
#endif

/// A folder with stripes.toml and its data, in which programs run.
struct Workspace {
  Workspace() {
    write_stripes(folder, "data");
    folder.write("stripes.toml", kConfig);
    folder.write("busy.toml", kBusyConfig);
  }

  /// The shell's line for a program of the build folder. Under a launcher, `tarn` is always this build's.
  std::string line_for(const std::string& command, const std::string& shell_words, const std::string& launcher) const {
    const std::optional<std::string> other = launcher.empty() ? other_build() : std::nullopt;
    const bool is_other = other && command.substr(0, command.find(' ')) == "tarn";
    return "cd '" + folder.path().string() + "' && " + shell_words + " " + launcher + " " +
           (is_other ? *other + command.substr(4) : "'" TARN_BINARY_DIR "'/" + command);
  }

  Outcome run(const std::string& command, const std::string& launcher = {}) const {
    const int status = std::system(line_for(command, ">out 2>err", launcher).c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(folder / "out"), read_file(folder / "err")};
  }

  /// The standard output of a command that must succeed.
  std::string output_of(const std::string& command) const {
    const Outcome outcome = run(command);
    REQUIRE_MESSAGE(outcome.status == 0, command, ": ", outcome.err);
    return outcome.out;
  }

  void check_prints(const std::string& command, const std::vector<std::string>& parts) const {
    const std::string out = output_of(command);
    for (const std::string& part : parts) CHECK_MESSAGE(contains(out, part), command, " lacks ", part, " in\n", out);
  }

  void check_fails(const std::string& command, const std::string& message, int status = 2) const {
    const Outcome outcome = run(command);
    INFO(command, ": ", outcome.err);
    CHECK(outcome.status == status);
    CHECK(contains(outcome.err, message));
    CHECK(outcome.out.empty());
  }

  /// Checks that three epochs of TASK.toml end alike when stopped and resumed, and on several processes.
  void check_repeats(const std::string& task, int stop_after) const {
    CAPTURE(task);
    const std::string command = "tarn train " + task + ".toml --set train.epochs=3 --resume --out " + task;
    const auto weights = [&](const std::string& run) {
      return read_safetensors(folder / (task + run) / "model.safetensors");
    };
    const std::string scores = output_of(command + "1");
    output_of(command + "2 --set train.max_steps=" + std::to_string(stop_after));
    CHECK(output_of(command + "2") == scores);
    CHECK(weights("2").arrays == weights("1").arrays);
#ifdef TARN_MPIEXEC
    // The others would blow up the gradients that batch norm leaves only as rounding.
    const Outcome outcome = run(command + "3 --set optimizer.type=sgd", mpirun(3));
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    const std::string alone = output_of(command + "4 --set optimizer.type=sgd");
    check_close(weights("3"), weights("4"), 1e-4);
    CHECK(outcome.out.substr(0, 16) == alone.substr(0, 16));
#endif
  }

  TensorFile trace(const TensorFile& batch, const std::string& arguments) const {
    write_safetensors(folder / "batch", batch);
    output_of("tarn trace stripes.toml --batch batch --out result " + arguments);
    return read_safetensors(folder / "result");
  }

  TemporaryFolder folder;
};

}  // namespace tarn::test
