#include "data/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "config/files.hpp"
#include "tensor/fail.hpp"

namespace tarn {

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail("{}: cannot read: {}", path.string(), system_problem());
  if (!S_ISREG(status.st_mode)) fail("{}: cannot read: it is not a regular file", path.string());
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) return;
  address_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address_ == MAP_FAILED) fail("{}: cannot read: {}", path.string(), system_problem());
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

}  // namespace tarn
