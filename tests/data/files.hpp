#pragma once

#include <zip.h>

#include <algorithm>
#include <map>
#include <random>

#include "support/helpers.hpp"

/// Makes the files that the tests of data and prediction read.
namespace tarn::test {

using Floats = std::vector<float>;
using Labels = std::vector<int64_t>;
using Names = std::vector<std::string>;

/// A folder for data, with a cache beside it.
struct DataFolder : TemporaryFolder {
  Setting config(const std::string& keys, const std::string& tables = "") const {
    return parse_config("[data]\ncache = 'cache'\n" + keys + "\n" + tables, path() / "test.toml");
  }
  /// With no validation split.
  Data load(const std::string& keys, const std::string& tables = "") const {
    return load_data(config("validation = 0\n" + keys, tables));
  }
};

inline std::string model_with(int outputs, const std::string& input = "2") {
  return "[model]\ninput = [" + input + "]\nlayers = [{type = 'linear', out_features = " + std::to_string(outputs) +
         "}]\n";
}

inline Floats sample_of(const Dataset& dataset, int64_t index) {
  Floats values(static_cast<size_t>(dataset.sample_shape().elements()));
  dataset.read(index, values);
  return values;
}

inline Floats values_of(const Dataset& dataset) {
  Floats all;
  for (int64_t index = 0; index < dataset.size(); ++index) {
    for (const float value : sample_of(dataset, index)) all.push_back(value);
  }
  return all;
}

inline Labels labels_of(const Dataset& dataset) {
  Labels labels;
  for (int64_t index = 0; index < dataset.size(); ++index) labels.push_back(dataset.label(index));
  return labels;
}

inline Floats targets_of(const Dataset& dataset) {
  const auto width = static_cast<size_t>(dataset.target_size());
  Floats all(static_cast<size_t>(dataset.size()) * width);
  for (size_t at = 0; at < all.size(); at += width)
    dataset.read_target(static_cast<int64_t>(at / width), {&all[at], width});
  return all;
}

inline Floats scaled(Floats pixels) {
  for (float& pixel : pixels) pixel *= 1.0F / 255;
  return pixels;
}

inline bool has_note(const Data& data, const std::string& part) {
  return std::ranges::any_of(data.notes, [&](const std::string& note) { return contains(note, part); });
}

template <class T>
std::string bytes_of(std::initializer_list<T> values, bool big_endian = false) {
  std::string bytes;
  for (const T& value : values) {
    const std::string_view own(reinterpret_cast<const char*>(&value), sizeof value);
    bytes += big_endian ? std::string(own.rbegin(), own.rend()) : std::string(own);
  }
  return bytes;
}

inline std::string npy_file(const std::string& type, const std::string& shape, const std::string& values,
                            bool fortran_order = false) {
  const std::string header = "{'descr': '" + type + "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                             ", 'shape': (" + shape + "), }\n";
  return "\x93NUMPY" + bytes_of<uint16_t>({1, static_cast<uint16_t>(header.size())}) + header + values;
}

/// From the .npy file for each name.
inline std::string npz_file(const std::map<std::string, std::string>& arrays, bool deflated = true) {
  const TemporaryFolder folder;
  zip_t* archive = zip_open(path_text(folder / "archive").c_str(), ZIP_CREATE, nullptr);
  for (const auto& [name, file] : arrays) {
    const auto index =
        zip_file_add(archive, (name + ".npy").c_str(), zip_source_buffer(archive, file.data(), file.size(), 0), 0);
    zip_set_file_compression(archive, static_cast<zip_uint64_t>(index), deflated ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
  }
  zip_close(archive);
  return read_file(folder / "archive");
}

/// `rows` are as the file has them, padding included; `table` is the palette or the masks.
inline std::string bmp_file(int width, int height, int bits, const std::string& rows, const std::string& table = "",
                            int compression = 0) {
  const int start = 54 + static_cast<int>(table.size());
  return "BM" + bytes_of<int>({0, 0, start, 40, width, height, bits << 16 | 1, compression, 0, 0, 0, 0, 0}) + table +
         rows;
}

/// From a byte for each pixel, top row first.
inline std::string grey_bmp(int width, const std::string& pixels) {
  std::string rows;
  for (const char pixel : pixels) rows += std::string(4, pixel);
  return bmp_file(width, -static_cast<int>(pixels.size()) / width, 32, rows);
}

/// Damages a file in many ways. `read` may succeed or throw an Error, and must do each at least once.
inline void check_survives_damage(const std::string& file, int rounds,
                                  const std::function<void(const std::string&)>& read) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    std::string damaged = file;
    for (int change = round % 3; change >= 0 && !damaged.empty(); --change) {
      const size_t at = random() % damaged.size();
      switch (random() % 6) {
        case 0: damaged.resize(at); break;
        case 1: damaged.erase(at, 1); break;
        case 2: damaged.insert(at, file.substr(random() % file.size(), 1 + random() % 4)); break;
        case 3: damaged[at] = file[random() % file.size()]; break;
        default: damaged[at] = static_cast<char>(random());
      }
    }
    refused += error_of([&] { read(damaged); }).empty() ? 0 : 1;
  }
  CHECK(refused > 0);
  CHECK(refused < rounds);
}

}  // namespace tarn::test
