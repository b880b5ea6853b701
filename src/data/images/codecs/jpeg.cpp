#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>

// These need <cstdio> before them, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "data/images/image.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// A small progressive file can otherwise ask for hours of work.
constexpr int kMaxScans = 200;

/// libjpeg reports errors by a long jump, so all that has a destructor lives here and not in the frames it leaves.
class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = warn;
    progress_.progress_monitor = limit_scans;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  Decoded read(std::span<const uint8_t> file) {
    if (setjmp(exit_) != 0) fail("damaged JPEG: {}", message_.data());
    decode(file);
    return std::move(image_);
  }

 private:
  static JpegReader& owner(j_common_ptr info) { return *static_cast<JpegReader*>(info->client_data); }

  [[noreturn]] static void stop(j_common_ptr info) {
    info->err->format_message(info, owner(info).message_.data());
    std::longjmp(owner(info).exit_, 1);
  }

  /// libjpeg only warns of missing pixels, and fills them with grey. Some other warnings are common in sound files.
  static void warn(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                          code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) stop(info);
  }

  static void limit_scans(j_common_ptr info) {
    JpegReader& reader = owner(info);
    if (reader.info_.input_scan_number <= kMaxScans) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "more scans than the limit of %d", kMaxScans);
    std::longjmp(reader.exit_, 1);
  }

  void decode(std::span<const uint8_t> file) {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, file.data(), static_cast<uint32_t>(file.size()));
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&info_, TRUE);
    image_.set_size(info_.image_width, info_.image_height, info_.num_components);
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::span<const uint8_t> data(marker->data, marker->data_length);
      if (data.size() > kExifPrefix.size() && std::memcmp(data.data(), kExifPrefix.data(), kExifPrefix.size()) == 0) {
        image_.orientation = exif_orientation(data);
        break;
      }
    }
    if (info_.out_color_space == JCS_UNKNOWN) fail("a JPEG with {} channels is not supported", info_.num_components);
    jpeg_start_decompress(&info_);
    while (info_.output_scanline < info_.output_height) {
      uint8_t* row = image_.add_row();
      jpeg_read_scanlines(&info_, &row, 1);
    }
    if (info_.out_color_space == JCS_CMYK) convert_inks();
  }

  /// Files store each ink inverted, as Photoshop began to.
  void convert_inks() {
    size_t size = 0;
    for (size_t at = 0; at < image_.pixels.size(); at += 4) {
      const int light = image_.pixels[at + 3];
      for (size_t c = 0; c < 3; ++c) {
        image_.pixels[size++] = static_cast<uint8_t>((image_.pixels[at + c] * light + 127) / 255);
      }
    }
    image_.pixels.resize(size);
    image_.set_size(image_.width, image_.height, 3);
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  Decoded image_;
};

}  // namespace

void require_image_decoders() {}

Decoded decode_jpeg(std::span<const uint8_t> file, ImageUse /*use*/) {
  Decoded image = JpegReader().read(file);
  image.is_lossy = true;
  return image;
}

}  // namespace tarn
