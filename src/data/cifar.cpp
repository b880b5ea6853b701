// The binary versions of CIFAR-10 and CIFAR-100. A record is one label, or a coarse and a fine one, and an image.

#include "config/text.hpp"
#include "data/cache.hpp"
#include "data/readers.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr size_t kImageBytes = size_t{3} * 32 * 32;

std::vector<std::string> read_class_names(const fs::path& path, size_t classes) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return {};
  const MappedFile file(path);
  std::vector<std::string> names;
  for (std::string_view rest = trimmed(utf8_text(file.text(), path_text(path))); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (!is_valid_name(line)) fail("{}: not a list of class names in UTF-8", path_text(path));
    if (names.size() == classes) fail("{}: has more lines than the {} classes", path_text(path), classes);
    names.emplace_back(trimmed(line));
    rest = trimmed(rest.substr(line.size()));
  }
  return names;
}

std::vector<fs::path> find_files(const fs::path& path, Split split) {
  if (!is_folder(path)) return split == Split::Train ? std::vector{path} : std::vector<fs::path>();
  return list_folder(path, [&](const fs::directory_entry& entry) {
    const std::string name = folded(path_text(entry.path().filename()));
    if (split == Split::Test) return name == "test.bin" || name == "test_batch.bin";
    return name == "train.bin" || (name.starts_with("data_batch") && name.ends_with(".bin"));
  });
}

}  // namespace

std::optional<RawDataset> read_cifar(const ReadRequest& request) {
  const std::vector<fs::path> files = find_files(request.layout.path, request.split);
  if (files.empty() && request.split == Split::Test) return std::nullopt;
  if (files.empty()) {
    fail("{}: has neither data_batch_1.bin nor train.bin. Use the binary version of CIFAR.",
         path_text(request.layout.path));
  }
  const bool hundred =
      request.layout.format == "cifar100" ||
      (request.layout.format == "cifar" && is_one_of(path_text(files[0].filename()), {"train.bin", "test.bin"}));
  if (request.asked.coarse && !hundred)
    fail("{}: only CIFAR-100 has the labels of data.coarse", path_text(request.layout.path));
  const size_t record_bytes = kImageBytes + (hundred ? 2 : 1);
  const size_t label_at = hundred && !request.asked.coarse ? 1 : 0;

  const fs::path folder = files[0].parent_path();
  CacheRequest cache{folder.empty() ? "." : folder,
                     fmt::format("cifar {} {} {}", path_text(files[0].filename()), record_bytes, label_at),
                     {},
                     request.asked.cache};
  for (const fs::path& file : files) cache.fingerprint.add(file);
  RawDataset raw = open_cached(cache, [&](CacheWriter& writer) {
    for (const fs::path& path : files) {
      const MappedFile file(path);
      if (file.bytes().empty() || file.bytes().size() % record_bytes != 0) {
        fail("{}: its {} bytes are not whole CIFAR-{} records of {} bytes", path_text(path), file.bytes().size(),
             hundred ? 100 : 10, record_bytes);
      }
      for (size_t index = 0; index < file.bytes().size() / record_bytes; ++index) {
        const auto record = file.bytes().subspan(index * record_bytes, record_bytes);
        writer.add(record.last(kImageBytes), static_cast<int32_t>(record[label_at]),
                   fmt::format("/{}: sample {}", path_text(path.filename()), index));
      }
    }
    return CacheSummary{.sample_values = kImageBytes};
  });
  raw.samples = raw.samples.as_samples({3, 32, 32});
  const char* names = request.asked.coarse ? "coarse_label_names.txt" : "fine_label_names.txt";
  raw.class_names = hundred ? read_class_names(folder / names, request.asked.coarse ? 20 : 100)
                            : read_class_names(folder / "batches.meta.txt", 10);
  return raw;
}

}  // namespace tarn
