// Each parser must read any bytes or throw an Error. The suite tries seeded damage; scripts/fuzz runs libFuzzer.

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>

#include "data/boxes/annotations.hpp"
#include "data/csv/table.hpp"
#include "data/files.hpp"
#include "data/images/image.hpp"
#include "data/pairs/masks.hpp"
#include "data/splits/held_out.hpp"
#include "devices/host_backend.hpp"
#include "formats/hub.hpp"
#include "support/hub.hpp"
#include "support/outlines.hpp"
#include "support/poses.hpp"
#include "support/shapes.hpp"
#include "support/tones.hpp"
#include "system/linux/cgroups.hpp"

#ifdef TARN_HAS_IMAGES
#include <webp/encode.h>

#include "data/tiff_files.hpp"
#endif

namespace tarn::test {
namespace {

struct Parser {
  std::string name;
  /// Valid inputs.
  std::vector<std::string> seeds;
  std::function<void(const std::string& bytes)> read;
};

/// Lets a model be built, and refuses the large ones, which are valid but slow.
class SmallBackend : public HostBackend {
 public:
  std::string description() const override { return "small"; }
  void* allocate(size_t bytes) override {
    if (bytes > 1 << 16) throw Error("too large for this test");
    return HostBackend::allocate(bytes);
  }
  std::unique_ptr<Plan> plan(Graph /*graph*/) override { throw std::logic_error("building a model ran an operation"); }
};

const Device& small_device() {
  static const Device small = adopt_backend(std::make_unique<SmallBackend>());
  return small;
}

/// Loads `bytes` as the file `name`, beside `others`, and reads every sample.
void read_data(const std::string& name, const std::string& bytes, const std::map<std::string, std::string>& others,
               const std::string& keys) {
  const DataFolder folder;
  folder.write("data/" + name, bytes);
  for (const auto& [other, content] : others) folder.write("data/" + other, content);
  const Data data = load_data(folder.config(keys));
  for (const auto& split : {data.train, data.test}) {
    if (split == nullptr) continue;
    values_of(*split);
    split->place_of(split->size() - 1);
    split->target_size() > 0 ? void(targets_of(*split)) : void(labels_of(*split));
  }
}

/// The same bytes stand for each of the files. The reader never throws: it refuses them by finding no limit.
void read_cgroups(const std::string& bytes) {
  const TemporaryFolder root;
  for (const char* file :
       {"proc/self/cgroup", "proc/self/mountinfo", "sys/fs/cgroup/cpu.max", "sys/fs/cgroup/cpuset.cpus.effective"}) {
    root.write(file, bytes);
  }
  root.write("c d/b/cpu.max", "1 1");
  if (read_cgroup_limits(root.path()).cores == INT64_MAX) throw Error("no limit");
}

/// The first byte says which of two files the rest stands for.
Parser paired_files(const std::string& name, const std::array<std::pair<std::string, std::string>, 2>& files) {
  return {name, {"0" + files[0].second, "1" + files[1].second}, [=](const std::string& bytes) {
            if (bytes.empty()) return;
            const size_t which = static_cast<size_t>(bytes[0]) % 2;
            read_data(files.at(which).first, bytes.substr(1), {files.at(1 - which)}, "path = 'data'");
          }};
}

std::unique_ptr<Network> built(const std::string& text, const Device& on) {
  auto network = std::make_unique<Network>(config_of(text));
  network->build(network->sample_shape().batched(2), on);
  return network;
}

void read_model(const std::string& text) {
  const auto sized = built(text, small_device());
  int64_t elements = sized->sample_shape().elements();
  for (size_t i = 0; i < sized->size(); ++i) elements += sized->output_shape(i).elements();
  if (elements > 2000) return;
  const auto network = built(text, device());
  const Tensor x = random_tensor(network->sample_shape().batched(2));
  Step(device(), [&] {
    Tensor y = network->forward(x);
    const Tensor slopes = network->backward(y);
    return slopes ? slopes : y;
  }).run();
}

std::vector<std::string> model_seeds(bool only_imported = false) {
  const Setting file = config_of(read_file(TARN_SOURCE_DIR "/tests/onnx/layer_cases.toml"));
  std::vector<std::string> seeds;
  for (const Setting& model : items_of(file["cases"])) {
    if (only_imported && model["unread"]) continue;
    seeds.push_back("[model]\ninput = " + model["input"].str() + "\nlayers = " + model["layers"].str());
  }
  return seeds;
}

Parser safetensors_parser() {
  const TemporaryFolder folder;
  const Array labels({2}, std::vector<int64_t>{0, 1});
  write_safetensors(folder / "data", {{{"x", random_array({2, 1, 2, 2})}, {"y", labels}}, {{"key", "value"}}});
  save_model(*built(model_seeds().front(), device()), {.class_names = {"a", "b"}}, folder / "model");
  return {"safetensors", {read_file(folder / "data"), read_file(folder / "model")}, [](const std::string& bytes) {
            const TemporaryFolder other;
            const auto path = other.write("file", bytes);
            error_of([&] { load_model(path, small_device()); });
            error_of([&] { read_data("train.safetensors", bytes, {}, "path = 'data/train.safetensors'"); });
            read_safetensors(path);
          }};
}

Parser features_parser() {
  const TemporaryFolder folder;
  save_features({random_array({2, 3}), {"a.png", "b.png"}, "model"}, folder / "file");
  return {"features", {read_file(folder / "file")}, [](const std::string& bytes) {
            const TemporaryFolder other;
            const Features features = load_features(other.write("file", bytes));
            nearest(features, features, 2, device());
          }};
}

void read_hub_config(const std::string& bytes) {
  const TemporaryFolder folder;
  folder.write("config.json", bytes);
  const HubModel model(encode(path_text(folder.path())));
}

void read_signal_table(const std::string& bytes) {
  const TemporaryFolder folder;
  folder.write("t.csv", bytes);
  load_data(parse_config("task = 'segment'\nmodel.input = ['channels', 2]\ndata = { path = 't.csv', stretches = 2 }",
                         folder / "run.toml"));
}

void read_table(const std::string& bytes) {
  const TemporaryFolder folder;
  const auto path = folder.write("t.csv", bytes);
  const auto read = [&](const DataOptions& request, csv::Table::Use use, bool regression) {
    const Preprocessing options(request);
    const csv::Table table(path, options, use, regression);
    BadItems bad(options.skip_bad);
    table.value_names();
    table.read(bad, [&](const csv::Table::Sample& sample) {
      if (sample.values.size() != table.value_count()) throw std::logic_error("a row has the wrong length");
      return true;
    });
  };
  using enum csv::Table::Use;
  error_of([&] { read({.skip_bad = true, .label = {{.position = 0}, {.position = -1}}}, Training, true); });
  error_of([&] { read({.shape = {2}, .skip_bad = true, .ignore = {{"id"}}, .columns = {"a", "b"}}, Testing, false); });
  error_of([&] { read({.shape = {2}, .skip_bad = true, .header = true, .decimal = ","}, Prediction, false); });
  read({}, Training, false);
  // Writing the cache waits for the clock, so only some inputs go all the way.
  if (bytes.size() % 16 == 0) read_data("t.csv", bytes, {}, "path = 'data/t.csv'");
}

void read_pixels(const std::string& bytes) {
  for (const ImageUse use : {ImageUse::Picture, ImageUse::Mask}) {
    const Image image = decode_image({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}, use);
    REQUIRE(std::ssize(image.pixels) == image.pixel_count() * image.channels * tarn::bytes_of(image.type));
    if (use == ImageUse::Mask && image.pixel_count() < 1 << 16) error_of([&] { MaskSurvey(as_mask(image), "mask"); });
  }
  const TemporaryFolder folder;
  error_of([&] { read_image(folder.write("image", bytes)); });
}

void read_array_pixels(const std::string& bytes) {
  const TemporaryFolder folder;
  MaskSurvey(read_image_file(folder.write("a.npy", bytes), Preprocessing(DataOptions{.shape = {1, 2, 2}}), 1).image,
             "mask");
}

#ifdef TARN_HAS_IMAGES
std::vector<Parser> codec_parsers() {
  const auto text = [](const std::vector<uint8_t>& bytes) { return std::string(bytes.begin(), bytes.end()); };
  Image mask = Image::blank({1, 2, 3}, 1);
  mask.palette = {0x102030, 0xffffff};
  const Image deep = Image::blank({1, 2, 2}, 3, PixelType::Bits16);
  const auto webp = [&](const auto& encode, auto... quality) {
    uint8_t* bytes = nullptr;
    const size_t size = encode(deep.pixels.data(), 2, 2, 8, quality..., &bytes);
    std::string file(bytes, bytes + size);
    WebPFree(bytes);
    return file;
  };
  return {
      {"png", {text(encode_png(mask)) + "ignored", text(encode_png(deep)) + "ignored"}, read_pixels},
      {"tiff",
       {text(encode_tiff(deep)), text(encode_tiff(mask)),
        text(encode_tiff(Image::blank({2, 2, 2}, 1, PixelType::Float))),
        tiff_stack("<OME DimensionOrder='XYZCT' SizeC='2' SizeZ='2'><TiffData IFD='2' FirstC='1'/>", 4),
        tiff_stack("ImageJ=1.54\nchannels=2\n", 2),
        tiff_of({{"abc", {{TIFFTAG_BITSPERSAMPLE, 12}}, {{TIFFTAG_GDAL_NODATA, "7"}}}}),
        tiff_stack(R"({"shape": [2, 2, 1, 1], "axes": "CZYX"})", 4)},
       read_pixels},
      {"webp",
       {webp(WebPEncodeLosslessRGBA) + "EXIF" + bytes_of({8}) + "II*" + std::string(5, 0), webp(WebPEncodeRGB, 80.0F)},
       read_pixels}};
}
#endif

void read_label_table(const std::string& bytes) {
  const DataFolder folder;
  for (const std::string name : {"a", "b"}) folder.write("images/" + name + ".bmp", grey_bmp(1, name));
  folder.write("labels.csv", bytes);
  Setting config = folder.config("path = 'images'\ntargets = 'labels.csv'\nshape = [1, 1, 1]");
  error_of([&] { load_data(config); });
  config.set("task", encode(std::string("multilabel")));
  load_data(config);
}

#ifdef TARN_HAS_BOXES
std::vector<Parser> box_parsers() {
  const auto paint = [](const std::vector<Annotation>& images) {
    std::array<bool, 64> pixels{};
    for (const Annotation& image : images) {
      for (const Outline& outline : image.outlines)
        outline.for_each_pixel({1, 8, 8}, [&](int64_t pixel) { pixels.at(to_size(pixel)) = true; });
    }
  };
  const auto reading = [](auto parse) { return [parse](const std::string& bytes) { parse(bytes, "file"); }; };
  return {
      {"voc", {voc_file(shapes_in(0))}, reading(parse_voc)},
      {"yolo",
       {yolo_file(shapes_in(0)), "0 0.1 0.1 0.5 0.1 0.3 0.9\r\n"},
       reading([](const std::string& text, const char* source) { parse_yolo(text, source, false); })},
      {"names", {"ant\r\nbee\ncow\n\n"}, reading(parse_name_lines)},
      {"coco", {coco_file(2)}, reading([](const std::string& text, const char* source) { parse_coco(text, source); })},
      {"coco_poses", {coco_poses(2)}, reading([](const std::string& text, const char* source) {
         parse_coco(text, source, Annotated::Keypoints);
       })},
      {"coco_outlines",
       {coco_outlines(2), R"({"images": [{"id": 1, "file_name": "a"}], "categories": [{"id": 1, "name": "a"}],
          "annotations": [{"image_id": 1, "category_id": 1, "segmentation": {"size": [3, 4], "counts": "142M2"}}]})"},
       reading([=](const std::string& text, const char* source) {
         paint(parse_coco(text, source, Annotated::Outlines).images);
       })},
      {"labelme",
       {labelme_file(0),
        R"({"shapes": [{"label": "a", "points": [[1, 2], [3, 4]], "shape_type": "circle", "group_id": 1},
          {"label": "a", "points": [[1, 2]], "shape_type": "point"}]})"},
       reading([=](const std::string& text, const char* source) {
         paint({parse_labelme(text, source, Annotated::Outlines)});
       })},
      {"cvat",
       {cvat_file(2),
        R"(<annotations><track label="a"><mask frame="0" rle="1, 2, 1" left="1" top="1" width="2" height="2"/>
          <ellipse frame="1" cx="3" cy="4" rx="2" ry="1" rotation="9"/><skeleton frame="2"><points label="b" points="1,2"/></skeleton></track></annotations>)"},
       reading([=](const std::string& text, const char* source) { paint(parse_cvat(text, source).images); })},
      {"yolo_poses", {yolo_pose(0), yolo_pose(3)}, reading([](const std::string& text, const char* source) {
         parse_yolo_poses(text, source, 0);
       })},
      {"deeplabcut",
       {deeplabcut_table({0, 3}), "individuals;;a;a;a\nbodyparts;;b;b;b\ncoords;;x;y;likelihood\nc;d;1,5;NaN;1\n"},
       reading(parse_deeplabcut)},
      {"yaml",
       {"kpt_shape: [2, 3]\nkpt_names:\n  0: [a, b]\n", "names: [a, 'b c']\n",
        "path: a\ntrain: [b]\nval: c\nnames:\n  0: a\n  1: b\n"},
       reading(parse_name_yaml)}};
}
#endif

