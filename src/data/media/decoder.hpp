#pragma once

#include "data/bad_items.hpp"
#include "data/cache.hpp"
#include "data/images/image.hpp"
#include "data/media/sound.hpp"

namespace tarn {

/// The files that hold one sample each: recordings if `data.sample_rate` is set, and otherwise images.
class Decoder {
 public:
  explicit Decoder(const Preprocessing& options) : options_(options) {}

  /// For example "image".
  std::string_view noun() const { return is_sound() ? "recording" : "image"; }
  std::string_view formats() const { return is_sound() ? kSoundFormats : kImageFormats; }
  bool has_extension(const std::filesystem::path& path) const {
    return is_sound() ? has_sound_extension(path) : has_image_extension(path);
  }
  /// By its extension, or else by how the file starts.
  bool holds(const std::filesystem::path& path) const { return is_sound() ? has_extension(path) : is_image_file(path); }
  /// Throws unless the files can be read as samples of `data.shape`.
  Shape shape() const;
  /// Reads a file in the shape of a sample, and adds an image to `units`. Errors name the file.
  Image read(const std::filesystem::path& path, UnitSurvey& units) const;

  using AddFile = std::function<void(const std::filesystem::path& file, int32_t label)>;
  using ListFiles = std::function<void(const AddFile& add, CacheSummary& summary)>;
  /// The samples of files below `cache.source`, through the cache. If that is out of date, `list` is called to add
  /// the files and fill in their label names and notes. Without any file that can be read, it throws with `lack`.
  RawDataset read_all(CacheRequest cache, const ListFiles& list, std::string_view lack) const;

 private:
  bool is_sound() const { return options_.sample_rate > 0; }

  const Preprocessing& options_;
};

}  // namespace tarn
