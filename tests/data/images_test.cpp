#include "data/files.hpp"

#ifdef TARN_HAS_IMAGES

#include <jpeglib.h>
#include <webp/encode.h>
#include <zlib.h>

#include "data/images/image.hpp"

namespace tarn::test {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<uint8_t>;

std::string png_chunk(const std::string& type, const std::string& content) {
  const std::string body = type + content;
  const auto sum = static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
  return bytes_of({static_cast<uint32_t>(content.size())}, true) + body + bytes_of({sum}, true);
}

/// `rows` include their filter bytes.
std::string png_file(int width, int height, char bits, char colour, const Bytes& rows, const std::string& chunks = "",
                     char interlaced = 0) {
  const auto bytes = static_cast<uInt>(rows.size());
  uLongf size = compressBound(bytes);
  std::string packed(size, 0);
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, rows.data(), bytes);
  return "\x89PNG\r\n\x1a\n" +
         png_chunk("IHDR", bytes_of({width, height}, true) + std::string{bits, colour, 0, 0, interlaced}) + chunks +
         png_chunk("IDAT", packed.substr(0, size)) + png_chunk("IEND", "");
}

std::string exif_block(uint16_t orientation, bool big_endian) {
  return (big_endian ? "MM" : "II") + bytes_of<uint16_t>({42}, big_endian) + bytes_of({8}, big_endian) +
         bytes_of<uint16_t>({1, 0x112, 3}, big_endian) + bytes_of({1}, big_endian) +
         bytes_of<uint16_t>({orientation, 0}, big_endian);
}

/// 8 by 16 pixels, of which the upper half has `colour` and the lower half zeros.
std::string jpeg_file(const Bytes& colour, bool progressive = false, const std::string& exif = "") {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  uint8_t* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_width = 8;
  info.image_height = 16;
  info.input_components = static_cast<int>(colour.size());
  info.in_color_space = colour.size() == 1 ? JCS_GRAYSCALE : colour.size() == 3 ? JCS_RGB : JCS_CMYK;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  info.comp_info[0].h_samp_factor = info.comp_info[0].v_samp_factor = 1;
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  const std::string marker = std::string("Exif\0\0", 6) + exif;
  jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const uint8_t*>(marker.data()),
                    static_cast<unsigned>(marker.size()));
  for (int y = 0; y < 16; ++y) {
    Bytes row;
    for (size_t i = 0; i < 8 * colour.size(); ++i) row.push_back(y < 8 ? colour[i % colour.size()] : 0);
    uint8_t* start = row.data();
    jpeg_write_scanlines(&info, &start, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(buffer, buffer + size);
  std::free(buffer);
  return file;
}

struct ImageFolder : DataFolder {
  Bytes decode(const std::string& file, const std::vector<int64_t>& shape, DataOptions options = {}) const {
    options.shape = shape;
    Floats sample(static_cast<size_t>(Shape(shape).elements()));
    write_sample(read_fitted(write("image", file), Preprocessing(options)), sample);
    for (float& value : sample) value *= 255;
    return Array({std::ssize(sample)}, sample).to_vector<uint8_t>();
  }

  void put(const std::string& name, char grey) const { write(name, grey_bmp(1, {grey})); }
  Data read(const std::string& keys = "") const { return load("path = 'set'\n" + keys, "[model]\ninput = [1, 1, 1]"); }
};

}  // namespace

TEST_CASE_FIXTURE(ImageFolder, "every kind of PNG and BMP gives its pixels") {
  const std::string palette = bytes_of({0x0000ff, 0xff0000});
  const std::vector<std::string> red_then_blue{
      png_file(2, 1, 8, 2, {0, 255, 0, 0, 0, 0, 255}),
      png_file(2, 1, 8, 2, {0, 255, 0, 0, 0, 0, 0, 255}, "", 1),
      png_file(2, 1, 16, 2, {0, 255, 255, 0, 9, 0, 0, 0, 0, 0, 0, 255, 200}),
      png_file(2, 1, 8, 6, {0, 255, 0, 0, 255, 0, 0, 255, 255}),
      png_file(2, 1, 1, 3, {0, 0x80}, png_chunk("PLTE", {0, 0, -1, -1, 0, 0})),
      bmp_file(2, 1, 24, {0, 0, -1, -1, 0, 0, 0, 0}),
      bmp_file(2, 1, 16, bytes_of<uint16_t>({0xf800, 0x1f}), bytes_of({0xf800, 0x7e0, 0x1f}), 3),
      bmp_file(2, 1, 4, {0x10, 0, 0, 0}, palette),
      bmp_file(2, 1, 8, {1, 1, 1, 0, 0, 1}, palette, 1),
      bmp_file(2, 1, 4, {2, 0x10, 0, 1}, palette, 2)};
  for (const std::string& file : red_then_blue) {
    CAPTURE((&file - red_then_blue.data()));
    CHECK(decode(file, {3, 1, 2}) == Bytes{255, 0, 0, 0, 0, 255});
    CHECK(decode(file, {1, 1, 2}) == Bytes{76, 29});
  }
  CHECK(decode(png_file(2, 1, 16, 0, {0, 0x80, 0x80, 1, 1}), {3, 1, 2}) == Bytes{128, 1, 128, 1, 128, 1});
  CHECK(decode(bmp_file(1, 2, 32, bytes_of({0, 0xffffff})), {1, 2, 1}) == Bytes{255, 0});
}

