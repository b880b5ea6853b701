// A record holds each key as a tensor of bytes, since a path need not be text.

#include "formats/data_record.hpp"

#include <algorithm>
#include <array>

namespace tarn {
namespace {

constexpr std::array<std::string_view, 8> kPrivateKeys{"path",    "test_path",    "labels_path", "test_labels_path",
                                                       "targets", "test_targets", "cache",       "trained_on"};

bool is_private(const Setting::Entry& entry) { return std::ranges::count(kPrivateKeys, entry.key) > 0; }

/// What training has measured of the data, and a model keeps.
std::string signature_of(const Setting& data) { return data["trained_range"].str() + data["split_hash"].str(); }

}  // namespace

Setting without_private_keys(const Setting& data) {
  if (data.get_if<Setting::Table>() == nullptr) return data;
  Setting::Table rest = *data.get_if<Setting::Table>();
  std::erase_if(rest, is_private);
  return Setting(std::move(rest), data.place(), data.folder());
}

void write_data_record(const std::filesystem::path& folder, const Setting& data) {
  TensorFile record{{}, {{"tarn.record_of", signature_of(data)}}};
  for (const std::string_view key : kPrivateKeys) {
    if (const auto* text = data[key].get_if<std::string>())
      record.arrays.emplace(key, Array({std::ssize(*text)}, DType::UInt8, std::as_bytes(std::span(*text))));
  }
  write_safetensors(folder / kDataRecordName, record);
}

void add_data_record(const std::filesystem::path& folder, Setting& config) {
  const std::filesystem::path path = folder / kDataRecordName;
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return;
  TensorFile record = read_safetensors(path);
  if (record.metadata["tarn.record_of"] != signature_of(config["data"])) return;
  Setting data = config["data"];
  for (const auto& [key, array] : record.arrays) {
    const std::span<const std::byte> bytes = array.bytes();
    data.set(key, Setting(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()), path.string()));
  }
  config.set("data", std::move(data));
}

}  // namespace tarn
