#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tarn {

/// A .npy file from a NumPy .npz archive, unpacked in memory.
struct NpzMember {
  /// Without ".npy".
  std::string name;
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
};

/// Unpacks the arrays whose names are `wanted`. Errors give the cause but not the file.
std::vector<NpzMember> read_npz(const std::filesystem::path& path,
                                const std::function<bool(const std::string&)>& wanted);

}  // namespace tarn
