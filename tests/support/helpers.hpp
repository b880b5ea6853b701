#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "support/devices.hpp"
#include "system/paths.hpp"
#include "tarn/tarn.hpp"

/// Checks that the code after `text` throws a tarn::Error whose message holds `text`.
#define CHECK_FAILS(text, ...)                                                                                \
  do {                                                                                                        \
    const std::string error_message = ::tarn::test::error_of([&] { (void)(__VA_ARGS__); });                   \
    CHECK_MESSAGE(::tarn::test::contains(error_message, text), "expected: ", text, "\ngot: ", error_message); \
  } while (false)

namespace tarn::test {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

/// The message of the Error that `action` throws; empty if it throws none.
std::string error_of(const std::function<void()>& action);
#ifndef _WIN32
/// The same, while no file can grow past 1,000 bytes, as on a full disk.
std::string error_without_room(const std::function<void()>& action);
#endif
bool contains(std::string_view text, std::string_view part);

/// Sets a variable of the environment. Empty text removes it.
void set_variable(const std::string& name, const std::string& value = {});

/// Values between -1 and 1.
Array random_array(const Shape& shape, uint64_t seed = 0);
Tensor random_tensor(const Shape& shape, uint64_t seed = 0, const Device& on = device());

/// The largest difference over the largest expected magnitude. Infinite for NaN or for different shapes.
double relative_error(const Array& got, const Array& expected);
/// Checks that both files have the same names, and values within `tolerance`.
void check_close(const TensorFile& got, const TensorFile& expected, double tolerance);

/// A configuration whose errors name "test.toml".
Setting config_of(const std::string& text);

/// A new folder that is removed with all in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  /// The entries of the folder itself.
  int64_t entries() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }
  /// Writes a file, and the folders above it, and returns its path.
  std::filesystem::path write(const std::string& name, const std::string& content) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// An IDX file of the given element type; 8 is bytes.
std::string idx_file(const Shape& shape, const std::string& values, char type = 8);

/// Writes a task that a small model learns at once: 6x6 images whose class, of 3, is the third that is bright.
/// There are 50 training samples and 20 test samples.
void write_stripes(const TemporaryFolder& folder, const std::string& subfolder);

/// A result of PyTorch's, from pytorch_results.py.
struct PyTorchCase {
  std::string name;
  Setting config;
  TensorFile tensors;

  const Array& operator[](const std::string& tensor) const { return tensors.arrays.at(tensor); }
  /// The weights saved under "before" or "after".
  TensorFile weights(const std::string& when) const;
  /// Gives a built layer the weights that PyTorch started from.
  void load_into(Layer& layer) const;
};

/// The cases of one kind, such as "loss". There is at least one.
std::vector<PyTorchCase> pytorch_cases(const std::string& kind);

}  // namespace tarn::test
