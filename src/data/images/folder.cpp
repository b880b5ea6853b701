// A folder of images, with a subfolder for each class. It is walked once to see whether the cache is current, and if
// not, again in the order of the names to decode it.
#include <algorithm>
#include <set>
#include <thread>

#include "data/cache.hpp"
#include "data/images/image.hpp"
#include "data/images/parts.hpp"
#include "data/readers.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "tensor/parallel.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

using Visit = std::function<void(const fs::path&)>;

constexpr size_t kMaxDepth = 64;

/// Holds only the names, since a path takes several times the memory.
void list_in_order(const fs::path& folder, const Visit& visit) {
  std::vector<std::string> names;
  list_folder(folder, [&](const fs::directory_entry& entry) {
    names.push_back(entry.path().filename());
    return false;
  });
  std::ranges::sort(names);
  for (const std::string& name : names) visit(folder / name);
}

/// Visits the files in and below a folder. It follows links, except those that lead back up.
class Walk {
 public:
  /// A file that cannot be examined, such as a broken link, has a status of zeros.
  using VisitFile = std::function<void(const fs::path&, const struct stat&)>;

  Walk(bool in_order, VisitFile visit) : in_order_(in_order), visit_(std::move(visit)) {}

  void operator()(const fs::path& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode)) return visit_(path, status);
    const std::pair identity(status.st_dev, status.st_ino);
    if (!S_ISDIR(status.st_mode) || std::ranges::count(above_, identity) > 0) return;
    if (above_.size() == kMaxDepth) fail("{}: folders are nested past the limit of {}", path.string(), kMaxDepth);
    above_.push_back(identity);
    if (in_order_) {
      list_in_order(path, std::ref(*this));
    } else {
      list_folder(path, [&](const fs::directory_entry& entry) {
        (*this)(entry);
        return false;
      });
    }
    above_.pop_back();
  }

 private:
  bool in_order_;
  VisitFile visit_;
  std::vector<std::pair<dev_t, ino_t>> above_;
};

/// An image has more than 8 bits, so the cache cannot hold bytes.
struct NeedsFloats : std::exception {};

/// Collects files, decodes them side by side, and writes them in the order they came.
class Decoding {
 public:
  Decoding(const DataOptions& options, const fs::path& root, CacheWriter& writer, BadItems& bad, bool bytes)
      : options_(options),
        root_length_(root.native().size()),
        writer_(writer),
        bad_(bad),
        bytes_(bytes),
        values_(to_size(image_shape(options).elements())) {}

  void add(const fs::path& path, int32_t label) {
    constexpr size_t kMaxJobs = 1024;
    constexpr size_t kMaxValues = 16 << 20;
    jobs_.push_back({path, label});
    if (jobs_.size() >= std::max(threads_, std::min(kMaxJobs, kMaxValues / values_.size()))) flush();
  }

  void flush() {
    for_each_in_parallel(jobs_.size(), [&](size_t i) {
      try {
        jobs_[i].image = read_fitted(jobs_[i].path, options_);
      } catch (const Error& error) {
        jobs_[i].problem = error.what();
      }
    });
    for (const Job& job : jobs_) job.problem.empty() ? write(job) : bad_.add(job.problem);
    jobs_.clear();
  }

 private:
  struct Job {
    std::string path;
    int32_t label;
    Image image{};
    std::string problem{};
  };

  void write(const Job& job) {
    if (bytes_ && job.image.type != PixelType::Bits8) throw NeedsFloats();
    write_sample(job.image, values_);
    std::vector<uint8_t> sample(bytes_ ? values_.size() : 0);
    for (size_t at = 0; at < sample.size(); ++at) sample[at] = stored_as<uint8_t>(255 * values_[at]);
    writer_.add(bytes_ ? std::as_bytes(std::span(sample)) : std::as_bytes(std::span(values_)), job.label,
                job.path.substr(root_length_));
  }

  const DataOptions& options_;
  size_t root_length_;
  CacheWriter& writer_;
  BadItems& bad_;
  bool bytes_;
  std::vector<float> values_;
  size_t threads_ = to_size(usable_cores());
  std::vector<Job> jobs_;
};

/// Counts files that are left out for one reason.
struct LeftOut {
  int64_t count = 0;
  fs::path first{};

  void add(const fs::path& path) {
    if (count++ == 0) first = path;
  }
  void note(std::string_view reason, std::vector<std::string>& notes) const {
    if (count == 0) return;
    notes.push_back(fmt::format("left out {}{}: {}", first.string(),
                                count > 1 ? fmt::format(" and {} more", count - 1) : "", reason));
  }
};

