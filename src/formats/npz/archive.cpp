#include "formats/npz.hpp"

#include <zip.h>

#include <string_view>

#include "system/file.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr uint64_t kMaxUnpackedGiB = 8;
constexpr std::string_view kMemberExtension = ".npy";

using ZipArchive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

ZipArchive open_archive(const std::filesystem::path& path) {
  int code = 0;
  OpenFile file(path, OpenFile::For::Reading);
  if (!file) fail("cannot read: {}", system_problem());
  ZipArchive archive(zip_fdopen(file.descriptor(), 0, &code), zip_discard);
  if (archive != nullptr) {
    file.release();
    return archive;
  }
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("cannot be read as a .npz archive: {}", cause);
}

std::string member_name(const zip_stat_t& entry) {
  const std::string_view name = entry.name;
  return std::string(name.substr(0, name.size() - kMemberExtension.size()));
}

NpzMember unpack_member(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (file == nullptr) fail("cannot unpack {}: {}", entry.name, zip_strerror(archive));
  // Asking for a byte more reaches the end, where the checksum is compared.
  const std::shared_ptr<std::byte[]> bytes = std::make_unique_for_overwrite<std::byte[]>(entry.size + 1);
  uint64_t filled = 0;
  while (const zip_int64_t got = zip_fread(file.get(), bytes.get() + filled, entry.size + 1 - filled)) {
    if (got < 0) fail("{} is damaged: {}", entry.name, zip_file_strerror(file.get()));
    filled += static_cast<uint64_t>(got);
  }
  if (filled != entry.size) fail("{} is damaged: it does not have the size that the archive lists", entry.name);
  return {member_name(entry), bytes, {bytes.get(), entry.size}};
}

}  // namespace

std::vector<NpzMember> read_npz(const std::filesystem::path& path,
                                const std::function<bool(const std::string&)>& wanted) {
  const ZipArchive archive = open_archive(path);
  std::vector<zip_stat_t> entries;
  uint64_t room = kMaxUnpackedGiB << 30;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), static_cast<zip_uint64_t>(index), 0, &entry) != 0) {
      fail("damaged: {}", zip_strerror(archive.get()));
    }
    if (!std::string_view(entry.name).ends_with(kMemberExtension) || !wanted(member_name(entry))) continue;
    if (entry.size > room) {
      fail("unpacks to more than the limit of {} GiB. Unzip it: .npy files have no limit.", kMaxUnpackedGiB);
    }
    room -= entry.size;
    entries.push_back(entry);
  }
  std::vector<NpzMember> members;
  members.reserve(entries.size());
  for (const zip_stat_t& entry : entries) members.push_back(unpack_member(archive.get(), entry));
  return members;
}

}  // namespace tarn
