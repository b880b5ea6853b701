// A folder of images or recordings, with a subfolder for each class. It is walked once to see whether the cache is
// current, and if not, again in the order of the names to decode it.
#include <algorithm>
#include <set>

#include "config/text.hpp"
#include "data/classes.hpp"
#include "data/media/decoder.hpp"
#include "data/media/sound.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// Counts files that are left out for one reason.
struct LeftOut {
  int64_t count = 0;
  fs::path first{};

  void add(const fs::path& path) {
    if (count++ == 0 || path < first) first = path;
  }
  void note(std::string_view reason, std::vector<std::string>& notes) const {
    if (count == 0) return;
    notes.push_back(fmt::format("left out {}{}: {}", path_text(first),
                                count > 1 ? fmt::format(" and {} more", count - 1) : "", reason));
  }
};

void list_classes(const fs::path& root, const Decoder& decoder, Glance* glance, size_t stride,
                  const Decoder::AddFile& add, CacheSummary& summary) {
  LeftOut strays;
  LeftOut loose;
  LeftOut empty;
  // Loose files may be very many, so only the folders are listed.
  const std::vector<fs::path> folders = list_folder(root, [&](const fs::directory_entry& entry) {
    if (is_folder(entry)) return true;
    (decoder.holds(entry) ? loose : strays).add(entry);
    return false;
  });
  for (const fs::path& folder : folders) {
    int64_t files = 0;
    for_each_file(folder, [&](const fs::path& file) {
      if (!decoder.holds(file)) return strays.add(file);
      if (to_size(files++) % stride == 0) add(file, static_cast<int32_t>(summary.label_names.size()));
      if (glance == nullptr) return;
      glance->add(file);
      glance->count(std::array{path_text(folder.filename())});
    });
    if (files == 0) empty.add(folder);
    if (files > 0 && !is_valid_name(summary.label_names.emplace_back(path_text(folder.filename()))))
      fail("{}: a class's name must be in UTF-8. Rename the folder.", path_text(folder));
  }
  strays.note(fmt::format("not {}", decoder.formats()), summary.notes);
  loose.note("not in a class's folder", summary.notes);
  empty.note(fmt::format("no {}s inside", decoder.noun()), summary.notes);
}

/// Also in formats that cannot be read.
bool holds_any(const fs::path& folder, const Decoder& decoder) {
  bool found = false;
  walk_files(folder, false, [&](const fs::path& file, const FileStatus& /*status*/) {
    found = found || decoder.holds(file) ||
            has_extension(file, {".gif", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".ppm", ".pgm", ".pbm", ".tga",
                                 ".svg", ".dcm",  ".dng",  ".cr2",  ".nef", ".m4a", ".aac", ".wma", ".amr", ".webm"});
  });
  return found;
}

/// Throws for a folder that gave no samples, if it has files of the decoder or the model has an output to spare for it.
void check_every_class_was_read(const fs::path& root, const RawDataset& raw, const ReadRequest& request) {
  const Decoder decoder(request.options);
  const std::vector<int64_t> counts = count_labels(raw);
  std::set<std::string> read;
  for (size_t label = 0; label < counts.size(); ++label) {
    if (counts[label] > 0) read.insert(composed(raw.label_names[label]));
  }
  const bool lacks_classes = request.options.classes.empty() && std::ssize(read) < request.hints.classes() &&
                             !std::ranges::all_of(read, is_whole);
  for (const fs::path& folder : subfolders(root)) {
    if (read.contains(composed(path_text(folder.filename())))) continue;
    if (!holds_any(folder, decoder) && !(request.for_training && lacks_classes)) continue;
    fail("{}: this class has no {} {} that can be read. Convert or replace its files, or move the folder away.",
         path_text(folder), decoder.formats(), decoder.noun());
  }
}

}  // namespace

std::optional<RawDataset> read_class_folders(const ReadRequest& request) {
  const std::optional<fs::path> root = find_class_root(request);
  if (!root) return std::nullopt;
  const Decoder decoder(request.options);
  CacheRequest cache{*root, {}, {}, request.asked.cache};
  int64_t files = 0;
  int64_t bytes = 0;
  bool has_sounds = false;
  walk_files(*root, false, [&](const fs::path& file, const FileStatus& status) {
    cache.fingerprint.add(std::string_view(path_text(file)).substr(path_text(*root).size()), status);
    files += decoder.has_extension(file) ? 1 : 0;
    bytes += status.size;
    has_sounds |= has_sound_extension(file);
  });
  if (files == 0 && has_sounds) fail("{}: holds recordings. Set data.sample_rate, such as to 16000.", path_text(*root));
  Glance* const glance = request.options.glance;
  const size_t stride = glance != nullptr ? Glance::stride(to_size(files), to_size(bytes), Glance::kMostSamples) : 1;
  cache.expected_bytes = to_size(files * decoder.shape().elements()) / stride;
  RawDataset raw = decoder.read_all(cache, std::bind_front(list_classes, *root, decoder, glance, stride),
                                    ", in a subfolder for each class");
  raw.class_names = raw.label_names;
  check_every_class_was_read(*root, raw, request);
  return raw;
}

}  // namespace tarn
