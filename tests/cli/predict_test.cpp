// Trains on a table, and runs tarn predict and tarn eval as a user would.

#include <algorithm>

#include "cli/workspace.hpp"

namespace tarn::test {
namespace {

struct TrainedOnTable : Workspace {
  TrainedOnTable() {
    std::string rows = "id;kind;left;right\n";
    for (int i = 0; i < 40; ++i)
      rows += std::to_string(i) + (i % 2 == 0 ? ";\"a \"\"low\"\"\";0,5;2\n" : ";high;2;0,5\n");
    folder.write("project/t.csv", rows);
    folder.write("project/t.toml", R"(
seed = 3
data = { path = "t.csv", cache = "../cache" }
train = { epochs = 10, batch_size = 8 }
optimizer = { type = "adam", lr = 0.1 }
model = { input = [2], layers = [{ type = "linear", out_features = 2 }] }
)");
  }
};

}  // namespace

TEST_CASE_FIXTURE(TrainedOnTable, "predict gives the stored class names, as text and as JSON" * only_own_build()) {
  check_prints("tarn train project/t.toml --out run", {"test accuracy  100.00%"});
  folder.write("new \"\xff.csv", "right,left\n2,0.5\n0.5,2\n");
  check_prints("tarn predict run new*", {".csv:2\ta \"low\" "});
  check_prints("tarn predict run new*", {".csv:3\thigh "});
  check_prints("tarn predict run new* --json",
               {"[\n  {\"file\": \"new \\\"\xef\xbf\xbd.csv\", "
                R"("index": 0, "line": 2, "label": 0, "class": "a \"low\"", "probabilities": [)"});
  folder.write("bad.csv", "left,right\n2\n2,0.5\n");
  check_fails("tarn predict run new* bad.csv", "tarn: bad.csv:2: ");
  check_prints("tarn predict run bad.csv --json --set data.skip_bad=true", {R"("index": 1, "line": 3, "label": 1)"});
  CHECK(contains(run("tarn predict run bad.csv --set data.skip_bad=true").err, "skipped 1 bad item"));
}

TEST_CASE_FIXTURE(TrainedOnTable, "a tab or a line end in a class's name does not break predict's lines") {
  folder.write("project/t.csv", "kind,left,right\n\"a\tb\",1,2\n\"c\nd\",2,1\n");
  output_of("tarn train project/t.toml --out run");
  const std::string lines = output_of("tarn predict run project/t.csv");
  CHECK(std::ranges::count(lines, '\n') == 2);
  CHECK(std::ranges::count(lines, '\t') == 4);
}

TEST_CASE_FIXTURE(TrainedOnTable, "names of classes and files cannot become formulas in a spreadsheet") {
  folder.write("project/t.csv", "kind,left,right\n=cmd,1,2\n@sum,2,1\n");
  folder.write("+new.csv", "1,2\n");
  output_of("tarn train project/t.toml --out run");
  check_prints("tarn predict run +new.csv", {"'+new.csv:1\t", "\t'=cmd ", "\t'@sum "});
  check_prints("tarn predict run +new.csv --json", {R"("file": "+new.csv")", R"("class": "=cmd")"});
}

TEST_CASE_FIXTURE(TrainedOnTable, "predict prints a long job as it goes") {
  output_of("tarn train project/t.toml --out run");
  std::string rows;
  for (int i = 0; i < 5000; ++i) rows += "2,0.5\n";
  folder.write("long.csv", rows);
  CHECK(std::ranges::count(output_of("tarn predict run long.csv --json"), '{') == 5000);
  const Outcome stopped = run("tarn predict run long.csv absent.csv");
  CHECK(stopped.status == 2);
  CHECK(stopped.out.starts_with("long.csv:1\thigh "));
}

TEST_CASE_FIXTURE(TrainedOnTable, "eval finds the held-out rows, and maps other data to the model's classes") {
  output_of("tarn train project/t.toml --out run");
  check_prints("tarn eval run", {"1 high    0 2\n"});
  folder.write("other.tsv", "kind\tleft\tright\nhigh\t2\t1\nhigh\t2\t1\nhigh\t0\t2\n");
  check_prints("tarn eval run --set data.test_path=other.tsv", {"1 high    1 2\n"});
  CHECK(contains(run("tarn eval run --set data.path=other.tsv").err, "3 of the 3 samples"));
}

TEST_CASE_FIXTURE(TrainedOnTable, "a regression model gives an error and plain values") {
  std::string rows = "x,target\n";
  for (int i = 0; i < 40; ++i) rows += std::to_string(i % 4) + "," + std::to_string(i % 4 - 1.5) + "\n";
  folder.write("project/t.csv", rows);
  output_of(
      "tarn train project/t.toml --out run --set loss.type=mse --set train.epochs=40 "
      "--set 'model={input=[1], layers=[{type=\"linear\", out_features=1}]}'");
  check_prints("tarn eval run", {"mean absolute error  "});
  folder.write("new.csv", "x\n3\n");
  const std::string printed = output_of("tarn predict run new.csv");
  REQUIRE(printed.starts_with("new.csv:2\t"));
  CHECK(std::stod(printed.substr(10)) == doctest::Approx(1.5).epsilon(0.01));
}

TEST_CASE_FIXTURE(TrainedOnTable, "eval lists the mistakes of a model with many classes") {
  std::string rows;
  for (int i = 0; i < 80; ++i) rows += "c" + std::to_string(i % 40) + ",1,1\n";
  folder.write("project/t.csv", rows);
  output_of("tarn train project/t.toml --out run --set 'model.layers=[{type=\"linear\", out_features=40}]'");
  check_prints("tarn eval run", {"the commonest mistakes\ntrue class  predicted class  samples\nc"});
}

}  // namespace tarn::test
