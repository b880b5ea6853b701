// What the readers guess about labels, headers, splits and units: each is right and noted, or an error that names a
// key.

#include <fmt/format.h>

#include <functional>

#include "data/files.hpp"

namespace tarn::test {
namespace {

struct GuessedTable : DataFolder {
  /// A header, and 12 rows that `row` makes from their number.
  static std::string table(const std::string& header, const std::function<std::string(int)>& row) {
    std::string text = header + "\n";
    for (int i = 0; i < 12; ++i) text += row(i) + "\n";
    return text;
  }

  Data read(const std::string& text, const std::string& keys = "", const std::string& tables = model_with(3)) const {
    write("t.csv", text);
    return load("path = 't.csv'\n" + keys, tables);
  }

  Labels cycle{0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2};
  std::string mse = model_with(1) + "[loss]\ntype = 'mse'";
};

}  // namespace

TEST_CASE_FIXTURE(GuessedTable, "a label in the last column is found by the names or by the values") {
  const auto blank_corner = [](int i) { return fmt::format("0,{},{}", 20 * i, i % 3); };
  for (const char* header : {"pixel0,pixel1,number", "left,right,digit", "left,right,which", ""}) {
    INFO(header);
    const Data data = read(table(header, blank_corner));
    CHECK(labels_of(*data.train) == cycle);
    CHECK(has_note(data, "is taken as the label"));
  }
  const auto in_the_middle = [](int i) { return fmt::format("0.5,{},{}.25", i % 3, i); };
  CHECK(labels_of(*read(table("v1,which,v2", in_the_middle)).train) == cycle);
  const auto first = [](int i) { return fmt::format("{},{}.5,{}", i % 3, i, i % 2); };
  CHECK(labels_of(*read(table("", first)).train) == cycle);
}

TEST_CASE_FIXTURE(GuessedTable, "a label column that is in doubt needs data.label") {
  const std::string both = table("one,two,three", [](int i) { return fmt::format("{},0.5,{}", i / 4, i % 3); });
  CHECK_FAILS(R"(whether the label is column "one", column "three" or another. Set data.label)", read(both));
  CHECK(labels_of(*read(both, "label = -1").train) == cycle);
  CHECK_FAILS("Set data.label", read(table("", [](int i) { return fmt::format("0,{},{}.5", i % 3, i); })));
  CHECK_FAILS("Set data.label",
              read(table("sex,grade,age", [](int i) { return fmt::format("{},{},0.5", i % 2, i % 3); })));
  CHECK_FAILS(R"(could be "class" or "target")", read("class,a,target\n1,2,0\n"));
  CHECK_FAILS(R"(If the label is not column "file", set data.label)", read("file,a,b,which\nf.png,1,2,0\n"));
  const auto numbers = [](int i) { return fmt::format("{}.5,2,{}.25", i, i); };
  CHECK_FAILS("Set data.label", read(table("area,rooms,rent", numbers), "", mse));
  CHECK(targets_of(*read(table("x1,x2,rent", numbers), "", mse).train).at(1) == 1.25F);
  CHECK(targets_of(*read(table("", numbers), "", mse).train).at(1) == 1.5F);
}

TEST_CASE_FIXTURE(GuessedTable, "a y between x and z is a coordinate") {
  const std::string text = table("x,y,z,move", [](int i) { return fmt::format("0.5,{},7,{}", i % 2, i % 3); });
  CHECK(labels_of(*read(text, "", model_with(3, "3")).train) == cycle);
}

TEST_CASE_FIXTURE(GuessedTable, "a later table without a header has its label where the training table had") {
  write("test.csv", "1,1,2\n2,1,0\n");
  const Data data =
      read(table("a,b,label", [](int i) { return fmt::format("0.5,1,{}", i % 3); }), "test_path = 'test.csv'");
  CHECK(labels_of(*data.test) == Labels{2, 0});
  CHECK(values_of(*data.test) == Floats{1, 1, 2, 1});
}

TEST_CASE_FIXTURE(GuessedTable, "a later table's columns are matched in any spelling, and never by their order") {
  const std::string text = "label,Sepal Length,petal_width\n0,1.5,2\n1,3,4\n";
  write("test.csv", "label,Petal Width,sepal.length\n0,2,1\n");
  CHECK(values_of(*read(text, "test_path = 'test.csv'").test) == Floats{1, 2});
  write("test.csv", "label,p,q\n0,2,1\n");
  CHECK_FAILS("none of the model's columns", read(text, "test_path = 'test.csv'"));
  write("test.csv", "label,petal_width,petal_width,Sepal Length\n0,2,3,1\n");
  CHECK_FAILS(R"(cannot tell which column is "petal_width")", read(text, "test_path = 'test.csv'"));
}

TEST_CASE_FIXTURE(GuessedTable, "a column that counts the rows is left out, or asked about if the model takes it") {
  const std::string text = table("no,a,b,label", [](int i) { return fmt::format("{},0.5,2,{}", i + 1, i % 3); });
  CHECK(sample_of(*read(text).train, 5) == Floats{0.5, 2});
  CHECK(has_note(read(text), R"(column "no" is taken to number the rows)"));
  CHECK_FAILS(R"(column "no" counts the rows)", read(text, "", model_with(3, "3")));
}

TEST_CASE_FIXTURE(GuessedTable, "the few column numbers that pandas writes are not taken for a sample") {
  const std::string text = table("0,1,2", [](int i) { return fmt::format("{},{}.5,7", i % 3, i); });
  CHECK_FAILS("Set data.header", read(text));
  CHECK(labels_of(*read(text, "header = true").train) == cycle);
}

TEST_CASE_FIXTURE(GuessedTable, "one class alone is an error or a warning, and data.classes may name more") {
  const std::string dogs = table("label,a,b", [](int i) { return fmt::format("dog,{}.5,1", i); });
  CHECK_FAILS(R"(every sample has the class "dog")", read(dogs));
  const Data named = read(dogs, "classes = ['cat', 'dog', 'fox']");
  CHECK(labels_of(*named.train) == Labels(12, 1));
  CHECK(has_note(named, R"(only one class, "dog")"));
  CHECK(has_note(named, R"(no samples of the class "cat", nor of 1 more)"));
  const std::string twos = table("", [](int i) { return fmt::format("2,1,{}.5", i); });
  CHECK(labels_of(*read(twos, "classes = ['cat', 'dog', 'fox']").train) == Labels(12, 2));
  CHECK(labels_of(*read(twos, "classes = ['2', '1', 'A']").train) == Labels(12, 0));
  CHECK(has_note(read(twos, "label = 0"), "only one class, 2"));
  CHECK(has_note(read(twos, "label = 0", mse), "the same target"));
}

TEST_CASE_FIXTURE(GuessedTable, "labels that differ only in Unicode form are one class") {
  const Data both = read("the\u0301,1,2\neau,1,2\nth\u00e9,1,2\n", "", model_with(2));
  CHECK(both.class_names == Names{"eau", "th\u00e9"});
  CHECK(labels_of(*both.train) == Labels{1, 0, 1});
  write("test.csv", "\u00e9cu,1,2\n");
  const Data one = read("e\u0301cu,1,2\nfox,1,2\n", "test_path = 'test.csv'", model_with(2));
  CHECK(one.class_names == Names{"e\u0301cu", "fox"});
  CHECK(labels_of(*one.test) == Labels{0});
}

TEST_CASE_FIXTURE(GuessedTable, "outliers among the test values get a warning, and a mean in other units is refused") {
  const std::string text = table("label,a,b", [](int i) { return fmt::format("{},{}.5,10{}", i % 3, i, i % 10); });
  const auto tested_on = [&](const std::string& rows) {
    write("test.csv", "label,a,b\n" + rows);
    return read(text, "test_path = 'test.csv'");
  };
  CHECK_FALSE(has_note(tested_on("0,13,99\n1,-1,110\n"), "warning"));
  CHECK(has_note(tested_on("0,5,100\n1,90,100\n"), "1 of 2 samples have values far outside"));
  CHECK_FAILS("data.mean and data.std bring the values to between 0 and 434", read(text, "mean = 0.5\nstd = 0.25"));
}

TEST_CASE_FIXTURE(GuessedTable, "files are splits by longer names too, and unused ones are noted") {
  write("set/trainset.csv", "0,1,2\n1,3,4\n"), write("set/TestSet.csv", "1,5,6\n"), write("set/more.csv", "0,7,8\n");
  const Data data = load("path = 'set'");
  CHECK(labels_of(*data.train) == Labels{0, 1});
  CHECK(labels_of(*data.test) == Labels{1});
  CHECK(has_note(data, "more.csv"));
  write("other/train.csv", "0,1,2\n1,3,4\n"), write("other/eval_results.csv", "epoch,loss\n1,0.5\n");
  CHECK(has_note(load("path = 'other'"), "eval_results.csv"));
}

#ifdef TARN_HAS_IMAGES

namespace {

struct GuessedFolders : DataFolder {
  /// Puts an image of each class into each split.
  void fill(const Names& splits, const Names& classes = {"cat", "dog"}) const {
    std::filesystem::remove_all(path() / "set");
    for (const std::string& split : splits) {
      for (const std::string& name : classes)
        write(path_text(std::filesystem::path("set") / split / name / "a.bmp"), grey_bmp(1, {name[0]}));
    }
  }

