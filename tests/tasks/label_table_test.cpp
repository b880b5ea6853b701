// Files whose labels stand in a table, one or several for each.

#include "data/files.hpp"

namespace tarn::test {
namespace {

struct ListedFolder : DataFolder {
  ListedFolder() {
    for (const std::string name : {"a", "b", "c"}) write("images/" + name + ".bmp", grey_bmp(2, name + "xyz"));
  }

  Data labelled(const std::string& table, const std::string& task = "classify", const std::string& keys = "") const {
    write("labels.csv", table);
    Setting given = config("validation = 0\npath = 'images'\ntargets = 'labels.csv'\nshape = [1, 2, 2]\n" + keys);
    given.set("task", encode(task));
    return load_data(given);
  }
};

}  // namespace

TEST_CASE_FIXTURE(ListedFolder, "a table of file names gives each file its class, however it was saved") {
  for (const char* table :
       {"file,label\na.bmp,dog\nb.bmp,cat\nc.bmp,dog\n", "c,dog\rb,cat\ra,dog",
        "\xEF\xBB\xBFMy pets\r\n\r\nBreed;ID\r\ndog;A.BMP\r\n;\r\ncat;images\\b.bmp\r\ndog;c.bmp\r\n",
        ",id,label,source\n0,a,dog,x\n1,b,cat,y\n2,c,dog,z\n"}) {
    INFO(std::string(table));
    const Data data = labelled(table);
    CHECK(data.class_names == Names{"cat", "dog"});
    CHECK(labels_of(*data.train) == Labels{1, 0, 1});
  }
  CHECK(labels_of(*labelled("a.bmp,Dog\nb.bmp,cat\nc.bmp,dog\n").train) == Labels{0, 1, 0});
  CHECK(has_note(labelled("a.bmp,dog\nb.bmp,cat\n"), "has no label for them: c.bmp"));
  CHECK(targets_of(*labelled("file;age\na;1,5\nb;2\nc;-3\n", "regress").train) == Floats{1.5, 2, -3});
}

TEST_CASE_FIXTURE(ListedFolder, "several labels may be a list, a column each or a row each") {
  for (const char* table :
       {"file,labels\na,water|road\nb,\nc,water\n", "file,labels\na,\"['road', 'water']\"\nb,[]\nc,['water']\n",
        "file,road,water\na,1,1\nb,0,0\nc,0,TRUE\n", "file,tag\na,road\na,water\nb,\nc,water\n"}) {
    INFO(std::string(table));
    const Data data = labelled(table, "multilabel");
    CHECK(data.class_names == Names{"road", "water"});
    CHECK(targets_of(*data.train) == Floats{1, 1, 0, 0, 0, 1});
  }
}

TEST_CASE_FIXTURE(ListedFolder, "a fault or a doubt in the table is an error") {
  CHECK_FAILS("labels.csv:3: there is no image", labelled("file,label\na.bmp,dog\nd.bmp,cat\nb.bmp,cat\n"));
  CHECK_FAILS("give one file different labels", labelled("a.bmp,dog\nb.bmp,cat\na.bmp,cat\n"));
  CHECK_FAILS("Name them in data.label", labelled("file,kind,place\na,dog,x\nb,cat,y\n"));
  CHECK_FAILS("needs task = \"multilabel\"", labelled("file,dog,cat\na,1,1\nb,0,1\n"));
  CHECK_FAILS("has no column that names files", labelled("x,dog\ny,cat\n"));
}

TEST_CASE("multilabel scores are scikit-learn's") {
  Network net(config_of("model = {input = [2], layers = [{type = 'formula', formula = 'x'}]}"));
  net.build({1, 2}, device());
  const Data data{.test = make_dataset(Array({4, 2}, Floats{3, -1, 2, 1, 1, -2, -1, 2}),
                                       Array({4, 2}, Floats{1, 1, 0, 0, 1, 0, 0, 1})),
                  .task = "multilabel"};
  const Evaluation scores = evaluate(net, data, BceWithLogits{});
  // In both columns the right ones rank first and third. Three of five predictions are right, and one is missed.
  CHECK(scores.metric("mean_average_precision") == doctest::Approx((1 + 2.0 / 3) / 2));
  CHECK(scores.metric("f1") == doctest::Approx(2.0 * 3 / (5 + 4)));
}

}  // namespace tarn::test