#ifdef TARN_HAS_AUDIO
Parser sound_parser() {
  Parser parser{"sound", {}, [](const std::string& bytes) {
                  const TemporaryFolder folder;
                  resample(read_sound(folder.write("sound", bytes)), 4000);
                }};
  const TemporaryFolder folder;
  for (const int format :
       {SF_FORMAT_WAV | SF_FORMAT_PCM_16, SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_FLAC | SF_FORMAT_PCM_16}) {
    write_sound(folder / "sound", tone(440, 8000, 0.004), format, 2);
    parser.seeds.push_back(read_file(folder / "sound"));
  }
  // A WAV whose header was never finished.
  parser.seeds.insert(parser.seeds.begin() + 1,
                      std::string(parser.seeds.front()).replace(4, 4, 4, 0).replace(40, 4, 4, 0));
  return parser;
}
#endif

std::vector<Parser> parsers() {
  const std::string pixels = "abcdefghijkl";
  std::vector<Parser> all{
      paired_files("idx", {{{"train-images-idx3-ubyte", idx_file({3, 2, 2}, pixels)},
                            {"train-labels-idx1-ubyte", idx_file({3}, {0, 1, 1})}}}),
      paired_files("npy", {{{"X_train.npy", npy_file("|u1", "3, 2, 2", pixels, true)},
                            {"y_train.npy", npy_file(">i2", "3,", bytes_of<int16_t>({0, 1, 1}, true))}}}),
      {"npz",
       {npz_file({{"x", npy_file("|u1", "3, 4", pixels)}, {"y", npy_file("<U1", "3,", bytes_of<int>({97, 233, 97}))}}),
        npz_file({{"x", npy_file("|u1", "2, 6", pixels)}, {"y", npy_file("|b1", "2, 2", {1, 0, 0, 1})}}, false)},
       [](const std::string& bytes) { read_data("d.npz", bytes, {}, "path = 'data'"); }},
      safetensors_parser(),
      features_parser(),
      {"hub", {hub_config("resnet18", R"("global_pool": "avg", "label_names": ["a"])")}, read_hub_config},
      {"identities", {identities_text({1, UINT64_MAX})}, [](const std::string& text) { parse_identities(text); }},
      {"cgroups", {"0::/a/b\n1 2 0:3 /a /c\\040d rw - cgroup2 none rw\n", "0-3,8 100000\n"}, read_cgroups},
      {"csv",
       {"label,a,b\n0,1,2\n1,3.5,-4e1\n1,5,6\n",
        "\xEF\xBB\xBFTitle\r\n\r\nid;kind;x\r\n1;\"a;\"\"b\";1,5\r\n2;c;1.200,25\r\n", "0\t255\t3\n1\t0\t7\n"},
       read_table},
      {"signals", {"time,a,state\n0,1.5,x\n1,2.5,x\n2,3,y\n", "t;x;label\r\n0;1,5;1\r\n1;2;2\r\n"}, read_signal_table},
      {"bmp", {grey_bmp(2, "abcd"), bmp_file(3, 1, 1, {'\xa0', 0, 0, 0}, "abcdefgh")}, read_pixels},
      {"pixels", {npy_file("|u1", "1, 3, 4", pixels), npy_file(">i2", "2, 3", pixels, true)}, read_array_pixels},
      {"labels",
       {"file,tags\na.bmp,x y\nb.bmp,y\nb.bmp,x\n", "Title\r\nid;x;y\r\na;1;0\r\nb;0;1\r\n"},
       read_label_table},
      {"config", model_seeds(), read_model}};
#ifdef TARN_HAS_BOXES
  for (const Parser& parser : box_parsers()) all.push_back(parser);
#endif
#ifdef TARN_HAS_AUDIO
  all.push_back(sound_parser());
#endif
#ifdef TARN_HAS_IMAGES
  for (const Parser& parser : codec_parsers()) all.push_back(parser);
#endif
#ifdef TARN_HAS_ONNX
  Parser onnx{"onnx", {}, [](const std::string& bytes) { from_onnx(std::as_bytes(std::span(bytes)), small_device()); }};
  for (const std::string& model : model_seeds(true)) {
    const std::vector<std::byte> file = to_onnx(*built(model, device()));
    onnx.seeds.emplace_back(reinterpret_cast<const char*>(file.data()), file.size());
  }
  all.push_back(onnx);
#endif
  return all;
}

}  // namespace

