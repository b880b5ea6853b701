#include "data/files.hpp"

namespace tarn::test {
namespace {

struct ArrayFolder : DataFolder {
  ArrayFolder() { write("y.npy", npy_file("<i8", "2,", bytes_of<int64_t>({1, 0}))); }

  Data read(const std::string& file, const std::string& keys = "") const {
    write("x.npy", file);
    return load("path = 'x.npy'\n" + keys);
  }
};

std::string cifar_record(const std::string& labels, char red) {
  return labels + std::string(1024, red) + std::string(2048, 0);
}

}  // namespace

TEST_CASE_FIXTURE(ArrayFolder, "arrays are read in every element type, byte order and axis order") {
  for (const std::string& file : {
           npy_file("<f4", "2, 2", bytes_of<float>({1, -2, 3, 4})),
           npy_file(">f8", "2, 2", bytes_of<double>({1, -2, 3, 4}, true)),
           npy_file("<f2", "2, 2", bytes_of<uint16_t>({0x3c00, 0xc000, 0x4200, 0x4400})),
           npy_file("|i1", "2L, 2L", {1, -2, 3, 4}),
           npy_file(">i2", "2, 2", bytes_of<int16_t>({1, 3, -2, 4}, true), true),
           npy_file("<i4", "2, 2", bytes_of<int32_t>({1, 3, -2, 4}), true),
       }) {
    const Data data = read(file);
    CHECK(values_of(*data.train) == Floats{1, -2, 3, 4});
    CHECK(labels_of(*data.train) == Labels{1, 0});
  }
  CHECK(values_of(*read(npy_file("<u2", "2, 1", bytes_of<uint16_t>({65535, 1}))).train) == Floats{65535, 1});
  CHECK(values_of(*read(npy_file("|b1", "2, 1", {1, 0})).train) == Floats{1, 0});
  CHECK(values_of(*read(npy_file("|u1", "2, 1", {51, 0})).train) == scaled({51, 0}));
}

TEST_CASE("a borrowed array is read where it lies, by its strides") {
  const auto numbers = std::make_shared<std::array<int16_t, 6>>(std::array<int16_t, 6>{1, 0, 2, 4, 6, 8});
  const BorrowedArray backwards{{numbers, &numbers->at(3)}, "<i2", {2, 2}, {-2, 4}, 0.5};
  const auto samples = make_dataset(backwards, {numbers, "<i2", {2}, {2}}, false);
  CHECK(labels_of(*samples) == Labels{1, 0});
  numbers->at(5) = 10;
  CHECK(values_of(*samples) == Floats{2, 5, 1, 3});
  CHECK_FAILS("a stride for each axis", make_dataset(backwards, {numbers, "<i2", {2}, {}}, false));
}

TEST_CASE_FIXTURE(ArrayFolder, "the model's input tells where the channels are") {
  const std::string values{1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 0};
  const auto first = [&](const std::string& sizes, const std::string& shape) {
    return sample_of(*read(npy_file("|i1", sizes, values), "shape = " + shape).train, 0);
  };
  CHECK(first("2, 1, 2, 3", "[3, 1, 2]") == Floats{1, 4, 2, 5, 3, 6});
  CHECK(first("2, 2, 3", "[3, 2]") == Floats{1, 4, 2, 5, 3, 6});
  for (const char* sizes : {"2, 2, 3", "2, 1, 2, 3", "2, 2, 3, 1", "2, 6"}) {
    CHECK(first(sizes, "[1, 2, 3]") == Floats{1, 2, 3, 4, 5, 6});
  }
  CHECK(read(npy_file("|i1", "2, 2, 3", values)).train->sample_shape() == Shape{1, 2, 3});
  CHECK_FAILS("x.npy: holds [2, 3, 2], which are not samples of [1, 2, 3]", first("2, 3, 2", "[1, 2, 3]"));
}

TEST_CASE_FIXTURE(DataFolder, "samples find their labels and their split by name") {
  const auto put = [&](const std::string& name, const std::string& shape, char value) {
    write(name, npy_file("|i1", shape, {value}));
  };
  put("a/X_train.npy", "1, 1", 5), put("a/y_train.npy", "1,", 1), put("a/X_test.npy", "1, 1", 6),
      put("a/y_test.npy", "1,", 2);
  put("b/train.npy", "1, 1", 5), put("b/train_labels.npy", "1, 1", 1), put("b/one.npy", "1, 1", 6),
      put("b/two.npy", "1,", 2);
  const auto one = [](const Shape& shape, int8_t value) { return Array(shape, std::vector{value}); };
  write_safetensors(path() / "c.safetensors", {{{"train_images", one({1, 1}, 5)},
                                                {"train_labels", one({1}, 1)},
                                                {"val_images", one({1, 1}, 6)},
                                                {"val_labels", one({1}, 2)}},
                                               {}});
  write_safetensors(path() / "d.safetensors", {{{"wave", one({1, 1}, 5)}, {"kind", one({1}, 1)}}, {}});
  for (const char* keys : {"path = 'a'", "path = 'a/X_train.npy'\ntest_path = 'a/X_test.npy'", "path = 'c.safetensors'",
                           "path = 'b/train.npy'\ntest_path = 'b/one.npy'\ntest_labels_path = 'b/two.npy'",
                           "path = 'd.safetensors'\nlabel = 'kind'\ntest_path = 'a'"}) {
    INFO(keys);
    const Data data = load(keys);
    CHECK(values_of(*data.train) == Floats{5});
    CHECK(labels_of(*data.train) == Labels{1});
    CHECK(values_of(*data.test) == Floats{6});
    CHECK(labels_of(*data.test) == Labels{2});
  }
  CHECK_FAILS("one.npy: cannot tell which array holds its labels", load("path = 'b/one.npy'"));
  CHECK_FAILS("no array is named as labels are", load("path = 'd.safetensors'"));
}

TEST_CASE_FIXTURE(ArrayFolder, "floating-point labels are targets, unless they are whole and the loss takes classes") {
  const std::string samples = npy_file("|i1", "2, 1", {1, 2});
  write("y.npy", npy_file("<f4", "2, 2", bytes_of<float>({0.5, 1, 2, 3})));
  CHECK(targets_of(*read(samples).train) == Floats{0.5, 1, 2, 3});
  write("y.npy", npy_file("<f8", "2,", bytes_of<double>({2, 1})));
  CHECK(labels_of(*read(samples).train) == Labels{2, 1});
  CHECK(targets_of(*read(samples, "[loss]\ntype = 'mse'").train) == Floats{2, 1});
  CHECK(targets_of(*make_dataset(Array({1, 1}, Floats{0}), Array({1}, Floats{7}))) == Floats{7});
}

TEST_CASE_FIXTURE(ArrayFolder, "labels may be one-hot, text, counted from 1, or -1 and 1") {
  const std::string samples = npy_file("|i1", "3, 1", {1, 2, 3});
  const auto with_labels = [&](const std::string& labels, const std::string& keys = "") {
    write("y.npy", labels);
    return read(samples, keys + "\n" + model_with(2, "1"));
  };
  const std::vector<std::pair<std::string, Names>> forms{
      {npy_file("<f4", "3, 2", bytes_of<float>({0, 1, 1, 0, 0, 1})), {}},
      {npy_file("|b1", "3, 2", {0, 1, 1, 0, 0, 1}), {}},
      {npy_file("|S2", "3,", {'n', 'o', 'a', 0, 'n', 'o'}), {"a", "no"}},
      {npy_file(">U2", "3, 1", bytes_of<int>({0xe9, 0, 'a', 'b', 'e', 0x301}, true)), {"ab", "\u00e9"}},
      {npy_file("|u1", "3,", {2, 1, 2}), {"1", "2"}},
      {npy_file("<f4", "3,", bytes_of<float>({1, -1, 1})), {"-1", "1"}}};
  for (const auto& [labels, names] : forms) {
    const Data data = with_labels(labels);
    CHECK(labels_of(*data.train) == Labels{1, 0, 1});
    CHECK(data.class_names == names);
  }
  CHECK(labels_of(*read(samples, model_with(1, "1") + "[loss]\ntype = 'bce_with_logits'").train) == Labels{1, 0, 1});
  CHECK(labels_of(*with_labels(forms[4].first, "classes = ['no', 'yes']").train) == Labels{1, 0, 1});
  CHECK(targets_of(*with_labels(forms[0].first, "[loss]\ntype = 'mse'").train) == Floats{0, 1, 1, 0, 0, 1});
  CHECK_FAILS("sample 2 is not one-hot", with_labels(npy_file("|i1", "3, 2", {0, 1, 1, 0, 1, 1})));
  CHECK_FAILS("sample 1 is empty", with_labels(npy_file("|S1", "3,", {'a', 0, 'b'})));
}

TEST_CASE_FIXTURE(ArrayFolder, "test labels are numbered as the training labels were") {
  write("x_test.npy", npy_file("|i1", "1, 1", {1}));
  const auto tested = [&](const std::string& labels, char test, const std::string& keys = "") {
    write("y.npy", npy_file("|i1", "2,", labels));
    write("y_test.npy", npy_file("|i1", "1,", {test}));
    const Data data = read(npy_file("|i1", "2, 1", {1, 2}), "test_path = 'x_test.npy'\n" + keys + model_with(2, "1"));
    Setting stored = parse_config("data = " + data.settings.str(), "model");
    CHECK(labels_of(*load_test_data(stored).test) == labels_of(*data.test));
    return data.test->label(0);
  };
  CHECK(tested({1, 2}, 1) == 0);
  CHECK(tested({1, 2}, 1, "classes = ['a', 'b']\n") == 0);
  CHECK(tested({0, 1}, 1, "classes = ['1', '2']\n") == 1);
  CHECK(tested({2, 2}, 1, "classes = ['1', '2']\n") == 0);
  CHECK(tested({1, 1}, 1, "classes = ['a', 'b']\nlabel_numbers = [1, 2]\n") == 0);
  CHECK_FAILS("the label 0 is not one of those that stand for the classes, 1, 2", tested({1, 2}, 0));
}

TEST_CASE_FIXTURE(ArrayFolder, "test samples are scaled as the training samples were, whatever their type") {
  write("y_test.npy", npy_file("|i1", "1,", {0}));
  const std::string bytes = npy_file("|u1", "2, 2", {0, 100, 120, 20});
  for (const std::string& file :
       {npy_file("|u1", "1, 2", {51, 102}), npy_file("<i8", "1, 2", bytes_of<int64_t>({51, 102})),
        npy_file("<f4", "1, 2", bytes_of<float>({51, 102})),
        npy_file("<f4", "1, 2", bytes_of({scaled({51})[0], scaled({102})[0]}))}) {
    write("x_test.npy", file);
    CHECK(values_of(*read(bytes, "test_path = 'x_test.npy'").test) == scaled({51, 102}));
  }
  write("x_test.npy", npy_file("<f4", "1, 2", bytes_of<float>({0, 1})));
  CHECK(values_of(*read(bytes, "test_path = 'x_test.npy'").test) == Floats{0, 1});
  CHECK(values_of(*read(npy_file("|u1", "2, 2", {0, 1, 0, 0}), "test_path = 'x_test.npy'").test) == scaled({0, 1}));
}

TEST_CASE_FIXTURE(ArrayFolder, "where both orders of axes fit, a note names the key that decides") {
  const std::string values{1, 2, 3, 4, 0, 0, 0, 0};
  for (const char* sizes : {"2, 2, 2", "2, 4"}) {
    const std::string file = npy_file("|i1", sizes, values);
    CHECK(has_note(read(file, "shape = [2, 2]"), "data.channels_last"));
    CHECK(sample_of(*read(file, "shape = [2, 2]").train, 0) == Floats{1, 2, 3, 4});
    CHECK(sample_of(*read(file, "shape = [2, 2]\nchannels_last = true").train, 0) == Floats{1, 3, 2, 4});
  }
}

TEST_CASE_FIXTURE(DataFolder, "a .npz archive is read stored or deflated, and its damage is noticed") {
  const std::string x = npy_file("|i1", "2, 2", "abcd");
  const std::string y = npy_file("|i1", "2,", {1, 0});
  const auto read = [&](const std::string& file, const std::string& keys = "") {
    write("d.npz", file);
    return load("path = 'd.npz'\n" + keys);
  };
  for (const bool deflated : {false, true}) {
    const Data data = read(npz_file({{"x_train", x}, {"y_train", y}, {"x_test", x}, {"y_test", y}}, deflated));
    CHECK(values_of(*data.train) == Floats{97, 98, 99, 100});
    CHECK(labels_of(*data.test) == Labels{1, 0});
  }
  CHECK(labels_of(*read(npz_file({{"arr_0", x}, {"arr_1", y}})).train) == Labels{1, 0});
  CHECK(read(npz_file({{"trainX", x}, {"trainY", y}, {"Xtest", x}, {"ytest", y}})).test->size() == 2);
  const std::string names = npy_file("|S1", "3,", "abc");
  CHECK(labels_of(*read(npz_file({{"x", x}, {"y", y}, {"classes", names}, {"files", names}})).train) == Labels{1, 0});
  const std::string others = npy_file("|i1", "2,", {0, 1});
  CHECK(labels_of(*read(npz_file({{"x", x}, {"kind", y}, {"class", others}}), "label = 'kind'").train) == Labels{1, 0});
  CHECK_FAILS("cannot tell which array holds its labels", read(npz_file({{"x_train", x}, {"y_test", y}})));
  const std::string objects = npz_file({{"x", x}, {"y", y}, {"meta", npy_file("|O", "1,", "")}});
  CHECK_FAILS(R"(d.npz: "meta" (which data.ignore can leave out))", read(objects));
  CHECK(read(objects, "ignore = 'meta'").train->size() == 2);

  std::string file = npz_file({{"x", x}, {"y", y}}, false);
  CHECK_FAILS("d.npz: cannot be read as a .npz archive", read(file.substr(0, file.size() / 2)));
  CHECK_FAILS("d.npz: x.npy is damaged", read(file.replace(file.find("abcd"), 1, "z")));
}

TEST_CASE_FIXTURE(ArrayFolder, "faults of arrays name the file") {
  const std::string good = npy_file("<f4", "2, 1", bytes_of<float>({1, 2}));
  for (size_t length = 0; length < good.size(); ++length) CHECK_FAILS("x.npy: ", read(good.substr(0, length)));
  CHECK_FAILS("truncated", read(npy_file("<f4", "4611686018427387904, 4", "")));
  CHECK_FAILS(R"("O" is not supported)", read(npy_file("|O", "2,", "")));
  CHECK_FAILS("Unzip it", read("PK\3\4"));
  CHECK_FAILS("x.npy: sample 1 holds NaN", read(npy_file("<f4", "2, 1", bytes_of<float>({1, NAN}))));
  CHECK_FAILS("y.npy: expected 1 whole numbers", read(npy_file("|u1", "1, 1", "a")));
  check_survives_damage(good, 500, [&](const std::string& file) { values_of(*read(file).train); });
}

TEST_CASE_FIXTURE(DataFolder, "CIFAR-10 and CIFAR-100 are read with their class names") {
  write("10/data_batch_1.bin", cifar_record({1}, 51));
  write("10/data_batch_2.bin", cifar_record({0}, 0) + cifar_record({1}, 0));
  write("10/test_batch.bin", cifar_record({0}, 0));
  write("10/batches.meta.txt",
        "\xef\xbb\xbf"
        "airplane\r\nautomobile\r\n\r\n");
  const Data ten = load("path = '10'");
  CHECK(labels_of(*ten.train) == Labels{1, 0, 1});
  CHECK(labels_of(*ten.test) == Labels{0});
  CHECK(ten.class_names == Names{"airplane", "automobile"});
  CHECK(ten.train->sample_shape() == Shape{3, 32, 32});
  CHECK(Floats{sample_of(*ten.train, 0)[1023], sample_of(*ten.train, 0)[1024]} == scaled({51, 0}));
  CHECK(contains(ten.train->place_of(2), "10/data_batch_2.bin: sample 1"));

  write("10/batches.meta.txt", "Classes\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
  CHECK_FAILS("batches.meta.txt: has more lines than the 10 classes", load("path = '10'"));

  write("100/train.bin", cifar_record({1, 42}, 0));
  write("100/coarse_label_names.txt", "fish\nflowers\n");
  CHECK(labels_of(*load("path = '100'").train) == Labels{42});
  CHECK(labels_of(*load("path = '100'\ncoarse = true").train) == Labels{1});
  CHECK(load("path = '100'\ncoarse = true").class_names == Names{"fish", "flowers"});
  write("100/train.bin", cifar_record({1}, 0));
  CHECK_FAILS("train.bin: its 3073 bytes are not whole CIFAR-100 records", load("path = '100'"));
}

}  // namespace tarn::test