TEST_CASE_FIXTURE(ImageFolder, "an image that is written reads back the same, at every depth") {
  for (const PixelType type : {PixelType::Bits8, PixelType::Bits16, PixelType::Float}) {
    for (const auto& [file_name, planes, channels] :
         {std::tuple("a.png", 1, 1), {"b.png", 1, 3}, {"c.tif", 4, 3}, {"d.TIFF", 1, 5}}) {
      const std::string name = file_name;
      CAPTURE(name);
      Image image = Image::blank({planes, 5, 7}, channels, type);
      for (int64_t at = 0; at < image.pixel_count() * channels; ++at)
        image.set(at, image.white() * static_cast<float>(at) / 431);
      if (type == PixelType::Float && contains(name, "png")) {
        CHECK_FAILS("Use TIFF", write_image(path() / name, image));
        continue;
      }
      write_image(path() / name, image);
      const Image back = read_image(path() / name);
      CHECK(std::tuple(back.size(), back.channels, back.type) == std::tuple(image.size(), image.channels, type));
      CHECK(back.pixels == image.pixels);
    }
  }
}

TEST_CASE_FIXTURE(ImageFolder, "a WebP gives its pixels, and only a lossless one can be a mask") {
  const Bytes pixels{255, 0, 0, 0, 0, 255};
  uint8_t* bytes = nullptr;
  size_t size = WebPEncodeLosslessRGB(pixels.data(), 2, 1, 6, &bytes);
  CHECK(read_mask(write("a.webp", {bytes, bytes + size})).pixels == pixels);
  WebPFree(bytes);
  size = WebPEncodeRGB(pixels.data(), 2, 1, 6, 90, &bytes);
  CHECK(read_image(write("b.webp", {bytes, bytes + size})).width == 2);
  WebPFree(bytes);
  CHECK_FAILS("b.webp: a mask cannot have", read_mask(path() / "b.webp"));
  CHECK_FAILS("c.jpg: a mask cannot have JPEG's", read_mask(write("c.jpg", jpeg_file({255}))));
}

TEST_CASE_FIXTURE(ImageFolder, "a WebP is turned as its EXIF data says") {
  const Bytes pixels{255, 0, 0, 0, 0, 255};
  uint8_t* bytes = nullptr;
  const size_t size = WebPEncodeLosslessRGB(pixels.data(), 2, 1, 6, &bytes);
  const std::string picture(bytes + 12, bytes + size);
  WebPFree(bytes);
  for (const std::string& exif : {exif_block(8, false), std::string(kExifPrefix) + exif_block(8, true)}) {
    std::string body = "WEBPVP8X" + bytes_of({10, 8, 1}) + std::string(2, 0);
    body.append(picture).append("EXIF").append(bytes_of({static_cast<int>(exif.size())})).append(exif);
    const Image image = read_image(write("a.webp", "RIFF" + bytes_of({static_cast<int>(body.size())}) + body));
    CHECK(image.size() == SpatialSize{1, 2, 1});
    CHECK(image.pixels == Bytes{0, 0, 255, 255, 0, 0});
  }
}

TEST_CASE_FIXTURE(ImageFolder, "a mask keeps the numbers of its palette, whatever is transparent") {
  const std::string whites = png_chunk("PLTE", std::string(6, -1)) + png_chunk("tRNS", {0});
  const Image drawn = read_mask(write("a.png", png_file(2, 1, 8, 3, {0, 1, 0}, whites)));
  CHECK(drawn.pixels == Bytes{1, 0});
  CHECK(drawn.palette == std::vector<uint32_t>{0, 0xffffff});
  CHECK(read_mask(write("b.png", png_file(2, 1, 1, 0, {0, 0x80}, png_chunk("tRNS", {0, 1})))).pixels == Bytes{255, 0});
  CHECK(read_mask(write("c.bmp", bmp_file(2, 1, 4, {0x10, 0, 0, 0}, bytes_of({0xff0000, 0xff})))).pixels ==
        Bytes{1, 0});
}

