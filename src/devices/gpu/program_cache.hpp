#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tarn::gpu {

/// Compiled programs on disk, one file each. Several processes may share the folder. A cache that is damaged or
/// cannot be written only costs time, so nothing here throws.
class ProgramCache {
 public:
  /// `compiler` holds all that decides the binary besides the source: device, driver version and build options.
  /// An empty `folder` turns caching off.
  ProgramCache(std::filesystem::path folder, std::string compiler);

  std::optional<std::string> load(std::string_view source) const;
  void store(std::string_view source, std::string_view binary) const;

 private:
  std::string key_of(std::string_view source) const;
  std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path folder_;
  std::string compiler_;
};

}  // namespace tarn::gpu
