// What Tarn asks of files on every system.

#include "config/files.hpp"

#include <cerrno>
#include <fstream>

#include "support/helpers.hpp"
#include "system/mapped_file.hpp"

namespace tarn::test {

TEST_CASE_FIXTURE(TemporaryFolder, "a file with the longest name is written, and its drafts are told from others") {
  const std::string text = "whole";
  const std::vector<std::span<const std::byte>> pieces{std::as_bytes(std::span(text))};
  for (const size_t length : {size_t{5}, size_t{64}, size_t{65}, size_t{255}}) {
    const std::filesystem::path first = path() / std::string(length, 'n');
    const std::filesystem::path second = path() / (std::string(length - 1, 'n') + "2");
    const DraftFile killed(first, pieces);
    const DraftFile kept(second, pieces);
    CHECK(entries() == 2);
    remove_partial_files(first);
    CHECK(entries() == 1);
    kept.commit();
    CHECK(read_file(second) == text);
    std::filesystem::remove(second);
  }
}

TEST_CASE_FIXTURE(TemporaryFolder,
                  "a file is replaced and removed while it is open and mapped, and its readers go on") {
  const auto file = write("model", "old");
  {
    const MappedFile mapped(file);
    std::ifstream reader(file, std::ios::binary);
    REQUIRE(replace_file(write("draft", "newer"), file));
    const MappedFile second(file);
    REQUIRE(remove_file(file));
    CHECK_FALSE(exists(file));
    CHECK(read_file(write("model", "newest")) == "newest");
    CHECK(mapped.text() == "old");
    CHECK(second.text() == "newer");
    CHECK(reader.get() == 'o');
  }
  CHECK(entries() == 1);
  CHECK_FALSE(replace_file(path() / "absent", file));
  CHECK(read_file(file) == "newest");
}

TEST_CASE_FIXTURE(TemporaryFolder, "a lock keeps other locks out until its file is closed, but no reader") {
  const auto file = write("locked", "text");
  const auto is_free = [&] { return OpenFile(file, OpenFile::For::Writing).lock(Lock::ExclusiveIfFree); };
  for (const Lock kind : {Lock::Shared, Lock::Exclusive}) {
    const OpenFile held(file, OpenFile::For::Writing);
    REQUIRE(held.lock(kind));
    const OpenFile rival(file, OpenFile::For::Writing);
    const int cause = rival.lock(Lock::ExclusiveIfFree) ? 0 : errno;
    CHECK(cause == EWOULDBLOCK);
    CHECK(read_file(file) == "text");
    if (kind == Lock::Shared) CHECK(rival.lock(Lock::Shared));
  }
  CHECK(is_free());
}

TEST_CASE_FIXTURE(TemporaryFolder, "paths of any length and script are written, listed and read") {
  const std::string name = "細胞 клетки 🔬";
  const std::string level = name + " and more/";
  std::string below = name + "/";
  for (int depth = 0; depth < 25; ++depth, below += level) {
    const auto file = write(below + name, "x");
    const TensorFile tensors{{{"a", random_array({3})}}, {}};
    write_safetensors(file, tensors);
    CHECK(read_safetensors(file).arrays == tensors.arrays);
    CHECK(path_text(*std::filesystem::directory_iterator(file.parent_path())).ends_with(below + name));
    CHECK(real_path(file.parent_path() / "." / name) == real_path(path()) / below / name);
  }
  remove_all(path() / name);
  CHECK(entries() == 0);

  set_variable("TARN_TEST_VARIABLE", name);
  CHECK(environment_variable("TARN_TEST_VARIABLE") == name);
  set_variable("TARN_TEST_VARIABLE");
  CHECK_FALSE(environment_variable("TARN_TEST_VARIABLE"));
}

}  // namespace tarn::test
