#pragma once

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

constexpr int64_t kMaxTiffBytes = int64_t{1} << 31;

/// A TIFF file in memory, whose errors become exceptions.
class TiffFile {
 public:
  /// Writes a new file if `content` is empty.
  explicit TiffFile(std::span<const uint8_t> content) : content_(content) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxTiffBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", content.empty() ? "w" : "rm", this, read, write, seek, [](thandle_t) { return 0; },
        [](thandle_t file) -> toff_t { return self(file).content_.size(); }, nullptr, nullptr, options.get()));
    check(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  void check(bool good) const {
    if (!good) fail("damaged TIFF: {}", message_.data());
  }
  bool has_failed() const { return message_.front() != 0; }

  template <class T = uint16_t>
  T field(uint32_t tag, T absent = 0) const {
    TIFFGetField(get(), tag, &absent);
    return absent;
  }

  /// A tag's text, or none. libtiff gives a length with those that it does not know, such as GDAL's.
  std::string_view text(uint32_t tag) const {
    const TIFFField* const known = TIFFFindField(get(), tag, TIFF_ANY);
    if (known == nullptr || TIFFFieldDataType(known) != TIFF_ASCII) return {};
    if (TIFFFieldPassCount(known) == 0) return field<const char*>(tag, "");
    uint32_t length = 0;
    const char* start = nullptr;
    if (TIFFFieldSetGetCountSize(known) != sizeof(length) || TIFFGetField(get(), tag, &length, &start) == 0) return {};
    return {start, std::find(start, start + length, 0)};
  }

  std::vector<uint8_t> finish() {
    tiff_.reset();
    return std::move(written_);
  }

 private:
  static TiffFile& self(thandle_t file) { return *static_cast<TiffFile*>(file); }

  static int keep_message(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format, va_list values) {
    std::vsnprintf(self(file).message_.data(), self(file).message_.size(), format, values);
    return 1;
  }

  static tmsize_t read(thandle_t handle, void* target, tmsize_t bytes) {
    TiffFile& file = self(handle);
    const auto rest = file.content_.subspan(std::min<size_t>(file.position_, file.content_.size()));
    const size_t count = std::min(to_size(bytes), rest.size());
    std::copy_n(rest.data(), count, static_cast<uint8_t*>(target));
    file.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static tmsize_t write(thandle_t handle, void* source, tmsize_t bytes) try {
    TiffFile& file = self(handle);
    file.written_.resize(std::max<size_t>(file.written_.size(), file.position_ + to_size(bytes)));
    std::copy_n(static_cast<const uint8_t*>(source), bytes, file.written_.data() + file.position_);
    file.position_ += to_size(bytes);
    file.content_ = file.written_;
    return bytes;
  } catch (const std::bad_alloc&) {
    return -1;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    TiffFile& file = self(handle);
    return file.position_ = offset + (from == SEEK_SET ? 0 : from == SEEK_CUR ? file.position_ : file.content_.size());
  }

  std::span<const uint8_t> content_;
  std::vector<uint8_t> written_;
  toff_t position_ = 0;
  std::array<char, 200> message_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// What the pages of a TIFF stand for. ImageJ, OME-TIFF and tifffile say so in the first page's description.
struct TiffStack {
  /// `page_axes` counts those of a page's width, height and samples that exceed 1. Throws if the pages are in doubt.
  TiffStack(std::string_view description, int64_t pages, int64_t samples, int page_axes);

  int64_t page_of(int64_t plane, int64_t channel) const {
    return (plane / channel_step * channels + channel) * channel_step + plane % channel_step;
  }

  int64_t channels = 1;
  /// How many pages lie between two channels of a plane.
  int64_t channel_step = 1;
  /// Whether the planes run through both depth and time.
  bool has_several_volumes = false;
  /// The number of pages that the description claims.
  double claimed = 1;
};

inline bool is_imagej(std::string_view description) { return description.starts_with("ImageJ="); }
inline bool is_ome(std::string_view description) {
  return description.find("DimensionOrder=") != std::string_view::npos;
}

}  // namespace tarn
