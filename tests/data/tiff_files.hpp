#pragma once

#include <tiffio.h>

#include "data/files.hpp"

namespace tarn::test {

/// One row of pixels with its tags. By default it is grey, of 8 bits, and as wide as the row is long.
struct TestPage {
  std::string row;
  std::map<uint32_t, int> tags{};
  std::map<uint32_t, std::string> texts{};
  /// If not zero, the palette rises evenly from black to this colour.
  uint32_t tint = 0;
};

inline std::string tiff_of(const std::vector<TestPage>& pages) {
  const TemporaryFolder folder;
  TIFF* const file = TIFFOpen(path_text(folder / "file").c_str(), "w");
  for (TestPage page : pages) {
    std::string name = "GDALNoDataValue";
    const TIFFFieldInfo no_data{TIFFTAG_GDAL_NODATA, -1, -1, TIFF_ASCII, FIELD_CUSTOM, 1, 0, name.data()};
    TIFFMergeFieldInfo(file, &no_data, 1);
    page.tags.insert({{TIFFTAG_IMAGELENGTH, 1},
                      {TIFFTAG_BITSPERSAMPLE, 8},
                      {TIFFTAG_SAMPLESPERPIXEL, 1},
                      {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG},
                      {TIFFTAG_PHOTOMETRIC, page.tint != 0 ? PHOTOMETRIC_PALETTE : PHOTOMETRIC_MINISBLACK}});
    page.tags.emplace(TIFFTAG_IMAGEWIDTH,
                      8 * std::ssize(page.row) / page.tags[TIFFTAG_BITSPERSAMPLE] / page.tags[TIFFTAG_SAMPLESPERPIXEL]);
    for (const auto& [tag, value] : page.tags) {
      const auto kind = static_cast<uint16_t>(value);
      const uint64_t later = 0;
      if (tag == TIFFTAG_SUBIFD) {
        TIFFSetField(file, tag, 1, &later);
      } else {
        tag == TIFFTAG_EXTRASAMPLES ? TIFFSetField(file, tag, 1, &kind) : TIFFSetField(file, tag, value);
      }
    }
    for (const auto& [tag, text] : page.texts) TIFFSetField(file, tag, text.c_str());
    std::array<uint16_t, 768> maps{};
    for (uint32_t at = 0; at < maps.size(); ++at)
      maps.at(at) = static_cast<uint16_t>(at % 256 * (page.tint >> (16 - at / 256 * 8) & 255) * 257 / 255);
    if (page.tint != 0) TIFFSetField(file, TIFFTAG_COLORMAP, maps.data(), &maps[256], &maps[512]);
    page.tags.contains(TIFFTAG_TILEWIDTH) ? TIFFWriteRawTile(file, 0, page.row.data(), std::ssize(page.row))
                                          : TIFFWriteRawStrip(file, 0, page.row.data(), std::ssize(page.row));
    TIFFWriteDirectory(file);
  }
  TIFFClose(file);
  return read_file(folder / "file");
}

/// Pages of one pixel each, whose value is the page's number.
inline std::string tiff_stack(const std::string& description, char pages) {
  std::vector<TestPage> all;
  all.reserve(static_cast<size_t>(pages));
  for (char page = 0; page < pages; ++page) all.push_back({{page}});
  all.front().texts[TIFFTAG_IMAGEDESCRIPTION] = description;
  return tiff_of(all);
}

}  // namespace tarn::test
