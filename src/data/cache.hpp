#pragma once

#include <cstdio>

#include "data/raw_dataset.hpp"
#include "system/file.hpp"

namespace tarn {

/// Stands for the state of a set of files, in whatever order they are added.
class Fingerprint {
 public:
  void add(const std::filesystem::path& file);
  void add(std::string_view name, const FileStatus& status);
  uint64_t value() const { return sum_; }
  /// File times are coarse. This waits until a further change must give a file another time than it has now.
  void wait_for_clock() const;

 private:
  uint64_t sum_ = 0;
  int64_t newest_change_ = 0;
};

/// What a cache holds beside its rows.
struct CacheSummary {
  /// Bytes, or else float32.
  bool bytes = true;
  int64_t sample_values = 0;
  /// 0 for samples with a label.
  int64_t targets = 0;
  std::vector<std::string> label_names{};
  /// The names of a table's columns, or the saved UnitSurvey of images.
  std::vector<std::string> columns{};
  int64_t skipped = 0;
  std::vector<std::string> notes{};
};

/// Streams rows to the disk. It writes and does not map, so a full disk is an error and no signal.
class CacheWriter {
 public:
  explicit CacheWriter(std::filesystem::path path);
  CacheWriter(const CacheWriter&) = delete;
  CacheWriter& operator=(const CacheWriter&) = delete;
  ~CacheWriter();

  /// `label` is an int32, or the float32 targets. `place` follows the source's path in errors.
  void add(std::span<const std::byte> sample, std::span<const std::byte> label, std::string_view place,
           uint64_t identity = 0);
  void add(std::span<const std::byte> sample, int32_t label, std::string_view place, uint64_t identity = 0);
  /// Forgets the rows so far.
  void restart();
  int64_t rows() const { return rows_; }
  /// Puts the file in its place, where it counts as in use while the writer lives.
  void commit(const CacheSummary& summary, uint64_t fingerprint);

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  void write(const File& file, std::span<const std::byte> bytes) const;
  void check(bool good) const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  /// The draft, which takes the samples, and a nameless file for each further section that grows with the rows.
  std::vector<File> files_;
  int64_t rows_ = 0;
  uint64_t place_bytes_ = 0;
};

struct CacheRequest {
  /// The data's file or folder.
  std::filesystem::path source;
  /// Every setting that changes what is cached.
  std::string recipe;
  Fingerprint fingerprint;
  /// `data.cache`, which may be empty.
  std::filesystem::path folder;
  /// About how large the cache will be, if that is known.
  uint64_t expected_bytes = 0;
};

/// Maps the cache, calling `build` first if it is absent, damaged or out of date. Of several processes, one builds
/// and the others wait. A build trims the folder. Samples come as flat rows.
RawDataset open_cached(const CacheRequest& request, const std::function<CacheSummary(CacheWriter&)>& build);

/// Waits for the right to build the cache at `path`. On failure it is null, and `errno` has the cause.
std::unique_ptr<OpenFile> lock_for_building(const std::filesystem::path& path);

/// Removes the locks that nobody holds, and the drafts of builders that were killed.
void remove_build_leftovers(const std::filesystem::path& folder);

}  // namespace tarn
