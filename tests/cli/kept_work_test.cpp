// No command, limit or rival run costs a user a model, its classes or a run's folder.

#include <unistd.h>

#include <array>

#include "cli/workspace.hpp"

namespace tarn::test {
namespace {

/// Adds table.toml, a model with three outputs for a table.
struct Tables : Workspace {
  Tables() {
    folder.write("table.toml", R"(
data = { path = "all.csv", cache = "cache", mean = 0, std = 1 }
model = { input = [3], layers = [{ name = "fc", type = "linear", out_features = 3 }] }
train = { epochs = 20, batch_size = 8 }
optimizer.lr = 0.5
)");
  }

  /// The class at each position has a column of its own. Those with empty names have no rows.
  void write_table(const std::string& file, const std::array<std::string, 3>& classes) const {
    const std::array<std::string, 3> values{",1.5,0,0\n", ",0,1.5,0\n", ",0,0,1.5\n"};
    std::string text = "label,a,b,c\n";
    for (size_t row = 0; row < 30; ++row) {
      if (!classes.at(row % 3).empty()) text += classes.at(row % 3) + values.at(row % 3);
    }
    folder.write(file, text);
  }
};

}  // namespace

TEST_CASE_FIXTURE(Tables, "samples of only some of a model's classes keep its classes and its head") {
  for (const auto& names :
       {std::array<std::string, 3>{"cat", "dog", "fox"}, std::array<std::string, 3>{"1", "2", "3"}}) {
    write_table("all.csv", names);
    output_of("tarn train table.toml --out first --overwrite");
    for (const auto& some :
         {std::array<std::string, 3>{"", names[1], names[2]}, std::array<std::string, 3>{names[0], names[1], ""},
          std::array<std::string, 3>{"", names[1], ""}}) {
      write_table("some.csv", some);
      const std::string tune = "tarn train table.toml --set data.path=some.csv --set optimizer.lr=0 --out tuned ";
      check_prints(tune + "--weights first --overwrite --set train.epochs=1", {"100.00%"});
      CHECK(read_model_info(folder / "tuned").class_names == std::vector(names.begin(), names.end()));
      check_prints(tune + "--resume --set train.epochs=2", {"100.00%"});
      check_prints("tarn eval first --set data.test_path=some.csv", {"100.00%"});
    }
  }
}

TEST_CASE_FIXTURE(Tables, "other classes than a model's are not taken for its own") {
  write_table("all.csv", {"cat", "dog", "fox"});
  output_of("tarn train table.toml --out first");
  write_table("other.csv", {"cat", "owl", ""});
  const std::string tune = "tarn train table.toml --set data.path=other.csv --weights first --out tuned";
  check_fails(tune, "give its last layer 2 outputs");

  save_model(*load_model(folder / "first", device()).network, {}, folder / "nameless");
  check_fails("tarn eval nameless table.toml --set data.test_path=other.csv",
              "has 3 without names. List those in data.classes");
}

TEST_CASE_FIXTURE(Workspace, "no output takes the place of a run's file or of an input, also through links") {
  output_of("tarn train stripes.toml --out run");
  write_safetensors(folder / "batch", {{{"input", random_array({1, 1, 6, 6})}}, {}});
  std::filesystem::create_directory_symlink("run", folder / "alias");
  std::filesystem::create_symlink("run/metrics.jsonl", folder / "link");
  std::filesystem::copy(folder / "run/checkpoint.safetensors", folder / "copy");
  const std::string trace = "tarn trace stripes.toml --eval --batch batch --out ";
  for (const char* out : {"run/checkpoint.safetensors", "alias/model.safetensors", "run/report.html", "link", "copy"}) {
    check_fails(trace + out, "is a model, a checkpoint or another file of a run");
  }
  for (int again = 0; again < 2; ++again) output_of(trace + "run/result");
  check_fails(trace + "run/result --set data.path=alias/result", "is an input");
  check_fails("tarn train stripes.toml --out run --overwrite --set data.path=data --set data.test_labels_path=link",
              "is an input");
}

TEST_CASE_FIXTURE(Workspace, "runs that start together each get a folder, and one that never begins gets none") {
  check_fails("tarn train stripes.toml --set 'loss.weight=[1]'", "loss.weight");
  const std::string train = "'" TARN_BINARY_DIR "'/tarn train stripes.toml --set device.threads=1 & ";
  run("tarn --version && exec >out 2>err; " + train + train + train + train + "wait");
  for (const std::string name : {"stripes", "stripes-2", "stripes-3", "stripes-4"}) {
    CHECK_MESSAGE(exists(folder / "runs" / name / "report.html"), name);
  }
}

TEST_CASE_FIXTURE(Workspace, "a limit of the system ends a command as a full disk does" * only_own_build()) {
  output_of("tarn train stripes.toml --out run");
  const auto saved = [&] {
    return read_file(folder / "run/model.safetensors") + read_file(folder / "run/checkpoint.safetensors");
  };
  const std::string before = saved();
  std::vector<std::pair<const char*, const char*>> limits{{"--fsize=1000", "File too large"}};
#ifndef TARN_SANITIZE  // UBSan opens a pipe to check a pointer, and calls the pointer invalid if it cannot
  limits.emplace_back("--nofile=4", "Too many open files");
#endif
  for (const auto& [limit, cause] : limits) {
    const Outcome outcome = run("tarn train stripes.toml --out run --overwrite --set seed=1",
                                std::string("3<&- prlimit ") + limit);  // CTest leaves 3 open
    CHECK(outcome.status == 2);
    CHECK_MESSAGE(contains(outcome.err, cause), outcome.err);
    CHECK(saved() == before);
  }

  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  close(ends[0]);
  const std::string closed = ">&" + std::to_string(ends[1]);
  for (const std::string command : {"tarn layers ", "tarn eval run ", "tarn --help "}) {
    check_fails(command + closed, "cannot write to standard output: Broken pipe");
  }
  CHECK(run("tarn eval absent 2" + closed).status == 2);
  close(ends[1]);
}

}  // namespace tarn::test
