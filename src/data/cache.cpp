// A cache file is a Header and then its sections. Its name stands for the source and the recipe, and the fingerprint
// within for the state of the source's files, so a rebuilt cache replaces the one before.
#include "data/cache.hpp"

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <thread>

#include "config/files.hpp"
#include "formats/content_hash.hpp"
#include "graph/random.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
#include "system/process.hpp"
#include "system/stop_points.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// Change it whenever the layout, or what a reader makes of a file, changes.
constexpr uint64_t kVersion = 3;
constexpr std::string_view kCacheSuffix = ".cache";

/// kPlaceEnds has two numbers for each row: the end of its place, and its identity.
enum Section : uint8_t { kSamples, kLabels, kPlaceEnds, kPlaces, kLabelNames, kColumns, kNotes, kSections };

struct Header {
  uint64_t fingerprint;
  int64_t rows;
  int64_t sample_values;
  int64_t value_bytes;
  int64_t targets;
  int64_t skipped;
  std::array<uint64_t, kSections> section_bytes;
  /// Of all before it.
  uint64_t checksum;
  /// Of all after the header.
  uint64_t content_checksum;
  /// Puts the samples on a cache line.
  uint64_t padding;
};
static_assert(sizeof(Header) == 128);

uint64_t hash_of(std::string_view text) {
  uint64_t hash = 1;  // the same in every version, so that older caches are recognised and replaced
  for (const char c : text) hash = random::derive(hash, static_cast<uint8_t>(c));
  return hash;
}

uint64_t checksum_of(const Header& header) {
  return hash_of({reinterpret_cast<const char*>(&header), offsetof(Header, checksum)});
}

/// The header of a cache of any version, if `start` begins with one.
std::optional<Header> header_in(std::string_view start) {
  Header header{};
  if (start.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, start.data(), sizeof header);
  return header.checksum == checksum_of(header) ? std::optional(header) : std::nullopt;
}

uint64_t with_version(uint64_t fingerprint) { return random::derive(fingerprint, kVersion); }

/// Nothing if the file cannot be read, which through a mapping would be a signal.
std::optional<uint64_t> content_checksum_of(const OpenFile& file) {
  std::vector<std::byte> buffer(1 << 18);
  uint64_t hash = 0;
  for (uint64_t offset = sizeof(Header);;) {
    const std::optional<size_t> got = file.read_at(offset, buffer);
    if (!got || *got == 0) return got ? std::optional(hash) : std::nullopt;
    hash = content_hash({buffer.data(), *got}, hash);
    offset += *got;
  }
}

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

