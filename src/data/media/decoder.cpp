#include "data/media/decoder.hpp"

#include <algorithm>

#include "data/splits/held_out.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// A file has more than 8 bits, so the cache cannot hold bytes.
struct NeedsFloats : std::exception {};

/// Decodes the files that `list` adds, and writes them in that order, as bytes or else as floats.
CacheSummary write_files(const Decoder& decoder, const fs::path& root, const Decoder::ListFiles& list, BadItems bad,
                         bool bytes, CacheWriter& writer) {
  constexpr size_t kMaxBatch = 1024;
  constexpr size_t kMaxBatchValues = 16 << 20;
  struct File {
    std::string path;
    int32_t label;
  };
  CacheSummary summary{.bytes = bytes, .sample_values = decoder.shape().elements()};
  std::vector<float> values(to_size(summary.sample_values));
  UnitSurvey units;
  const auto read = [&](const File& file) {
    UnitSurvey own_units;
    Image image = decoder.read(file.path, own_units);
    return std::tuple(std::move(image), std::move(own_units), identity_of_file(file.path));
  };
  const auto write = [&](const File& file, const auto& decoded) {
    const auto& [image, own_units, identity] = decoded;
    if (bytes && image.type != PixelType::Bits8) throw NeedsFloats();
    write_sample(image, values);
    std::vector<uint8_t> sample(bytes ? values.size() : 0);
    for (size_t at = 0; at < sample.size(); ++at) sample[at] = stored_as<uint8_t>(255 * values[at]);
    writer.add(bytes ? std::as_bytes(std::span(sample)) : std::as_bytes(std::span(values)), file.label,
               file.path.substr(path_text(root).size()), identity);
    units.merge(own_units);
  };
  const size_t batch = std::max(to_size(usable_cores()), std::min(kMaxBatch, kMaxBatchValues / values.size()));
  std::vector<File> waiting;
  const auto add = [&](const fs::path& path, int32_t label) {
    waiting.push_back({path_text(path), label});
    if (waiting.size() < batch) return;
    read_in_parallel(waiting, bad, read, write, batch);
    waiting.clear();
  };
  list(add, summary);
  read_in_parallel(waiting, bad, read, write, batch);

  summary.columns = units.saved();
  summary.skipped = bad.count();
  const std::vector<std::string> skipped = bad.notes();
  summary.notes.insert(summary.notes.begin(), skipped.begin(), skipped.end());
  return summary;
}

}  // namespace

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
  if (!is_sound()) return units.add_and_scale(read_fitted(path, options_), path_text(path), options_);
  return image_of(excerpt_of(at_model_rate(read_sound(path), options_), options_), 1, spatial_size(shape()));
}

RawDataset Decoder::read_all(CacheRequest cache, const ListFiles& list, std::string_view lack) const {
  cache.recipe = (is_sound() ? fmt::format("sounds {} {} {} {} {}", shape().str(), options_.sample_rate,
                                           options_.resampling, options_.excerpt, options_.skip_bad)
                             : fmt::format("pictures {} {} {} {} {} {} {}", shape().str(), options_.resize,
                                           options_.crop_fraction, options_.interpolation, options_.alpha,
                                           options_.white.value_or(0), options_.skip_bad)) +
                 cache.recipe;
  RawDataset raw = open_cached(cache, [&](CacheWriter& writer) {
    CacheSummary summary;
    try {
      summary = write_files(*this, cache.source, list, BadItems(options_), !is_sound(), writer);
    } catch (const NeedsFloats&) {
      writer.restart();
      summary = write_files(*this, cache.source, list, BadItems(options_), false, writer);
    }
    if (writer.rows() > 0) return summary;
    fail("{}: found no {}s that can be read{}{}", path_text(cache.source), noun(), lack,
         summary.notes.empty() ? "" : "; " + summary.notes.front());
  });
  raw.samples = raw.samples.as_samples(shape());
  raw.units = UnitSurvey(std::exchange(raw.columns, {}));
  return raw;
}

}  // namespace tarn