TEST_CASE_FIXTURE(ImageFolder, "the opacity that reading removes is kept upright, and can be written again") {
  const Preprocessing options(DataOptions{.shape = {1, 2, 2}});
  const std::string turned = png_file(2, 1, 8, 4, {0, 100, 0, 100, 51}, png_chunk("eXIf", exif_block(8, true)));
  const Image alpha = read_image_file(write("a.png", turned), options, 1).alpha.value_or(Image());
  REQUIRE(alpha.size() == SpatialSize{1, 2, 1});
  CHECK(alpha.pixels == Bytes{51, 0});
  CHECK(!read_image_file(write("b.png", png_file(1, 1, 8, 4, {0, 100, 255})), options, 1).alpha);
  for (const auto& [name, channels] : {std::pair("c.png", 1), {"c.tif", 1}, {"d.png", 3}, {"d.tif", 3}}) {
    Image opacity = alpha;
    opacity.pixels[0] = 204;
    write_image(path() / name, with_alpha(Image::blank({1, 2, 3}, channels, PixelType::Bits16), opacity));
    const ImageFile back = read_image_file(path() / name, options, 0);
    CHECK(back.image.channels == channels);
    const Image kept = back.alpha.value_or(Image());
    REQUIRE(kept.pixel_count() == 6);
    CHECK(Floats{kept.at(2), kept.at(3)} == Floats{204 * 257, 0});
  }
  write_image(path() / "bands.tif", Image::blank({1, 2, 2}, 4));
  CHECK(read_image(path() / "bands.tif").channels == 4);
}

TEST_CASE_FIXTURE(ImageFolder, "16 bits stay 16 bits, also among images of 8") {
  put("set/a/1.bmp", 51);
  write("set/b/2.png", png_file(1, 1, 16, 0, {0, 0x1e, 0xf1}));
  const Floats values = values_of(*read().train);
  CHECK(values.at(0) == scaled({51}).at(0));
  CHECK(std::lround(values.at(1) * 65535) == 0x1ef1);
}

TEST_CASE("a padded frame is copied, and resized by either filter") {
  const Bytes frame{10, 30, 99, 50, 70};
  const Image image = Image::from_frame(frame, 2, 2, 1, 3);
  CHECK(image.pixels == Bytes{10, 30, 50, 70});
  CHECK(resize(image, 1, 1).pixels == Bytes{40});
  CHECK(resize(image, 4, 1, Filter::Nearest).pixels == Bytes{50, 50, 70, 70});
  CHECK_FAILS("cannot hold 3 rows", Image::from_frame(frame, 2, 3, 1));
}

TEST_CASE_FIXTURE(ImageFolder, "transparent pixels show the chosen background") {
  const std::string file = png_file(2, 1, 8, 4, {0, 100, 0, 100, 51});
  CHECK(decode(file, {1, 1, 2}) == Bytes{255, 224});
  CHECK(decode(file, {1, 1, 2}, {.alpha = "black"}) == Bytes{0, 20});
  CHECK(decode(file, {1, 1, 2}, {.alpha = "ignore"}) == Bytes{100, 100});
  // An opacity that is zero everywhere was not meant.
  CHECK(decode(png_file(2, 1, 8, 4, {0, 100, 0, 7, 0}), {1, 1, 2}) == Bytes{100, 7});
}

TEST_CASE_FIXTURE(ImageFolder, "grey, colour, progressive and CMYK JPEGs give their colour") {
  const auto check_colour = [&](const std::string& file, const Bytes& colour) {
    const Bytes sample = decode(file, {3, 16, 8});
    for (size_t c = 0; c < 3; ++c) CHECK(std::abs(sample[c * 128] - colour[c]) <= 2);
  };
  check_colour(jpeg_file({90}), {90, 90, 90});
  check_colour(jpeg_file({200, 100, 50}), {200, 100, 50});
  check_colour(jpeg_file({200, 100, 50}, true), {200, 100, 50});
  check_colour(jpeg_file({200, 100, 50, 153}), {120, 60, 30});
  CHECK(read_image(path() / "image").channels == 3);
  CHECK(read_image(path() / "image", 1).channels == 1);
}