std::vector<std::string> split_at_nul(std::string_view text) {
  std::vector<std::string> items;
  for (size_t end = text.find('\0'); end != std::string_view::npos; end = text.find('\0')) {
    items.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  return items;
}

[[noreturn]] void fail_to_write(const fs::path& path, const std::string& problem) {
  fail("{}: cannot write the cache: {}. Set data.cache to another folder.", path_text(path), problem);
}

/// A mapped cache, and the shared lock that keeps `trim_cache` from removing it.
struct CacheInUse {
  explicit CacheInUse(const fs::path& path) : opened(path, OpenFile::For::Reading) {}

  OpenFile opened;
  std::optional<MappedFile> mapping;
};

/// Nothing if the file is absent, damaged or out of date.
std::optional<RawDataset> open_if_current(const fs::path& path, const CacheRequest& request) {
  const auto file = std::make_shared<CacheInUse>(path);
  const OpenFile& opened = file->opened;
  if (!opened && (errno == EMFILE || errno == ENFILE)) fail("{}: cannot read: {}", path_text(path), system_problem());
  if (!opened) return std::nullopt;
  opened.lock(Lock::Shared);
  if (opened.was_removed()) return std::nullopt;
  const std::string_view text = file->mapping.emplace(path).text();
  const std::optional<Header> found = header_in(text);
  if (!found || found->fingerprint != with_version(request.fingerprint.value())) return std::nullopt;
  const Header& header = *found;
  if (content_checksum_of(opened) != header.content_checksum) return std::nullopt;
  opened.touch();

  std::array<std::string_view, kSections> sections;
  std::string_view rest = text.substr(sizeof header);
  for (size_t i = 0; i < kSections; ++i) {
    if (header.section_bytes[i] > rest.size()) return std::nullopt;
    sections[i] = rest.substr(0, header.section_bytes[i]);
    rest.remove_prefix(sections[i].size());
  }
  const auto rows_of = [&](Section section, NumberType type, int64_t width) {
    return ArrayView(file, std::as_bytes(std::span(sections[section])), type, {header.rows, width});
  };
  const ArrayView ends = rows_of(kPlaceEnds, {NumberType::Kind::Unsigned, 8}, 2);
  auto place_of = [ends, places = sections[kPlaces], source = path_text(request.source)](int64_t index) {
    const auto end_of = [&](int64_t row) {
      return row < 0 ? 0 : static_cast<size_t>(std::min(ends.first_of(row), static_cast<double>(places.size())));
    };
    return source + std::string(places.substr(end_of(index - 1), end_of(index) - end_of(index - 1)));
  };
  auto identity_of = [file, pairs = sections[kPlaceEnds]](int64_t index) {
    std::array<uint64_t, 2> pair{};
    pairs.copy(reinterpret_cast<char*>(pair.data()), sizeof pair, to_size(index) * sizeof pair);
    return pair[1];
  };
  return RawDataset{
      .samples = rows_of(kSamples, header.value_bytes == 1 ? kByteType : kFloatType, header.sample_values),
      .scale = header.value_bytes == 1 ? kPixelScale : 1,
      .labels = header.targets > 0 ? rows_of(kLabels, kFloatType, header.targets) : rows_of(kLabels, kInt32Type, 1),
      .regression = header.targets > 0,
      .label_names = split_at_nul(sections[kLabelNames]),
      .place_of = std::move(place_of),
      .columns = split_at_nul(sections[kColumns]),
      .skipped = header.skipped,
      .notes = split_at_nul(sections[kNotes]),
      .identity_of = std::move(identity_of)};
}

RawDataset build_unless_built(const fs::path& path, const CacheRequest& request,
                              const std::function<CacheSummary(CacheWriter&)>& build) {
  const auto lock = lock_for_building(path);
  if (lock == nullptr) fail_to_write(path, system_problem());
  if (auto raw = open_if_current(path, request)) return std::move(*raw);

  std::error_code unknown;
  if (const uint64_t room = fs::space(path.parent_path(), unknown).available; request.expected_bytes > room) {
    fail_to_write(path, fmt::format("it needs {} MiB, and {} are free", request.expected_bytes >> 20, room >> 20));
  }
  request.fingerprint.wait_for_clock();
  const WriteSignalGuard guard;
  CacheWriter writer(path);
  writer.commit(build(writer), request.fingerprint.value());
  if (auto raw = open_if_current(path, request)) return std::move(*raw);
  fail("{}: the cache was removed or damaged while it was being built", path_text(path));
}

void tidy_cache_folder(const fs::path& folder) {
  remove_build_leftovers(folder);
  trim_cache(folder, kCacheSuffix, [](std::string_view start) { return header_in(start).has_value(); });
}

}  // namespace

void Fingerprint::add(const fs::path& file) {
  const std::optional<FileStatus> status = status_of(file);
  if (!status) fail("{}: cannot read: {}", path_text(file), system_problem());
  add(path_text(file.filename()), *status);
}

void Fingerprint::add(std::string_view name, const FileStatus& status) {
  // The time of the last status change also moves when a tool restores the time of modification.
  uint64_t hash = hash_of(name);
  for (const int64_t part : {status.size, status.modified, status.changed}) {
    hash = random::derive(hash, static_cast<uint64_t>(part));
  }
  sum_ += hash;
  newest_change_ = std::max(newest_change_, status.changed);
}

void Fingerprint::wait_for_clock() const {
  constexpr std::chrono::nanoseconds kTick = std::chrono::milliseconds(12);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(newest_change_);
  if (age < kTick) std::this_thread::sleep_for(kTick);
}

// The caller holds the lock, so the draft's name can be fixed, and what a killed process left is written over.
CacheWriter::CacheWriter(fs::path path) : path_(std::move(path)), draft_(path_text(path_) + ".partial") { restart(); }

CacheWriter::~CacheWriter() { remove_file(draft_); }

void CacheWriter::check(bool good) const {
  if (!good) fail_to_write(path_, system_problem());
}

void CacheWriter::write(const File& file, std::span<const std::byte> bytes) const {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1);
}

void CacheWriter::restart() {
  files_.clear();
  // Each file takes the draft's name from the one before, so only the last, for the samples, has a name.
  for (int section = kSamples; section <= kPlaces; ++section) {
    remove_file(draft_);
    files_.emplace(files_.begin(), open_stream(draft_), std::fclose);
    check(files_.front() != nullptr);
  }
  write(files_[kSamples], bytes_of(Header{}));
  rows_ = 0;
  place_bytes_ = 0;
}

