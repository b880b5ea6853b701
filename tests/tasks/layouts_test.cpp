// Folders as other tools lay them out: their own splits, their names and their units.

#include "data/files.hpp"
#include "support/shapes.hpp"

#ifdef TARN_HAS_IMAGES

namespace tarn::test {
namespace {

struct ForeignFolder : DataFolder {
  Data read(const std::string& task, const std::string& keys) const {
    Setting given = config("shape = [1, 32, 48]\n" + keys);
    given.set("task", encode(task));
    return load_data(given);
  }

  /// The patterns take the number and the split of a file. Six are for training and two for validation.
  void write_pairs(const std::string& input, const std::string& target) const {
    for (int64_t i = 0; i < 9; ++i) {
      const char* const split = i < 6 ? "train" : (i < 8 ? "val" : "test");
      const Image mask = blob_mask({1, 32, 48}, i);
      write_below(path() / fmt::format(fmt::runtime(input), i, split), shades_of(mask));
      const std::string name = fmt::format(fmt::runtime(target), i, split);
      name.ends_with(".txt") ? void(write(name, yolo_file(shapes_in(i)))) : write_below(path() / name, mask);
    }
  }
};

Image counts_of(const Image& picture, PixelType type, float factor) {
  Image image = Image::blank(picture.size(), 1, type);
  for (int64_t at = 0; at < image.pixel_count(); ++at) image.set(at, picture.at(at) * factor);
  return image;
}

}  // namespace

TEST_CASE("a data set's own splits are kept, however they are laid out") {
  for (const auto& [task, input, target, keys] : std::vector<std::array<std::string, 4>>{
#ifdef TARN_HAS_BOXES
           {"detect", "set/{1}/images/{0}.png", "set/{1}/labels/{0}.txt", "path = 'set'\ntargets = 'set'"},
           {"detect", "images/{1}/{0}.png", "labels/{1}/{0}.txt", "path = 'images'\ntargets = 'labels'"},
           {"detect", "images/{0}.png", "labels/{1}/{0}.txt", "path = 'images'\ntargets = 'labels'"},
#endif
           {"segment", "set/{1}/images/{0}.png", "set/{1}/masks/{0}.png", "path = 'set'\ntargets = 'set'"},
           {"segment", "images/{1}/{0}.png", "masks/{0}.png", "path = 'images'\ntargets = 'masks'"},
           {"segment", "i/{1}/bonn/b_{0}_leftImg8bit.png", "t/{1}/bonn/b_{0}_gtFine_labelIds.png",
            "path = 'i'\ntargets = 't'"},
           {"restore", "clean/DIV2K_{1}_HR/{0}.png", "other/{0}.png", "path = 'clean'\nnoise = 5"}}) {
    INFO(input, " ", target);
    const ForeignFolder folder;
    folder.write_pairs(input, target);
    const Data data = folder.read(task, keys);
    CHECK(data.train->size() == 6);
    REQUIRE(data.test->size() == 2);
    CHECK(data.test->place_of(0).ends_with(fmt::format(fmt::runtime(input), 6, "val")));
  }
}

TEST_CASE_FIXTURE(ForeignFolder, "lists of files and a column of a table state splits too") {
  write_pairs("JPEGImages/{0}.png", "masks/{0}.png");
  write("ImageSets/Segmentation/train.txt", "0\n1\r\n2\n3\n4\n\n");
  write("ImageSets/Segmentation/val.txt", "7\n8\n4\n");
  const Data listed = read("segment", "path = 'JPEGImages'\ntargets = 'masks'");
  CHECK(listed.train->size() == 5);
  CHECK(listed.test->size() == 2);
  write("t.csv", "file,kind,split\n0,a,train\n1,b,train\n2,a,train\n3,b,test\n");
  const Data table = read("classify", "path = 'JPEGImages'\ntargets = 't.csv'");
  CHECK(labels_of(*table.train) == Labels{0, 1, 0});
  CHECK(labels_of(*table.test) == Labels{1});
  write("t.csv", "file,kind,usage\n0,a,Training\n1,b,Training\n2,a,Public\n");
  CHECK_FAILS("t.csv:4: the split", read("classify", "path = 'JPEGImages'\ntargets = 't.csv'"));
}

TEST_CASE_FIXTURE(ForeignFolder, "a test split without targets is neither trained nor tested on") {
  write_pairs("set/{1}/{0}.png", "masks/{0}.png");
  std::filesystem::remove_all(path() / "set/val");
  for (const char* name : {"6.png", "7.png", "8.png"}) std::filesystem::remove(path() / "masks" / name);
  const Data data = read("segment", "path = 'set'\ntargets = 'masks'");
  CHECK(data.train->size() == 5);
  CHECK(data.test->size() == 1);
}

TEST_CASE("inputs find their masks under the names of Cellpose, nnU-Net and others") {
  for (const auto& [input, target] : std::vector<std::array<std::string, 2>>{{"i/w{0}_img.png", "t/w{0}_masks.png"},
                                                                             {"i/w{0}_img.png", "i/w{0}_masks.png"},
                                                                             {"i/case_{0}_0000.png", "t/case_{0}.png"},
                                                                             {"i/image{0}.png", "t/label{0}.png"}}) {
    INFO(input, " ", target);
    const ForeignFolder folder;
    folder.write_pairs(input, target);
    const Data data = folder.read("segment", "validation = 0\npath = 'i'\ntargets = '" + target.substr(0, 1) + "'");
    REQUIRE(data.train->size() == 9);
    for (int64_t i = 0; i < 9; ++i)
      CHECK(target_image(data.train->example(i))->pixels == blob_mask({1, 32, 48}, i).pixels);
  }
}

TEST_CASE("files in other units are refused by name, until data.white says what they count") {
  for (const auto& [type, factor] : {std::pair(PixelType::Float, 1.0F), std::pair(PixelType::Bits16, 16.0F)}) {
    const ForeignFolder folder;
    folder.write_pairs("images/{0}.tif", "masks/{0}.png");
    const std::string keys = "validation = 0\npath = 'images'\ntargets = 'masks'\n";
    const std::string white = fmt::format("white = {}", 255 * factor);
    const Floats clean = values_of(*folder.read("segment", keys).train);
    const Image bytes = read_image(folder / "images/3.tif");
    write_image(folder / "images/3.tif", counts_of(bytes, type, factor));
    CHECK_FAILS("3.tif", folder.read("segment", keys));
    const Floats scaled = values_of(*folder.read("segment", keys + white).train);
    CHECK(relative_error(Array({std::ssize(scaled)}, scaled), Array({std::ssize(clean)}, clean)) < 1e-6);

    write_below(folder / "classes/a/0.tif", bytes);
    write_below(folder / "classes/b/0.tif", counts_of(bytes, type, factor));
    for (int cached = 0; cached < 2; ++cached) CHECK_FAILS("data.white", folder.read("classify", "path = 'classes'"));
    CHECK(folder.read("classify", "path = 'classes'\n" + white).train->size() == 2);
    CHECK_FAILS("data.noise", folder.read("restore", "path = 'classes/b'\nnoise = 25"));
    CHECK_FAILS("units differ", folder.read("restore", "path = 'classes/a'\ntargets = 'classes/b'"));
    CHECK_FAILS("other units", folder.read("classify", "path = 'classes'\nunits = '8-bit'\nmean = 128\nstd = 9000"));
  }
}

TEST_CASE_FIXTURE(ForeignFolder, "spaces within labels are told from those between them, or asked about") {
  write_pairs("images/{0}.png", "masks/{0}.png");
  const auto classes = [&](const std::string& rows) {
    write("t.csv", "file,tags\n" + rows);
    return read("multilabel", "path = 'images'\ntargets = 't.csv'").class_names;
  };
  CHECK(classes("0,cat\n1,traffic light\n") == Names{"cat", "traffic light"});
  CHECK(classes("0,cat\n1,dog\n2,cat dog\n") == Names{"cat", "dog"});
  CHECK_FAILS("data.classes", classes("0,hot dog\n1,dog\n"));
  CHECK(
      read("multilabel", "path = 'images'\ntargets = 't.csv'\nclasses = ['hot dog', 'dog']").settings["resize"].str() ==
      "\"pad\"");
}

}  // namespace tarn::test

#endif
