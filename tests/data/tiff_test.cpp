// TIFF as microscopes, cameras and map programs write it.
#ifdef TARN_HAS_IMAGES

#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <cmath>

#include "data/images/image.hpp"
#include "data/tiff_files.hpp"

namespace tarn::test {
namespace {

Floats numbers_in(const Image& image) {
  Floats all;
  for (int64_t at = 0; at < image.pixel_count() * image.channels; ++at) all.push_back(image.at(at));
  return all;
}

struct TiffFolder : TemporaryFolder {
  Floats picture(const std::vector<TestPage>& pages, int64_t channels = 0, const char* background = "white") const {
    return numbers_in(read_picture(write("a.tif", tiff_of(pages)), channels, background));
  }
  Floats mask(const TestPage& page) const { return numbers_in(read_mask(write("a.tif", tiff_of({page})))); }
  Image stack(const std::string& description, char pages, const std::vector<int64_t>& shape = {1, 1, 1}) const {
    return read_image_file(write("a.tif", tiff_stack(description, pages)), Preprocessing(DataOptions{.shape = shape}),
                           0)
        .image;
  }
};

}  // namespace

TEST_CASE_FIXTURE(TiffFolder, "a TIFF may be big-endian and signed, in tiles, with its channels apart") {
  TIFF* file = TIFFOpen(path_text(path() / "a.tif").c_str(), "wb");
  for (const auto& [tag, value] : std::map<uint32_t, int>{{TIFFTAG_IMAGEWIDTH, 20},
                                                          {TIFFTAG_IMAGELENGTH, 18},
                                                          {TIFFTAG_BITSPERSAMPLE, 16},
                                                          {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB},
                                                          {TIFFTAG_SAMPLESPERPIXEL, 3},
                                                          {TIFFTAG_PLANARCONFIG, PLANARCONFIG_SEPARATE},
                                                          {TIFFTAG_TILEWIDTH, 16},
                                                          {TIFFTAG_TILELENGTH, 16},
                                                          {TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_INT}})
    TIFFSetField(file, tag, value);
  const auto value_at = [](int x, int y, int channel) { return static_cast<int16_t>(x + 20 * y - 1000 * channel); };
  for (int tile = 0; tile < 12; ++tile) {
    std::array<int16_t, 256> numbers{};
    for (int at = 0; at < 256; ++at)
      numbers.at(static_cast<size_t>(at)) = value_at(tile % 2 * 16 + at % 16, tile / 2 % 2 * 16 + at / 16, tile / 4);
    TIFFWriteEncodedTile(file, static_cast<uint32_t>(tile), numbers.data(), sizeof(numbers));
  }
  TIFFClose(file);
  const Image image = read_image(path() / "a.tif");
  REQUIRE(image.size() == SpatialSize{1, 18, 20});
  int wrong = 0;
  for (int at = 0; at < 18 * 20 * 3; ++at)
    wrong += image.at(at) == static_cast<float>(value_at(at / 3 % 20, at / 60, at % 3)) ? 0 : 1;
  CHECK(wrong == 0);
}

#ifndef _WIN32
TEST_CASE_FIXTURE(TiffFolder, "a TIFF costs no memory for rows that only its header claims") {
  TIFF* file = TIFFOpen(path_text(path() / "a.tif").c_str(), "w");
  for (const auto& [tag, value] : std::map<uint32_t, int>{{TIFFTAG_IMAGEWIDTH, 60'000},
                                                          {TIFFTAG_IMAGELENGTH, 1},
                                                          {TIFFTAG_BITSPERSAMPLE, 8},
                                                          {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK},
                                                          {TIFFTAG_SAMPLESPERPIXEL, 10'000},
                                                          {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG}})
    TIFFSetField(file, tag, value);
  std::vector<uint8_t> few(8);
  TIFFWriteRawStrip(file, 0, few.data(), std::ssize(few));
  TIFFClose(file);
  const auto peak_kilobytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const int64_t before = peak_kilobytes();
  CHECK_FAILS("damaged TIFF: Read error", read_image(path() / "a.tif"));
  CHECK(peak_kilobytes() - before < 500'000);
}
#endif

TEST_CASE_FIXTURE(TiffFolder, "packed values keep their counts") {
  CHECK(picture({{"\xab\xc1\x23", {{TIFFTAG_BITSPERSAMPLE, 12}}}}) == Floats{0xabc, 0x123});
  CHECK(read_image(path() / "a.tif").type == PixelType::Bits16);
  CHECK(picture({{"\xff\xc0\x10", {{TIFFTAG_BITSPERSAMPLE, 10}}}}) == Floats{1023, 1});
  CHECK(picture({{"\xff\xf8", {{TIFFTAG_BITSPERSAMPLE, 14}, {TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_INT}}}}) == Floats{-2});
  CHECK(picture({{"\x2f", {{TIFFTAG_BITSPERSAMPLE, 4}}}}) == Floats{34, 255});
  CHECK(mask({"\x2f", {{TIFFTAG_BITSPERSAMPLE, 4}}}) == Floats{2, 15});
  CHECK_FAILS("this kind of TIFF is not read", picture({{"abc", {{TIFFTAG_BITSPERSAMPLE, 24}}}}));
}

TEST_CASE_FIXTURE(TiffFolder, "a tile may be far larger than its image") {
  const TestPage page{std::string(32768, 7),
                      {{TIFFTAG_IMAGEWIDTH, 2}, {TIFFTAG_TILEWIDTH, 2048}, {TIFFTAG_TILELENGTH, 16}}};
  CHECK(picture({page}) == Floats{7, 7});
}

TEST_CASE_FIXTURE(TiffFolder, "previews are passed over, and other odd pages refused") {
  const TestPage whole{{1, 2, 3, 4}};
  CHECK(picture({{{9}, {{TIFFTAG_SUBFILETYPE, FILETYPE_REDUCEDIMAGE}}}, whole}) == Floats{1, 2, 3, 4});
  CHECK(picture({{{9}, {{TIFFTAG_SUBFILETYPE, FILETYPE_REDUCEDIMAGE}, {TIFFTAG_SUBIFD, 1}}}, whole}) ==
        Floats{1, 2, 3, 4});
  CHECK(picture({whole, {{9, 9}}, whole}) == Floats{1, 2, 3, 4, 1, 2, 3, 4});
  CHECK_FAILS("its pages differ in size", picture({whole, {{9, 9, 9}}}));
}

TEST_CASE_FIXTURE(TiffFolder, "pages are channels where ImageJ, OME or tifffile says so") {
  const auto ome = [](const std::string& order, const std::string& rest = "") {
    return "<OME><Pixels DimensionOrder='" + order + "' SizeC='2' SizeZ='3' SizeT='1'>" + rest;
  };
  for (const std::string& description :
       Names{"ImageJ=1.54\nchannels=2\nslices=3\n", ome("XYCZT"), R"({"shape": [3, 2, 1, 1], "axes": "ZCYX"})"}) {
    CHECK(stack(description, 6).channels == 2);
    CHECK(numbers_in(stack(description, 6)) == Floats{0, 1, 2, 3, 4, 5});
    CHECK_FAILS("its 4 pages are not the 2 grey channels", stack(description, 4));
  }
  CHECK(numbers_in(stack(ome("XYZCT"), 6)) == Floats{0, 3, 1, 4, 2, 5});
  CHECK(stack(ome("XYZCT", "<UUID FileName='other.ome.tif'/>"), 3).planes == 3);
  CHECK_FAILS("do not follow its DimensionOrder", stack(ome("XYZCT", "<TiffData FirstC='1' IFD='1'/>"), 6));
  CHECK(stack(R"({"shape": [6, 1, 1]})", 6).planes == 6);
  CHECK_FAILS("does not say which has the channels", stack(R"({"shape": [3, 2, 1, 1]})", 6));
  CHECK(stack("ImageJ=1.54\nslices=3\nframes=2\n", 6).planes == 6);
  CHECK_FAILS("its pages are channels", stack("ImageJ=1.54\nchannels=6\n", 6, {1, 1, 1, 1}));
  CHECK_FAILS("volumes at several times", stack("ImageJ=1.54\nslices=3\nframes=2\n", 6, {1, 1, 1, 1}));
  CHECK_FAILS("a stack of 3 images with only one page", stack("ImageJ=1.54\nslices=3\n", 1));
}

TEST_CASE_FIXTURE(TiffFolder, "a lookup table only tints counts") {
  const TestPage green{.row = {10, 100}, .tint = 0x00ff00};
  CHECK(picture({green}) == Floats{10, 100});
  CHECK(picture({green}, 1) == Floats{10, 100});
  CHECK(picture({green}, 3) == Floats{0, 10, 0, 0, 100, 0});
}

TEST_CASE_FIXTURE(TiffFolder, "white at zero inverts pictures and scanned bitmaps, but not labels") {
  TestPage page{{0, 2}, {{TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE}}};
  CHECK(picture({page}) == Floats{255, 253});
  CHECK(mask(page) == Floats{0, 2});
  page.row = "\x80";
  page.tags.insert({{TIFFTAG_BITSPERSAMPLE, 1}, {TIFFTAG_IMAGEWIDTH, 2}});
  CHECK(mask(page) == Floats{0, 255});
  page.texts[TIFFTAG_SOFTWARE] = "tifffile.py";
  CHECK(mask(page) == Floats{255, 0});
}

TEST_CASE_FIXTURE(TiffFolder, "a band that is marked as opacity is asked whether it is") {
  TestPage page{{1, 2, 3, 51, 4, 5, 6, 102},
                {{TIFFTAG_SAMPLESPERPIXEL, 4},
                 {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB},
                 {TIFFTAG_EXTRASAMPLES, EXTRASAMPLE_UNASSALPHA}}};
  CHECK(picture({page}, 0, "black") == Floats{0, 0, 1, 2, 2, 2});
  page.texts[TIFFTAG_SOFTWARE] = "tifffile.py";
  CHECK(picture({page}) == Floats{1, 2, 3, 51, 4, 5, 6, 102});
  CHECK_FAILS("is marked as opacity, but holds data", picture({page}, 3));
  CHECK(picture({page}, 3, "ignore") == Floats{1, 2, 3, 4, 5, 6});
  page.tags[TIFFTAG_EXTRASAMPLES] = EXTRASAMPLE_ASSOCALPHA;
  CHECK(picture({page}, 0, "black") == Floats{1, 2, 3, 4, 5, 6});
  page.tags[TIFFTAG_EXTRASAMPLES] = EXTRASAMPLE_UNASSALPHA;
  page.row = {1, 2, 3, -1, 4, 5, 6, 0};
  CHECK(picture({page}) == Floats{1, 2, 3, 255, 255, 255});
}

TEST_CASE_FIXTURE(TiffFolder, "a no-data value is refused in a picture, and is NaN in a mask") {
  const auto heights = [](float odd, const char* declared) {
    TestPage page{bytes_of({1000.0F, 1010.0F, odd}),
                  {{TIFFTAG_BITSPERSAMPLE, 32}, {TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP}}};
    if (declared != nullptr) page.texts[TIFFTAG_GDAL_NODATA] = declared;
    return page;
  };
  CHECK(picture({heights(5, "-500")}) == Floats{1000, 1010, 5});
  CHECK_FAILS("a.tif: it holds the no-data value -500", picture({heights(-500, "-500")}));
  CHECK_FAILS("the no-data value 0", picture({heights(0, "0")}));
  CHECK_FAILS("the no-data value -9999", picture({heights(-9999, nullptr)}));
  CHECK_FAILS("the no-data value", picture({heights(-3.4e38F, nullptr)}));
  CHECK_FAILS("pixels that have no data", picture({heights(NAN, "nan")}));
  CHECK_FAILS("the no-data value -32768",
              read_image_file(write("a.npy", npy_file("<i2", "2,", bytes_of<int16_t>({7, -32768}))),
                              Preprocessing(DataOptions{.shape = {1, 2}}), 1));
  const TestPage bordered{.row = {0, 1, 9}, .texts = {{TIFFTAG_GDAL_NODATA, "9"}}};
  CHECK(picture({bordered}) == Floats{0, 1, 9});
  CHECK(std::isnan(mask(bordered).at(2)));
  CHECK(mask({.row = {0, 1}, .texts = {{TIFFTAG_GDAL_NODATA, "0"}}}) == Floats{0, 1});
}

}  // namespace tarn::test

#endif
