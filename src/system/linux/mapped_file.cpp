#include "system/mapped_file.hpp"

#include <sys/mman.h>

#include "system/file.hpp"
#include "tensor/fail.hpp"

namespace tarn {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const OpenFile file(path, OpenFile::For::Reading);
  const std::optional<FileStatus> status = file.status();
  if (!status) fail("{}: cannot read: {}", path.string(), system_problem());
  if (!status->is_regular) fail("{}: cannot read: it is not a regular file", path.string());
  size_ = static_cast<size_t>(status->size);
  if (size_ == 0) return;
  address_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address_ == MAP_FAILED) fail("{}: cannot read: {}", path.string(), system_problem());
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

}  // namespace tarn
