#include "support/helpers.hpp"

#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <random>

#include "graph/random.hpp"
#include "tensor/numbers.hpp"

namespace tarn::test {
namespace {

TensorFile with_prefix(const TensorFile& file, const std::string& prefix) {
  TensorFile part;
  for (const auto& [name, array] : file.arrays) {
    if (name.starts_with(prefix)) part.arrays[name.substr(prefix.size())] = array;
  }
  return part;
}

void write_stripes_split(const TemporaryFolder& folder, const std::string& prefix, int64_t count) {
  std::string images;
  std::string labels;
  for (int64_t sample = 0; sample < count; ++sample) {
    labels += static_cast<char>(sample % 3);
    for (int64_t cell = 0; cell < 36; ++cell) {
      const uint64_t noise = random::derive(to_size(count), images.size()) % 60;
      images += static_cast<char>(noise + (cell / 12 == sample % 3 ? 190 : 0));
    }
  }
  folder.write(prefix + "-images-idx3-ubyte", idx_file({count, 6, 6}, images));
  folder.write(prefix + "-labels-idx1-ubyte", idx_file({count}, labels));
}

}  // namespace

std::string error_of(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

#ifndef _WIN32
std::string error_without_room(const std::function<void()>& action) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  std::string message = error_of(action);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  return message;
}
#endif

void set_variable(const std::string& name, const std::string& value) {
#ifdef _WIN32
  _wputenv(std::filesystem::path(name + "=" + value).c_str());
#else
  value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
#endif
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

Array random_array(const Shape& shape, uint64_t seed) {
  const random::Stream stream = random::stream(random::derive(seed, 0), 0, 0);
  std::vector<float> values(to_size(shape.elements()));
  for (uint32_t i = 0; i < values.size(); ++i) values[i] = 2 * random::uniform(stream, i) - 1;
  return {shape, values};
}

Tensor random_tensor(const Shape& shape, uint64_t seed, const Device& on) { return {on, random_array(shape, seed)}; }

double relative_error(const Array& got, const Array& expected) {
  if (got.shape() != expected.shape()) return INFINITY;
  const auto actual = got.to_vector<double>();
  const auto wanted = expected.to_vector<double>();
  double difference = 0;
  double scale = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(actual[i] - wanted[i])) return INFINITY;
    difference = std::max(difference, std::abs(actual[i] - wanted[i]));
    scale = std::max(scale, std::abs(wanted[i]));
  }
  return difference == 0 ? 0 : difference / scale;
}

void check_close(const TensorFile& got, const TensorFile& expected, double tolerance) {
  REQUIRE_FALSE(expected.arrays.empty());
  REQUIRE(got.arrays.size() == expected.arrays.size());
  for (const auto& named : expected.arrays) {
    INFO(named.first);
    CHECK(relative_error(got.arrays.at(named.first), named.second) <= tolerance);
  }
}

Setting config_of(const std::string& text) { return parse_config(text, "test.toml"); }

TemporaryFolder::TemporaryFolder() {
  do {
    path_ = std::filesystem::temp_directory_path() / ("tarn-test-" + std::to_string(std::random_device()()));
  } while (!create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name, const std::string& content) const {
  auto file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  REQUIRE_MESSAGE(file.is_open(), path_text(path));
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string idx_file(const Shape& shape, const std::string& values, char type) {
  std::string header{0, 0, type, static_cast<char>(shape.rank())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(size >> shift);
  }
  return header + values;
}

void write_stripes(const TemporaryFolder& folder, const std::string& subfolder) {
  write_stripes_split(folder, subfolder + "/train", 50);
  write_stripes_split(folder, subfolder + "/t10k", 20);
}

TensorFile PyTorchCase::weights(const std::string& when) const { return with_prefix(tensors, when + "."); }

void PyTorchCase::load_into(Layer& layer) const {
  const TemporaryFolder folder;
  write_safetensors(folder / "weights", weights("before"));
  load_weights(layer, folder / "weights");
}

std::vector<PyTorchCase> pytorch_cases(const std::string& kind) {
  const TensorFile file = read_safetensors(TARN_SOURCE_DIR "/tests/support/pytorch_results.safetensors");
  std::vector<PyTorchCase> cases;
  for (const auto& [name, text] : file.metadata) {
    if (name.starts_with(kind + "/")) cases.push_back({name, config_of(text), with_prefix(file, name + "/")});
  }
  REQUIRE_FALSE(cases.empty());
  return cases;
}

}  // namespace tarn::test
