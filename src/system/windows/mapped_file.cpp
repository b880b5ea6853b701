#include "system/mapped_file.hpp"

#include <utility>

#include "system/file.hpp"
#include "system/paths.hpp"
#include "system/windows/api.hpp"
#include "tensor/fail.hpp"

namespace tarn {

MappedFile::MappedFile(const std::filesystem::path& path) {
  Handle file = open_shared(path, GENERIC_READ);
  const std::optional<FileStatus> status = file ? status_of(path) : std::nullopt;
  if (!status) fail("{}: cannot read: {}", path_text(path), system_problem());
  LARGE_INTEGER size{};
  if (!status->is_regular || GetFileSizeEx(file.get(), &size) == 0)
    fail("{}: cannot read: it is not a regular file", path_text(path));
  size_ = static_cast<size_t>(size.QuadPart);
  if (size_ == 0) return;
  const Handle mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr), CloseHandle);
  address_ = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size_) : nullptr;
  if (!with_errno(address_ != nullptr)) fail("{}: cannot read: {}", path_text(path), system_problem());
  file_ = std::move(file);
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) UnmapViewOfFile(address_);
}

}  // namespace tarn