TEST_CASE_FIXTURE(ImageFolder, "EXIF turns an image upright") {
  const std::vector<Bytes> upright{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
                                   {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3}, {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (uint16_t turn = 1; turn <= 8; ++turn) {
    const std::string file =
        png_file(3, 2, 8, 0, {0, 1, 2, 3, 0, 4, 5, 6}, png_chunk("eXIf", exif_block(turn, turn % 2)));
    CHECK(decode(file, {1, turn < 5 ? 2 : 3, turn < 5 ? 3 : 2}) == upright[turn - 1]);
  }
  const Bytes turned = decode(jpeg_file({255}, false, exif_block(6, true)), {1, 8, 16});
  CHECK(Bytes{turned[0], turned[15]} == Bytes{0, 255});
}

TEST_CASE_FIXTURE(ImageFolder, "images of another size are cropped, padded or stretched, without aliasing") {
  const std::string wide = grey_bmp(4, {10, 20, 30, 40, 50, 60, 70, 80});
  CHECK(decode(wide, {1, 2, 2}) == Bytes{20, 30, 60, 70});
  CHECK(decode(wide, {1, 4, 4}, {.resize = "pad"}) == Bytes{0, 0, 0, 0, 10, 20, 30, 40, 50, 60, 70, 80, 0, 0, 0, 0});
  // The weights are 3, 3 and 1 sevenths.
  CHECK(decode(wide, {1, 2, 2}, {.resize = "stretch"}) == Bytes{17, 33, 57, 73});
  CHECK(decode(wide, {1, 2, 4}, {.crop_fraction = 0.5}) == Bytes{10, 20, 30, 40, 50, 60, 70, 80});
  CHECK(decode(grey_bmp(3, {0, 0, 0, 0, 99, 0, 0, 0, 0}), {1, 1, 1}, {.crop_fraction = 0.3}) == Bytes{99});
  std::string stripes;
  for (int i = 0; i < 45 * 45; ++i) stripes += static_cast<char>(i % 2 * 100);
  for (const char* filter : {"bilinear", "bicubic"}) {
    CHECK(decode(grey_bmp(45, stripes), {1, 3, 3}, {.interpolation = filter}) == Bytes(9, 50));
  }
}

TEST_CASE_FIXTURE(ImageFolder, "Pillow's interpolations give the bytes that Pillow gives") {
  std::string noise;
  for (int i = 0; i < 9 * 7; ++i) noise += static_cast<char>(i * i * 37 + i * 11);
  const auto resized = [&](const char* filter) {
    return decode(grey_bmp(9, noise), {1, 3, 4}, {.resize = "stretch", .interpolation = filter});
  };
  CHECK(resized("pillow_bilinear") == Bytes{129, 161, 161, 129, 161, 140, 139, 132, 162, 90, 132, 81});
  CHECK(resized("pillow_bicubic") == Bytes{122, 170, 158, 128, 166, 144, 139, 134, 164, 81, 137, 77});
  const Bytes fitting =
      decode(grey_bmp(2, {0, 100, 0, 100}), {1, 2, 2}, {.crop_fraction = 0.5, .interpolation = "pillow_bilinear"});
  CHECK(fitting == Bytes{25, 75, 25, 75});
}

TEST_CASE_FIXTURE(ImageFolder, "damaged and huge images are refused") {
  CHECK_FAILS("image: its size, 20000x20000, is past the limit", decode(png_file(20000, 20000, 8, 0, {}), {1, 1, 1}));
  CHECK_FAILS("past the limit", decode(bmp_file(1, INT32_MIN, 24, ""), {1, 1, 1}));
  CHECK_FAILS("[1 or 3, height, width]", decode("", {2, 1, 1}));
  for (const std::string& file : {jpeg_file({9, 99, 199}, true, exif_block(6, false)), grey_bmp(2, "abcdefgh"),
                                  png_file(2, 1, 8, 0, {0, 1, 2}, png_chunk("tEXt", std::string(50, 'a'))),
                                  bmp_file(3, 2, 8, {0, 3, 0, 1, 0, 0, 0, 2, 0, 1, 0, 1}, bytes_of({1, 2}), 1)}) {
    for (size_t length = 0; length < file.size() - 2; ++length)
      CHECK_FAILS("image: ", decode(file.substr(0, length), {3, 2, 2}));
    check_survives_damage(file, 200, [&](const std::string& damaged) { decode(damaged, {3, 2, 2}); });
  }
}

TEST_CASE_FIXTURE(ImageFolder, "a folder's subfolders are its classes, and stray files are passed over") {
  const std::string markup = kIsWindows ? "&amp" : "<script>";
  put("set/train/b.PNG", 2), put("set/train/a.jpg", 1), put("set/train/deep/er/no extension", 3),
      put("set/" + markup + "/x.bmp", 4);
  for (const char* stray : {"train/.DS_Store", "train/._a.jpg", "train/Thumbs.db", "train/notes.txt", "logs/run.log"}) {
    write(std::string("set/") + stray, "BM is how this starts, but it is text");
  }
  put("set/.ipynb_checkpoints/a.png", 9), put("set/cover.png", 9);
  if (!kIsWindows) fs::create_directory_symlink(path() / "set/train", path() / "set/train/deep/loop");
  const Data data = read();
  CHECK(data.class_names == Names{markup, "train"});
  CHECK(values_of(*data.train) == scaled({4, 1, 2, 3}));
  CHECK(labels_of(*data.train) == Labels{0, 1, 1, 1});
  CHECK(data.train->place_of(2) == path() / "set/train/b.PNG");
  CHECK(has_note(data, "run.log and 1 more: not JPEG, PNG, BMP, TIFF or WebP"));
  CHECK(has_note(data, "cover.png: not in a class's folder"));
}

TEST_CASE_FIXTURE(ImageFolder, "a test folder takes the training folder's classes") {
  put("set/Train/cat/a.png", 1), put("set/Train/dog/a.png", 2), put("set/test/dog/a.png", 3);
  CHECK(labels_of(*read().test) == Labels{1});
  put("set/val/cat/a.png", 4);
  CHECK(labels_of(*read().test) == Labels{0});
  CHECK(labels_of(*read("test_path = 'set/test/'").test) == Labels{1});
  put("set/val/fox/a.png", 4);
  CHECK_FAILS(R"(fox/a.png: the label "fox" is not one of the classes)", read());
}

TEST_CASE_FIXTURE(ImageFolder, "a corrupt image is named, or skipped and counted") {
  put("set/a/good.png", 1);
  write("set/a/cut.jpg", jpeg_file({1}).substr(0, 300));
  write("set/a/page.png", "<html>");
  CHECK_FAILS("set/a/cut.jpg: damaged JPEG", read());
  for (int from_cache = 0; from_cache < 2; ++from_cache) {
    const Data data = read("skip_bad = true");
    CHECK(data.train->size() == 1);
    CHECK(data.skipped == 2);
    CHECK(has_note(data, "page.png: not a JPEG, PNG, BMP, TIFF or WebP image"));
  }
}

TEST_CASE_FIXTURE(ImageFolder, "the cache notices every change, and earlier data stays readable") {
  put("set/a/1.bmp", 1);
  const Data first = read();
  const auto time = fs::last_write_time(path() / "set/a/1.bmp");
  put("set/a/1.bmp", 2);
  fs::last_write_time(path() / "set/a/1.bmp", time);
  CHECK(values_of(*read().train) == scaled({2}));
  write("set/a/2.bmp", grey_bmp(3, {0, 70, 0}));
  CHECK(values_of(*read().train) == scaled({2, 70}));
  CHECK(values_of(*read("resize = 'stretch'").train) == scaled({2, 30}));
  fs::remove(path() / "set/a/1.bmp");
  CHECK(values_of(*read().train) == scaled({70}));
  fs::rename(path() / "set/a", path() / "set/b");
  CHECK(read().class_names == Names{"b"});
  CHECK(values_of(*first.train) == scaled({1}));
  CHECK_FAILS("lies inside the data folder",
              load_data(DataOptions{.path = path() / "set", .shape = {1, 1, 1}, .cache = path() / "set/cache"}));
}

TEST_CASE_FIXTURE(ImageFolder, "a folder with many names is read whole and in order") {
  constexpr int kFiles = 2000;
  put("0.bmp", 0), put("1.bmp", 1), put("2.bmp", 2);
  fs::create_directories(path() / "set/a");
  Floats expected;
  for (int i = 0; i < kFiles; ++i) {
    fs::create_hard_link(path() / (std::to_string(i % 3) + ".bmp"),
                         path() / "set/a" / (std::to_string(100000 + i) + ".bmp"));
    expected.push_back(static_cast<float>(i % 3));
  }
  CHECK(values_of(*read().train) == scaled(expected));
}

}  // namespace tarn::test

#else

TEST_CASE_FIXTURE(tarn::test::DataFolder, "a build without the decoders says so") {
  write("set/a/1.png", "");
  CHECK_FAILS("this build cannot read images", load("path = 'set'\nshape = [1, 1, 1]"));
}

#endif