  Data read(const std::string& keys = "", int outputs = 2) const {
    return load("path = 'set'\n" + keys, model_with(outputs, "1, 1, 1"));
  }
};

}  // namespace

TEST_CASE_FIXTURE(GuessedFolders, "folders of splits are known by many names, also doubled or wrapped") {
  for (const Names& splits : {Names{"training_set", "test_set"},
                              {"seg_train/seg_train", "seg_test/seg_test"},
                              {"train/train", "valid"},
                              {"train", "test_set"},
                              {"TrainData", "eval", "extra"},
                              {"archive/train2017", "archive/val2017"}}) {
    INFO(splits[0]);
    fill(splits);
    const Data data = read();
    CHECK(data.class_names == Names{"cat", "dog"});
    CHECK(data.train->size() == 2);
    REQUIRE(data.test != nullptr);
    CHECK(contains(data.test->place_of(0), splits[1] + "/cat"));
  }
  fill({"train/train"});
  write("set/test/test/1.bmp", grey_bmp(1, "a"));
  CHECK(read().class_names == Names{"cat", "dog"});
  CHECK(has_note(read(), "has no class folders"));
  fill({"."}, {"bus", "freight_train", "test_tube"});
  CHECK(read("", 3).class_names == Names{"bus", "freight_train", "test_tube"});
}

TEST_CASE_FIXTURE(GuessedFolders, "folders with the same subfolders need evidence of which are the classes") {
  fill({"lernen", "pruefen"});
  CHECK_FAILS("the classes could be its folders (lernen, pruefen) or the ones inside each (cat, dog)", read());
  CHECK(read("classes = ['lernen', 'pruefen']").train->size() == 4);
  fill({"bus", "car", "van"}, {"day", "night"});
  CHECK(read("", 3).class_names == Names{"bus", "car", "van"});
  CHECK_FAILS("data.test_path", read());
  fill({".", "set"});
  CHECK_FAILS("set/set: seems to be a copy", read("", 3));
}

TEST_CASE_FIXTURE(GuessedFolders, "a class that gives no image is named") {
  fill({"."});
  write("set/fox/a.txt", "text");
  CHECK(read().train->size() == 2);
  CHECK_FAILS("set/fox: this class has no", read("", 3));
  write("set/fox/a.gif", "GIF");
  CHECK_FAILS("set/fox: this class has no", read());
  fill({"."});
  write("set/dog/a.bmp", "broken");
  CHECK_FAILS("set/dog: this class has no", read("skip_bad = true"));
}

TEST_CASE_FIXTURE(GuessedFolders, "folders may hold some of the named classes, in any Unicode form") {
  fill({"."}, {"the\u0301/deep"});
  const Data data = read("classes = ['eau', 'th\u00e9']");
  CHECK(labels_of(*data.train) == Labels{1});
  CHECK(has_note(data, "only one class"));
  fill({"."}, {"the\u0301", "th\u00e9", "eau"});
  CHECK(labels_of(*read().train) == Labels{0, 1, 1});
}

#endif

}  // namespace tarn::test
