// The validation split and the cache, which all formats share.

#include <atomic>
#include <future>
#include <set>

#include "data/cache.hpp"
#include "data/files.hpp"
#include "data/normalization.hpp"

namespace tarn::test {
namespace {

namespace fs = std::filesystem;

/// Row i has the value 1000 + i. There are 80 of class 0, 20 of class 1, two of class 2 and one of class 3.
struct NumberedRows : DataFolder {
  NumberedRows() {
    std::string text;
    for (int i = 0; i < 103; ++i) {
      text += std::to_string(i < 100 ? i % 5 == 0 : 2 + i / 102) + "," + std::to_string(1000 + i) + "\n";
    }
    write("t.csv", text);
  }

  Data split(const std::string& keys = "") const { return load_data(config("path = 't.csv'\n" + keys)); }

  std::vector<fs::path> cached(const std::string& extension = ".cache") const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::directory_iterator(path() / "cache")) {
      if (entry.path().extension() == extension) files.push_back(entry);
    }
    return files;
  }
};

}  // namespace

TEST_CASE_FIXTURE(NumberedRows, "the validation split is stratified, seeded and complete") {
  const Data data = split();
  const Labels held = labels_of(*data.test);
  CHECK(std::multiset(held.begin(), held.end()) == std::multiset<int64_t>{0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2});
  Floats all = values_of(*data.train);
  CHECK(data.normalization.mean == measure_normalization(*data.train).mean);
  for (const float value : values_of(*data.test)) all.push_back(value);
  std::ranges::sort(all);
  CHECK(all == values_of(*split("validation = 0").train));
  CHECK(split("validation = 0").test == nullptr);
  CHECK(values_of(*split().test) == values_of(*data.test));
  CHECK(values_of(*split("seed = 1").test) != values_of(*data.test));
}

TEST_CASE_FIXTURE(NumberedRows, "the stored settings find the same test set again, or say that they cannot") {
  Setting given = config("path = 't.csv'\nvalidation = 0.3");
  given.set("seed", Setting(int64_t{7}));
  const Data data = load_data(given);
  const Setting stored = parse_config("data = " + data.settings.str(), "elsewhere/model");
  CHECK(values_of(*load_test_data(stored).test) == values_of(*data.test));
  CHECK(cached().size() == 1);
  write("t.csv", read_file(path() / "t.csv") + "0,1200\n");
  CHECK_FAILS("data.test_path", load_test_data(stored));
}

TEST_CASE_FIXTURE(NumberedRows, "C++ options do what the table does") {
  const Data data =
      load_data(DataOptions{.path = path() / "t.csv", .cache = path() / "cache", .label = {{.position = 0}}});
  CHECK(values_of(*data.test) == values_of(*split().test));
  CHECK_FAILS("validation must be below 1", load_data(DataOptions{.path = path(), .validation = 1}));
  CHECK_FAILS("path is required", load_data(DataOptions{}));
  write("x.npy", "");
  CHECK_FAILS("could be read as csv or as npy", load("path = '.'"));
}

TEST_CASE_FIXTURE(NumberedRows, "a part of the samples gives nearly the mean of all") {
  const Data data = load("path = 't.csv'");
  CHECK(data.normalization.mean == std::vector{1051.0});
  CHECK(std::abs(measure_normalization(*data.train, 25).mean.at(0) - 1051) < 2);
}

TEST_CASE_FIXTURE(NumberedRows, "a cache that is cut short or damaged is built again") {
  const Floats values = values_of(*split().train);
  const std::string name = "cache/" + path_text(cached().at(0).filename());
  const std::string whole = read_file(path() / name);
  for (const std::string& left :
       {std::string(), whole.substr(0, whole.size() - 1), std::string(whole).replace(9, 1, "x")}) {
    write(name, left);
    write(name + ".partial", "what a killed process left");
    CHECK(values_of(*split().train) == values);
    CHECK(cached(".partial").empty());
  }
}

#ifndef _WIN32
TEST_CASE_FIXTURE(NumberedRows, "a cache that cannot be written is an error and leaves nothing behind") {
  const std::string message = error_without_room([&] { split(); });
  CHECK(contains(message, "cannot write the cache: File too large"));
  CHECK(cached().empty());
  CHECK(cached(".partial").empty());
  CHECK(split().train->size() == 92);
}
#endif

TEST_CASE_FIXTURE(NumberedRows, "a cache that cannot fit on the disk is not begun") {
  const CacheRequest request{path() / "t.csv", "recipe", {}, path() / "cache", uint64_t{1} << 60};
  CHECK_FAILS("it needs 1099511627776 MiB", open_cached(request, [](CacheWriter&) { return CacheSummary(); }));
}

TEST_CASE_FIXTURE(NumberedRows, "of several that ask for a cache at once, one builds it") {
  CacheRequest request{path() / "t.csv", "recipe", {}, path() / "cache"};
  request.fingerprint.add(request.source);
  std::atomic<int> builds = 0;
  const auto open = [&] {
    return open_cached(request, [&](CacheWriter& writer) {
      ++builds;
      writer.add(std::array{std::byte{1}}, 5, "");
      return CacheSummary{.sample_values = 1};
    });
  };
  std::array<std::future<RawDataset>, 4> results;
  for (auto& result : results) result = std::async(std::launch::async, open);
  for (auto& result : results) CHECK(result.get().labels.first_of(0) == 5);
  CHECK(builds == 1);
}

}  // namespace tarn::test
