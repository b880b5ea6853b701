#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "data/files.hpp"

namespace tarn::test {
namespace {

/// Two images of one row and two columns.
struct IdxFolder : TemporaryFolder {
  IdxFolder() { write("train-labels-idx1-ubyte", idx_file({2}, {1, 0})); }

  Data load_with(const std::string& content) const {
    write("train-images-idx3-ubyte", content);
    return load_idx(path());
  }

  std::string gzipped(const std::string& content) const {
    gzFile file = gzopen(path_text(path() / "packed").c_str(), "wb");
    gzfwrite(content.data(), 1, content.size(), file);
    gzclose(file);
    return read_file(path() / "packed");
  }

  std::string images = idx_file({2, 1, 2}, {0, 0, '\xff', '\xff'});
};

}  // namespace

TEST_CASE_FIXTURE(IdxFolder, "IDX files are read plain or gzipped, under the usual names") {
  SUBCASE("plain") { write("train-images-idx3-ubyte", images); }
  SUBCASE("gzipped") { write("train-images-idx3-ubyte.gz", gzipped(images)); }
  SUBCASE("unpacked with a dot") { write("train-images.idx3-ubyte", images); }
  SUBCASE("with a prefix") { write("emnist-digits-train-images-idx3-ubyte.gz", gzipped(images)); }
  SUBCASE("beside the archive and a resource fork") {
    write("train-images-idx3-ubyte", images);
    write("train-images-idx3-ubyte.gz", gzipped(images));
    write("._train-images-idx3-ubyte", "");
  }
  const Data data = load_idx(path());
  CHECK(data.train->size() == 2);
  CHECK(data.train->sample_shape() == Shape{1, 1, 2});
  CHECK(sample_of(*data.train, 1) == Floats{1, 1});
  CHECK(data.train->label(0) == 1);
  CHECK(data.test == nullptr);
  CHECK(data.normalization.mean == std::vector{0.5});
  CHECK(data.normalization.std == std::vector{0.5});
}

TEST_CASE_FIXTURE(IdxFolder, "wide IDX elements are big-endian and are not scaled") {
  const Data data = load_with(idx_file({2, 1}, {0x3f, '\xc0', 0, 0, '\xc1', 0x20, 0, 0}, 0x0d));
  CHECK(sample_of(*data.train, 0) == Floats{1.5F});
  CHECK(sample_of(*data.train, 1) == Floats{-10});
}

TEST_CASE_FIXTURE(IdxFolder, "a truncated IDX file is refused at every length") {
  for (const std::string& whole : {images, gzipped(images)}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      INFO(length);
      CHECK_FAILS("train-images-idx3-ubyte: truncated", load_with(whole.substr(0, length)));
    }
  }
  CHECK_FAILS("truncated", load_with(gzipped(idx_file({2, 30000, 30000}, ""))));
}

TEST_CASE_FIXTURE(IdxFolder, "other faults of IDX data name the file") {
  CHECK_FAILS("train-images-idx3-ubyte, plain or with .gz, is missing", load_idx(path()));
  CHECK_FAILS("absent: cannot read the data folder", load_idx(path() / "absent"));
  CHECK_FAILS("not an IDX file", load_with("<html>Not found</html>"));
  CHECK_FAILS("holds more than", load_with(images + "x"));
  CHECK_FAILS("train-labels-idx1-ubyte: expected 3 whole numbers", load_with(idx_file({3, 1, 1}, "abc")));
  CHECK_FAILS("there are no samples", load_with(idx_file({0, 1, 1}, "")));
  std::string damaged = gzipped(images);
  damaged[damaged.size() - 6] ^= 1;  // in the checksum
  CHECK_FAILS("damaged", load_with(damaged));
  write("other-train-images-idx3-ubyte", images);
  CHECK_FAILS("could both be meant", load_with(images));
}

TEST_CASE_FIXTURE(IdxFolder, "a label out of range names its file and its sample") {
  write("train-labels-idx1-ubyte", idx_file({2}, {1, 3}));
  Network net;
  net.add<Flatten>();
  net.add<Linear>({.out_features = 3});
  CHECK_FAILS("train-labels-idx1-ubyte: sample 1: has the label 3",
              Trainer(net, device(), Sgd{}).fit(load_with(images)));
}

TEST_CASE_FIXTURE(IdxFolder, "a configured mean replaces the measured one") {
  load_with(images);
  const Data data = load_data(load_config({write("a.toml", "data = {path = '.', mean = 0.1, classes = ['a', 'b']}")}));
  CHECK(data.normalization.mean == std::vector{0.1});
  CHECK(data.normalization.std == std::vector{0.5});
  CHECK(data.class_names.size() == 2);
}

TEST_CASE("normalisation is measured per channel, and survives a large mean and a constant channel") {
  const Array labels({2}, std::vector<int32_t>{0, 1});
  const auto measured = measure_normalization(*make_dataset(Array({2, 2}, Floats{1e7F, 5, 1e7F + 4, 5}), labels));
  CHECK(measured.mean == std::vector{1e7 + 2, 5.0});
  CHECK(measured.std == std::vector{2.0, 1.0});
  CHECK_FAILS("sample 1 holds NaN", measure_normalization(*make_dataset(Array({2, 1}, Floats{0, NAN}), labels)));
}

}  // namespace tarn::test