CacheSummary decode_folder(const fs::path& root, const DataOptions& options, CacheWriter& writer, bool bytes) {
  CacheSummary summary{.bytes = bytes, .sample_values = image_shape(options).elements()};
  BadItems bad(options.skip_bad);
  Decoding decoding(options, root, writer, bad, bytes);
  LeftOut strays;
  LeftOut loose;
  LeftOut empty;
  list_in_order(root, [&](const fs::path& entry) {
    const bool is_class = is_folder(entry);
    int64_t images = 0;
    Walk(true, [&](const fs::path& file, const struct stat& /*status*/) {
      if (!is_image_file(file)) return strays.add(file);
      if (!is_class) return loose.add(file);
      decoding.add(file, static_cast<int32_t>(summary.label_names.size()));
      ++images;
    })(entry);
    if (images > 0 && !is_valid_name(summary.label_names.emplace_back(entry.filename()))) {
      fail("{}: a class's name must be in UTF-8. Rename the folder.", entry.string());
    }
    if (is_class && images == 0) empty.add(entry);
  });
  decoding.flush();
  summary.skipped = bad.count();
  summary.notes = bad.notes();
  strays.note(fmt::format("not {}", kImageFormats), summary.notes);
  loose.note("not in a class's folder", summary.notes);
  empty.note("no images inside", summary.notes);
  if (writer.rows() == 0) {
    fail("{}: found no images that can be read, in a subfolder for each class{}", root.string(),
         summary.notes.empty() ? "" : "; " + summary.notes.front());
  }
  return summary;
}

bool holds_pictures(const fs::path& folder) {
  bool found = false;
  Walk(false, [&](const fs::path& file, const struct stat& /*status*/) {
    found = found || is_image_file(file) ||
            has_extension(file, {".gif", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".ppm", ".pgm", ".pbm", ".tga",
                                 ".svg", ".dcm", ".dng", ".cr2", ".nef"});
  })(folder);
  return found;
}

/// Throws for a folder that gave no samples, if it has pictures or the model has an output to spare for it.
void check_every_class_was_read(const fs::path& root, const Stored& stored, const ReadRequest& request) {
  const std::vector<int64_t> counts = count_labels(stored);
  std::set<std::string> read;
  for (size_t label = 0; label < counts.size(); ++label) {
    if (counts[label] > 0) read.insert(composed(stored.label_names[label]));
  }
  const auto is_number = [](const std::string& name) { return whole_number(name).has_value(); };
  const bool lacks_classes = request.options.classes.empty() && std::ssize(read) < request.hints.classes() &&
                             !std::ranges::all_of(read, is_number);
  for (const fs::path& folder : subfolders(root)) {
    if (read.contains(composed(folder.filename().native()))) continue;
    const bool unread = holds_pictures(folder);
    const std::string problem =
        fmt::format("{}: this class has no {} image that can be read", folder.string(), kImageFormats);
    if (request.for_training && (unread || lacks_classes)) {
      fail("{}. Convert or replace its files, or move the folder away.", problem);
    }
    if (unread) request.notes.push_back("warning: " + problem);
  }
}

}  // namespace

void for_each_file(const fs::path& folder, const Visit& visit) {
  Walk(true, [&](const fs::path& file, const struct stat& /*status*/) { visit(file); })(folder);
}

std::optional<Stored> read_image_folder(const ReadRequest& request) {
  const DataOptions& options = request.options;
  const std::optional<fs::path> root = find_class_root(request);
  if (!root) return std::nullopt;
  const Shape shape = image_shape(options);
  CacheRequest cache{*root,
                     fmt::format("pictures {} {} {} {} {} {}", shape.str(), options.resize, options.crop_fraction,
                                 options.interpolation, options.alpha, options.skip_bad),
                     {},
                     options.cache};
  Walk(false, [&](const fs::path& file, const struct stat& status) {
    cache.fingerprint.add(std::string_view(file.native()).substr(root->native().size()), status);
    if (has_image_extension(file)) cache.expected_bytes += to_size(shape.elements());
  })(*root);
  Stored stored = open_cached(cache, [&](CacheWriter& writer) {
    try {
      return decode_folder(*root, options, writer, true);
    } catch (const NeedsFloats&) {
      writer.restart();
      return decode_folder(*root, options, writer, false);
    }
  });
  stored.samples = stored.samples.as_samples(shape);
  stored.class_names = stored.label_names;
  check_every_class_was_read(*root, stored, request);
  return stored;
}

}  // namespace tarn
