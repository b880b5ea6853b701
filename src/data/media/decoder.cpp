#include "data/media/decoder.hpp"

#include <algorithm>

#include "data/images/image.hpp"
#include "data/media/sound.hpp"
#include "data/splits/identity.hpp"
#include "system/parallel.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// A file has more than 8 bits, so the cache cannot hold bytes.
struct NeedsFloats : std::exception {};

/// Collects files, decodes them side by side, and writes them in the order they came.
class Decoding {
 public:
  Decoding(const Decoder& decoder, const fs::path& root, CacheWriter& writer, BadItems& bad, bool bytes)
      : decoder_(decoder),
        root_length_(root.native().size()),
        writer_(writer),
        bad_(bad),
        bytes_(bytes),
        values_(to_size(decoder.shape().elements())) {}

  void add(const fs::path& path, int32_t label) {
    constexpr size_t kMaxJobs = 1024;
    constexpr size_t kMaxValues = 16 << 20;
    jobs_.push_back({path, label});
    if (jobs_.size() >= std::max(threads_, std::min(kMaxJobs, kMaxValues / values_.size()))) flush();
  }

  void flush() {
    for_each_in_parallel(jobs_.size(), [&](size_t i) {
      try {
        jobs_[i].image = decoder_.read(jobs_[i].path, jobs_[i].units);
        jobs_[i].identity = identity_of_file(jobs_[i].path);
      } catch (const Error& error) {
        jobs_[i].problem = error.what();
      }
    });
    for (const Job& job : jobs_) job.problem.empty() ? write(job) : bad_.add(job.problem);
    jobs_.clear();
  }

  const UnitSurvey& units() const { return units_; }

 private:
  struct Job {
    std::string path;
    int32_t label;
    Image image{};
    std::string problem{};
    UnitSurvey units{};
    uint64_t identity = 0;
  };

  void write(const Job& job) {
    if (bytes_ && job.image.type != PixelType::Bits8) throw NeedsFloats();
    write_sample(job.image, values_);
    std::vector<uint8_t> sample(bytes_ ? values_.size() : 0);
    for (size_t at = 0; at < sample.size(); ++at) sample[at] = stored_as<uint8_t>(255 * values_[at]);
    writer_.add(bytes_ ? std::as_bytes(std::span(sample)) : std::as_bytes(std::span(values_)), job.label,
                job.path.substr(root_length_), job.identity);
    units_.merge(job.units);
  }

  const Decoder& decoder_;
  size_t root_length_;
  CacheWriter& writer_;
  BadItems& bad_;
  bool bytes_;
  std::vector<float> values_;
  size_t threads_ = to_size(usable_cores());
  std::vector<Job> jobs_;
  UnitSurvey units_;
};

}  // namespace

std::string_view Decoder::noun() const { return is_sound() ? "recording" : "image"; }

std::string_view Decoder::formats() const { return is_sound() ? kSoundFormats : kImageFormats; }

bool Decoder::has_extension(const fs::path& path) const {
  return is_sound() ? has_sound_extension(path) : has_image_extension(path);
}

bool Decoder::holds(const fs::path& path) const { return is_sound() ? has_sound_extension(path) : is_image_file(path); }

Shape Decoder::shape() const {
  if (!is_sound()) {
    require_image_decoders();
    return image_shape(options_);
  }
  const Shape shape(options_.shape);
  if (shape.rank() != 2 || shape[0] != 1)
    fail("recordings need model.input, or else data.shape, to be [1, samples], but it is {}", shape.str());
  require_sound_decoders();
  return shape;
}

Image Decoder::read(const fs::path& path, UnitSurvey& units) const {
  if (!is_sound()) {
    Image image = read_fitted(path, options_);
    units.merge({image, path, options_});
    return scaled_by_white(std::move(image), options_);
  }
  return image_of(excerpt_of(at_model_rate(read_sound(path), options_), options_), 1, spatial_size(shape()));
}

RawDataset Decoder::read_all(CacheRequest cache, const std::function<void(const AddFile&, CacheSummary&)>& list,
                             std::string_view lack) const {
  cache.recipe = (is_sound() ? fmt::format("sounds {} {} {} {} {}", shape().str(), options_.sample_rate,
                                           options_.resampling, options_.excerpt, options_.skip_bad)
                             : fmt::format("pictures {} {} {} {} {} {} {}", shape().str(), options_.resize,
                                           options_.crop_fraction, options_.interpolation, options_.alpha,
                                           options_.white.value_or(0), options_.skip_bad)) +
                 cache.recipe;
  const auto decode = [&](CacheWriter& writer, bool bytes) {
    CacheSummary summary{.bytes = bytes, .sample_values = shape().elements()};
    BadItems bad(options_.skip_bad);
    Decoding decoding(*this, cache.source, writer, bad, bytes);
    list(std::bind_front(&Decoding::add, &decoding), summary);
    decoding.flush();
    summary.columns = decoding.units().saved();
    summary.skipped = bad.count();
    const std::vector<std::string> skipped = bad.notes();
    summary.notes.insert(summary.notes.begin(), skipped.begin(), skipped.end());
    if (writer.rows() > 0) return summary;
    fail("{}: found no {}s that can be read{}{}", cache.source.string(), noun(), lack,
         summary.notes.empty() ? "" : "; " + summary.notes.front());
  };
  RawDataset stored = open_cached(cache, [&](CacheWriter& writer) {
    try {
      return decode(writer, !is_sound());
    } catch (const NeedsFloats&) {
      writer.restart();
      return decode(writer, false);
    }
  });
  stored.samples = stored.samples.as_samples(shape());
  stored.units = UnitSurvey(std::exchange(stored.columns, {}));
  return stored;
}

}  // namespace tarn