TEST_CASE("every parser reads its seeds, and reads or refuses them when damaged") {
  for (const Parser& parser : parsers()) {
    INFO(parser.name);
    for (const std::string& seed : parser.seeds) CHECK(error_of([&] { parser.read(seed); }) == "");
    for (const std::string& seed : {parser.seeds.front(), parser.seeds.back()})
      check_survives_damage(seed, 150, parser.read);
  }
}

#ifdef TARN_FUZZ

extern "C" int LLVMFuzzerRunDriver(int* count, char*** arguments, int (*read)(const uint8_t*, size_t));

/// The words of a model's configuration and numbers near the limits, which changing bytes would rarely hit on.
std::string config_dictionary() {
  std::vector<std::string> words{"-1",
                                 "0",
                                 "1e308",
                                 "nan",
                                 "65536",
                                 "2147483647",
                                 "9223372036854775807",
                                 "true",
                                 "'same'",
                                 "[[1, 0], [0, -1]]",
                                 "name = 'a', ",
                                 "inputs = ['input', 'a'], ",
                                 "layers = "};
  for (const LayerType& type : layer_types()) {
    words.push_back("{ type = '" + type.name + "' }, ");
    type.show_options([&](const Schema& schema) {
      for (const Option& option : schema.options()) words.push_back(option.name() + " = 2, ");
    });
  }
  std::string text;
  for (const std::string& word : words) text += '"' + word + "\"\n";
  return text;
}

// TARN_FUZZ holds a parser's name, the corpus folder or a file to repeat, and libFuzzer's flags.
TEST_CASE("libFuzzer" * doctest::skip()) {
  const char* line = std::getenv("TARN_FUZZ");
  std::istringstream stream(line != nullptr ? line : "");
  std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  REQUIRE(words.size() >= 2);
  static const std::vector<Parser> all = parsers();
  static const auto parser = std::ranges::find(all, words[0], &Parser::name);
  REQUIRE(parser != all.end());
  for (size_t i = 0; std::filesystem::is_directory(words[1]) && i < parser->seeds.size(); ++i) {
    std::ofstream(words[1] + "/seed-" + std::to_string(i), std::ios::binary) << parser->seeds[i];
  }
  const TemporaryFolder folder;
  if (words[0] == "config") words.push_back("-dict=" + path_text(folder.write("words", config_dictionary())));
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  int count = static_cast<int>(pointers.size());
  char** arguments = pointers.data();
  CHECK(LLVMFuzzerRunDriver(&count, &arguments, [](const uint8_t* bytes, size_t size) noexcept {
          error_of([&] { parser->read({reinterpret_cast<const char*>(bytes), size}); });
          return 0;
        }) == 0);
}

#endif

}  // namespace tarn::test
