#include "devices/gpu/program_cache.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "config/files.hpp"
#include "opencl/support.hpp"
#include "support/helpers.hpp"
#include "tarn/tensor.hpp"

namespace tarn::test {
namespace {

namespace fs = std::filesystem;

/// Points XDG_CACHE_HOME at an empty folder for the length of a test.
class FreshCache {
 public:
  FreshCache() {
    if (const char* value = std::getenv(kVariable)) outer_ = value;
    setenv(kVariable, root.c_str(), 1);
  }
  ~FreshCache() {
    setenv(kVariable, outer_.c_str(), 1);
    fs::remove_all(root);
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), {}}; }

  const fs::path root = fs::temp_directory_path() / ("tarn-cache-test-" + std::to_string(getpid()));
  const fs::path folder = root / "tarn" / "opencl";

 private:
  static constexpr const char* kVariable = "XDG_CACHE_HOME";
  std::string outer_;
};

/// The compiler's part of the key in one of the cache's files.
std::string compiler_in(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string checksum;
  size_t length = 0;
  size_t source_length = 0;
  (file >> checksum >> length >> source_length).ignore();
  std::string compiler(length, ' ');
  file.read(compiler.data(), static_cast<std::streamsize>(length));
  return compiler;
}

}  // namespace

TEST_CASE_FIXTURE(FreshCache, "a binary is found only with its source and its compiler") {
  REQUIRE(user_cache_folder("opencl") == folder);
  const std::string binary("a\0b\n", 4);
  const gpu::ProgramCache cache(folder, "driver 1");
  CHECK_FALSE(cache.load("source"));
  cache.store("source", "older");
  cache.store("source", binary);
  CHECK(cache.load("source") == binary);
  CHECK(files().size() == 1);
  CHECK_FALSE(cache.load("other source"));
  CHECK_FALSE(gpu::ProgramCache(folder, "driver 2").load("source"));
}

TEST_CASE_FIXTURE(FreshCache, "past the limit, the binary that was loaded longest ago goes") {
  const gpu::ProgramCache cache(folder, "driver");
  for (const char* source : {"a", "b"}) {
    cache.store(source, std::string(1000, 'x'));
    for (const fs::path& file : files()) last_write_time(file, last_write_time(file) - std::chrono::hours(1));
  }
  REQUIRE(cache.load("a"));
  set_variable("TARN_CACHE_LIMIT", "2500");
  cache.store("c", std::string(1000, 'x'));
  set_variable("TARN_CACHE_LIMIT");
  CHECK(cache.load("a"));
  CHECK_FALSE(cache.load("b"));
}

TEST_CASE_FIXTURE(FreshCache, "a file that is cut short or changed anywhere is a miss") {
  const gpu::ProgramCache cache(folder, "driver");
  cache.store("source", "binary");
  const fs::path path = files().front();
  const std::string whole = contents_of(path);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    for (const std::string& damaged : {whole.substr(0, i), changed}) {
      std::ofstream(path, std::ios::binary) << damaged;
      CHECK_FALSE(cache.load("source"));
    }
  }
}

TEST_CASE_FIXTURE(FreshCache, "a cache that cannot be written is no error") {
  std::ofstream(root) << "a file in place of the folder";
  const gpu::ProgramCache cache(folder, "driver");
  cache.store("source", "binary");
  CHECK_FALSE(cache.load("source"));
}

TEST_CASE_FIXTURE(FreshCache, "the backend runs a cached binary, and replaces one that the driver refuses") {
  const Tensor y(device(), Array({1}, std::vector<float>{0}));
  const auto result_of = [&](const gpu::Source& source) {
    launch(source, y.address(), y.address());
    return y.read().to_vector<float>().front();
  };
  const gpu::Source first = probe("y[0] = 1;");
  REQUIRE(result_of(first) == 1);
  REQUIRE(files().size() == 1);
  const gpu::ProgramCache cache(folder, compiler_in(files().front()));

  const gpu::Source swapped = probe("y[0] = 2;");
  cache.store(swapped.text, cache.load(first.text).value());
  CHECK(result_of(swapped) == 1);

  const gpu::Source refused = probe("y[0] = 3;");
  const std::string nonsense(64, 'x');
  cache.store(refused.text, nonsense);
  CHECK(result_of(refused) == 3);
  CHECK(cache.load(refused.text).value() != nonsense);
}

}  // namespace tarn::test