void CacheWriter::add(std::span<const std::byte> sample, std::span<const std::byte> label, std::string_view place,
                      uint64_t identity) {
  stop_point();
  place_bytes_ += place.size();
  write(files_[kSamples], sample);
  write(files_[kLabels], label);
  write(files_[kPlaceEnds], bytes_of(std::array{place_bytes_, identity}));
  write(files_[kPlaces], std::as_bytes(std::span(place)));
  ++rows_;
}

void CacheWriter::add(std::span<const std::byte> sample, int32_t label, std::string_view place, uint64_t identity) {
  add(sample, bytes_of(label), place, identity);
}

void CacheWriter::commit(const CacheSummary& summary, uint64_t fingerprint) {
  Header header{};
  header.fingerprint = with_version(fingerprint);
  header.rows = rows_;
  header.sample_values = summary.sample_values;
  header.value_bytes = summary.bytes ? 1 : 4;
  header.targets = summary.targets;
  header.skipped = summary.skipped;
  const File& draft = files_[kSamples];
  header.section_bytes[kSamples] = to_size(rows_ * header.sample_values * header.value_bytes);
  const auto append = [&](size_t section, std::span<const std::byte> bytes) {
    write(draft, bytes);
    header.section_bytes[section] += bytes.size();
  };
  std::vector<std::byte> buffer(1 << 16);
  for (size_t section = kLabels; section <= kPlaces; ++section) {
    std::FILE* file = files_[section].get();
    check(std::fseek(file, 0, SEEK_SET) == 0);
    while (const size_t got = std::fread(buffer.data(), 1, buffer.size(), file)) append(section, {buffer.data(), got});
    check(std::ferror(file) == 0);
  }
  size_t section = kLabelNames;
  for (const auto* list : {&summary.label_names, &summary.columns, &summary.notes}) {
    for (const std::string& item : *list) append(section, std::as_bytes(std::span(item.c_str(), item.size() + 1)));
    ++section;
  }
  header.checksum = checksum_of(header);
  check(std::fflush(draft.get()) == 0 && std::fseek(draft.get(), 0, SEEK_SET) == 0);
  const OpenFile written(draft.get());
  const std::optional<uint64_t> content = content_checksum_of(written);
  check(content.has_value());
  header.content_checksum = content.value_or(0);
  write(draft, bytes_of(header));
  check(std::fflush(draft.get()) == 0 && written.sync() && written.lock(Lock::Shared) && replace_file(draft_, path_));
}

std::unique_ptr<OpenFile> lock_for_building(const fs::path& path) {
  while (true) {
    auto file = std::make_unique<OpenFile>(path_text(path) + ".lock", OpenFile::For::Create);
    if (!*file || !file->lock(Lock::Exclusive)) return nullptr;
    if (!file->was_removed()) return file;
  }
}

void remove_build_leftovers(const fs::path& folder) {
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored); entry != end(entry); entry.increment(ignored)) {
    if (!has_cache_name(entry->path(), ".cache.lock")) continue;
    const OpenFile file(entry->path(), OpenFile::For::Writing);
    if (!file.lock(Lock::ExclusiveIfFree) || file.was_removed()) continue;
    remove_file(fs::path(entry->path()).replace_extension(".partial"));
    remove_file(entry->path());
  }
}

RawDataset open_cached(const CacheRequest& request, const std::function<CacheSummary(CacheWriter&)>& build) {
  std::error_code problem;
  const fs::path folder = request.folder.empty() ? user_cache_folder("data") : request.folder;
  if (folder.empty()) fail("neither XDG_CACHE_HOME nor {} names a folder. Set data.cache.", home_variable());
  const fs::path source = real_path(request.source);
  const fs::path path =
      folder / fmt::format("{:016x}{}", hash_of(path_text(source) + '\n' + request.recipe), kCacheSuffix);
  if (auto raw = open_if_current(path, request)) return std::move(*raw);

  if (!request.folder.empty() && (path_text(real_path(folder)) + "/").starts_with(path_text(source / ""))) {
    fail("data.cache, {}, lies inside the data folder {}. Choose another.", path_text(folder), path_text(source));
  }
  fs::create_directories(folder, problem);
  if (problem) fail_to_write(folder, problem.message());
  // Only a build trims. Otherwise a large training split would push out its test split on every run.
  tidy_cache_folder(folder);
  RawDataset raw = build_unless_built(path, request, build);
  tidy_cache_folder(folder);
  return raw;
}

}  // namespace tarn
