#include "data/files.hpp"

namespace tarn::test {
namespace {

struct CsvFolder : DataFolder {
  Data read(const std::string& text, const std::string& keys = "", const std::string& tables = "") const {
    write("t.csv", text);
    return load("path = 't.csv'\n" + keys, tables);
  }
};

}  // namespace

TEST_CASE_FIXTURE(CsvFolder, "a table reads the same however it was saved") {
  for (const std::string text : {
           "label,a,b\ndog,1.5,-2\ncat,0.25,3e2\n",
           "label;a;b\r\ndog;1,5;-2\r\ncat;0,25;3e2\r\n",
           "label\ta\tb\rdog\t1,5\t-2\rcat\t0,25\t300",
           "\xef\xbb\xbfLABEL,a,b\ndog,1.5,-2\ncat,.25,+300.\n",
           "Readings, 2024\n\nClass,a,b\n\ndog,1.5,-2\n,,\n  \ncat,0.25,300\n\n",
           "sep=;\nReadings;;\nlabel;a;b;\ndog;1,5;-2;\ncat;0,25;300;\n",
           "\"label\",\"a\",\"b\"\n\"dog\",\"1,5\",\"-2\"\n \"cat\" , \"0,25\" , 300 \n",
           "dog,1.5,-2\ncat,0.25,300\n",
           "Readings of May\ndog,1.5,-2\ncat,0.25,300\n",
           "By size, class\nkind,a,b\ndog,1.5,-2\ncat,0.25,300\n",
           "1.5,-2,dog\n0.25,300,cat\n",
           "a,b,Y\n1.5,-2,dog\n0.25,300,cat\n",
           ",0,1,target\n0,1.5,-2,dog\n1,0.25,300,cat\n",
           "Id,kind,a,b\n7,dog,1.5,\u22122\n8,cat,0.25,300\n",
           "# label a b\ndog   1.5 -2\ncat  0.25 300\n",
           "label,a,b\ndog,1.5,-2\nlabel,a,b\ncat,0.25,300\n",
       }) {
    INFO(text);
    const Data data = read(text);
    CHECK(values_of(*data.train) == Floats{1.5, -2, 0.25, 300});
    CHECK(labels_of(*data.train) == Labels{1, 0});
    CHECK(data.class_names == Names{"cat", "dog"});
  }
}

TEST_CASE_FIXTURE(CsvFolder, "a first row that could be taken for something else is not") {
  CHECK_FAILS(R"(t.csv:1: field 1 holds "NA")", read("NA,NA,cat\n1.5,-2,dog\n0.25,300,cat\n"));
  CHECK(read("kind,Na\ndog,1.5\ncat,0.25\n").train->size() == 2);
  CHECK(read("kind,NA\ndog,1.5\ncat,0.25\n", "header = true").train->size() == 2);
  CHECK_FAILS("t.csv:2: the row has 4 fields", read("label,a,b,\ntarget,1,2,3\ndog,3,2,1\n"));
  std::string spectra = "species,400,500,600\n";
  for (int i = 0; i < 4; ++i) spectra += "dog,1,3,2\ncat,2,1,3\n";
  CHECK_FAILS("t.csv:1: these rising numbers could be names or values", read(spectra));
  CHECK(read(spectra, "header = true").class_names == Names{"cat", "dog"});
  CHECK_FAILS("past the limit of 1048576 fields", [&] {
    std::string wide;
    for (int i = 0; i <= 1 << 20; ++i) wide += "1,";
    read(wide, "separator = ','");
  }());
}

TEST_CASE_FIXTURE(CsvFolder, "a later table that shares only some names is not read by position") {
  write("test.csv", "label,a_cm,c,b,d_cm\ndog,1,2,3,4\n");
  CHECK_FAILS(R"(test.csv: has no column "a")",
              read("label,a,b,c,d\ncat,1,2,3,4\ndog,4,3,2,1\n", "test_path = 'test.csv'"));
}

TEST_CASE_FIXTURE(CsvFolder, "whole numbers to 255 are pixels, and one other value makes all of them plain") {
  const Data pixels = read("1,0,255\n0,51,7\n", "", model_with(2, "1, 1, 2"));
  CHECK(pixels.train->sample_shape() == Shape{1, 1, 2});
  CHECK(values_of(*pixels.train) == scaled({0, 255, 51, 7}));
  CHECK(values_of(*read("1,0,255\n0,51,256\n").train) == Floats{0, 255, 51, 256});
  CHECK(values_of(*read("1,0,255\n0,51,7\n", "pixels = false").train) == Floats{0, 255, 51, 7});
}

TEST_CASE_FIXTURE(CsvFolder, "a test table follows the training table's columns, scale and classes") {
  write("test.csv", "b,label,a\n2,dog,1\n");
  const Data data = read("label,a,b\ncat,0.5,2\ndog,1,3\n", "test_path = 'test.csv'");
  CHECK(values_of(*data.test) == Floats{1, 2});
  CHECK(labels_of(*data.test) == Labels{1});
  write("test.csv", "label,a,b\ndog,1,2\ncatt,1,2\n");
  CHECK_FAILS(R"(test.csv:3: the label "catt" is not one of the classes. Did you mean "cat"?)",
              load("path = 't.csv'\ntest_path = 'test.csv'"));
}

TEST_CASE_FIXTURE(CsvFolder, "a folder's test table is used only if it has labels") {
  write("set/train.csv", "label,a,b\n0,1,2\n1,3,4\n");
  write("set/sample_submission.csv", "id,label\n1,0\n");
  write("set/test.csv", "label,a,b\n1,5,6\n");
  CHECK(labels_of(*load("path = 'set'").test) == Labels{1});
  write("set/test.csv", "a,b\n5,6\n");
  CHECK(load("path = 'set'").test == nullptr);
  CHECK(has_note(load("path = 'set'"), "test.csv has no labels"));
}

TEST_CASE_FIXTURE(CsvFolder, "columns are chosen by name or position") {
  const std::string text = "when,kind,a,b,note\nMay,1,0.5,2,\nJune,0,3,4,\"two\nlines\"\n";
  for (const char* keys : {"label = 'Kind'\nignore = ['when', 'note']", "label = 1\nignore = [0, -1]",
                           "label = 'kind'\ncolumns = ['a', 'b']"}) {
    CHECK(values_of(*read(text, keys).train) == Floats{0.5, 2, 3, 4});
    CHECK(labels_of(*read(text, keys).train) == Labels{1, 0});
  }
  CHECK_FAILS(R"(no column "kinds" for data.label. Did you mean "kind"?)", read(text, "label = 'kinds'"));
  CHECK_FAILS("data.label is 5, but there are 5 columns", read(text, "label = 5"));
  CHECK_FAILS("has 4 columns of values, but a sample of [5] needs 5", read(text, "", model_with(2, "5")));
  CHECK(values_of(*read(text, "label = 'kind'", model_with(2)).train) == Floats{0.5, 2, 3, 4});
}

TEST_CASE_FIXTURE(CsvFolder, "numbers as labels stand for themselves if the model has room for them") {
  CHECK(labels_of(*read("3.0,1,1\n1,2,2\n", "", model_with(4)).train) == Labels{3, 1});
  const Data ranked = read("10,1,1\n-1,2,2\n2,3,3\n", "", model_with(3));
  CHECK(labels_of(*ranked.train) == Labels{2, 0, 1});
  CHECK(ranked.class_names == Names{"-1", "2", "10"});
  CHECK(labels_of(*read("1,1,1\n0,2,2\n", "classes = ['no', 'yes']").train) == Labels{1, 0});
  CHECK(labels_of(*read("y,1,1\nn,2,2\n", "classes = ['y', 'n']").train) == Labels{0, 1});
  CHECK_FAILS(R"(The rarest is "NA")", read("0,1,1\n0,1,1\nNA,1,1\n1,1,1\n1,1,1\n", "", model_with(2)));
}

TEST_CASE_FIXTURE(CsvFolder, "label columns can be targets for regression") {
  const std::string text = "u,a,v\n0.5,1,-1\n1.5,300,2\n";
  CHECK(targets_of(*read(text, "label = ['v', 'u']").train) == Floats{-1, 0.5, 2, 1.5});
  CHECK(targets_of(*read(text, "", model_with(1) + "[loss]\ntype = 'mse'").train) == Floats{0.5, 1.5});
  CHECK_FAILS(R"(t.csv:2: the label "0.5" is not a class)", read(text));
}

TEST_CASE_FIXTURE(CsvFolder, "a bad row is named by its line, or skipped and counted") {
  const std::string good = "label,a,b\r\n\r\n\"two\r\nlines\",1.5,2\r\n";
  const std::vector<std::pair<std::string, std::string>> faults{
      {"x,1", "the row has 2 fields, but the table has 3 columns"},
      {"x,1,2,3", "the row has 4 fields"},
      {"x,,2", R"(column "a" is empty)"},
      {"x,1,two", R"(column "b" holds "two", which is not a finite number)"},
      {"x,1,nan", R"(column "b" holds "nan")"},
      {"x,1,1e39", R"(column "b" holds "1e39")"},
      {"x,1,\"2,5\"", R"(column "b" holds "2,5", which does not fit the decimal mark ".")"},
      {",1,2", "the label is empty"},
      {"caf\xe9,1,2", "the label is not in UTF-8"},
      {"\"x,1,2", "a quote is not closed"}};
  for (const auto& fault : faults) {
    const std::string text = good + fault.first + "\nx,3,4\n";
    CHECK_FAILS("t.csv:5: " + fault.second, read(text));
    const Data data = read(text, "skip_bad = true");
    CHECK(values_of(*data.train) == Floats{1.5, 2, 3, 4});
    CHECK(data.skipped == 1);
    CHECK(has_note(load("path = 't.csv'\nskip_bad = true"), "t.csv:5: "));
  }
  CHECK_FAILS("t.csv:1: the row has 2 fields", read("0,1\n1,2,3\n0,4,5\n"));
  CHECK_FAILS(R"(t.csv:1: field 2 holds "x")", read("0,x,1\n1,2,3\n0,4,5\n"));
}

TEST_CASE_FIXTURE(CsvFolder, "what is ambiguous or no table is refused with its cause") {
  CHECK_FAILS(R"(t.csv:2: "1,234" could be a fraction or thousands)", read("y,a\n0,\"1,234\"\n1,5\n"));
  CHECK(values_of(*read("y,a\n0,\"1,234\"\n1,5\n", "decimal = '.'").train) == Floats{1234, 5});
  CHECK(values_of(*read("y;a\n0;1.234,5\n1;5\n").train) == Floats{1234.5, 5});
  const std::string counting = "0,1,2,3,4,5,6,7,8,9\n1,0,0,0,0,0,0,0,0,0\n";
  CHECK_FAILS("Set data.header", read(counting));
  CHECK(read(counting, "header = true").train->size() == 1);
  CHECK(read(counting, "header = false").train->size() == 2);
  CHECK_FAILS("t.csv:3: the row seems to hold totals", read("a,1\nb,2\nTotal,3\n"));
  CHECK(read("sum,1\nproduct,2\nsum,3\n").train->size() == 3);
  CHECK_FAILS("is in UTF-16", read("\xff\xfey"));
  CHECK_FAILS("found no rows of numbers", read(""));
  CHECK_FAILS("found no rows of numbers", read("label,a,b\n"));
}

TEST_CASE_FIXTURE(CsvFolder, "damaged tables are read or refused") {
  check_survives_damage("Title\nid;label;a;b\r\n1;\"a \"\"b\"\"\";1,5;-2e1\n\n2;c;1.000,25;4\n3;c;7;8\n", 150,
                        [&](const std::string& text) { values_of(*read(text).train); });
}

}  // namespace tarn::test
