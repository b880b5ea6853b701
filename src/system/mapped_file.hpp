#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace tarn {

/// A whole file as read-only memory, which the system pages in and out.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(address_), size_}; }
  std::string_view text() const { return {static_cast<const char*>(address_), size_}; }

 private:
  /// Windows removes a mapped file only if it is still open.
  std::shared_ptr<void> file_;
  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tarn
