#include "data/cache.hpp"

#include <chrono>
#include <cstdlib>
#include <set>

#include "data/files.hpp"

namespace tarn::test {
namespace {

/// Caches of 10,000 bytes of samples each, by a recipe's name.
struct NamedCaches : TemporaryFolder {
  NamedCaches() = default;
  NamedCaches(const NamedCaches&) = delete;
  NamedCaches& operator=(const NamedCaches&) = delete;
  ~NamedCaches() { set_variable("TARN_CACHE_LIMIT"); }

  RawDataset open(const std::string& recipe) {
    return open_cached({path() / "source", recipe, {}, path() / "cache"}, [&](CacheWriter& writer) {
      built += recipe;
      for (int32_t row = 0; row < 10; ++row) writer.add(std::vector(1000, std::byte{7}), row, "place");
      return CacheSummary{.sample_values = 1000, .label_names = {"name"}};
    });
  }

  std::set<std::filesystem::path> files() const { return {std::filesystem::directory_iterator(path() / "cache"), {}}; }

  /// The recipes, in the order in which they were built.
  std::string built;
};

}  // namespace

TEST_CASE_FIXTURE(NamedCaches, "a cache that is damaged anywhere after its header is built again") {
  open("a");
  open("a");
  REQUIRE(built == "a");
  REQUIRE(files().size() == 1);
  const std::filesystem::path file = *files().begin();
  const std::string whole = read_file(file);
  for (const size_t at : {size_t{128}, size_t{5000}, size_t{10132}, whole.size() - 10, whole.size() - 2}) {
    const auto modified = last_write_time(file);
    write("cache/" + path_text(file.filename()), std::string(whole).replace(at, 1, 1, 0));
    last_write_time(file, modified);
    open("a");
    CHECK_MESSAGE(read_file(file) == whole, at);
  }
}

TEST_CASE_FIXTURE(NamedCaches, "past the limit, the caches that were used longest ago go, but none in use") {
  set_variable("TARN_CACHE_LIMIT", "32K");
  const auto an_hour_passes = [&] {
    for (const auto& file : files()) {
      last_write_time(file, last_write_time(file) - std::chrono::hours(1));
      read_file(file);  // as a backup would, which is no use of the cache
    }
  };
  const RawDataset held = open("a");
  for (const char* recipe : {"b", "c", "b", "d"}) {
    an_hour_passes();
    open(recipe);
  }
  CHECK(files().size() == 3);
  for (const char* recipe : {"a", "b", "d", "c"}) open(recipe);
  CHECK(built == "abcdc");

  set_variable("TARN_CACHE_LIMIT", "lots");
  CHECK_FAILS("TARN_CACHE_LIMIT must be", open("e"));
}

TEST_CASE_FIXTURE(NamedCaches, "trimming removes what a killed build left, and nothing that is not Tarn's") {
  set_variable("TARN_CACHE_LIMIT", "0");
  open("a");
  const std::string cache = read_file(*files().begin());
  const std::set others{write("cache/0123456789abcdef.cache", std::string(500, 'x')),
                        write("cache/notes.cache.lock", ""), write("cache/copy.cache", cache)};
  write("cache/00000000000000aa.cache.lock", "");
  write("cache/00000000000000aa.cache.partial", "half");
  CHECK(open("b").samples.rows() == 10);
  CHECK(files().size() == others.size() + 1);
  CHECK(std::ranges::includes(files(), others));
}

TEST_CASE_FIXTURE(DataFolder, "a safetensors file that also holds a mask is read as data") {
  const std::string header = R"({"mask":{"dtype":"BOOL","shape":[2,2],"data_offsets":[0,4]},)"
                             R"("x":{"dtype":"F32","shape":[2,1],"data_offsets":[4,12]},)"
                             R"("y":{"dtype":"I32","shape":[2],"data_offsets":[12,20]}})";
  write("d.safetensors",
        bytes_of<uint64_t>({header.size()}) + header + "\1\1\1\1" + bytes_of({0.5F, 1.5F}) + bytes_of({1, 0}));
  const Data data = load("path = 'd.safetensors'");
  CHECK(values_of(*data.train) == Floats{0.5F, 1.5F});
  CHECK(labels_of(*data.train) == Labels{1, 0});
}

}  // namespace tarn::test
