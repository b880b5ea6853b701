// report.html, written from given results.

#include "train/report/report.hpp"

#include <zlib.h>

#include <cmath>
#include <numeric>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

size_t count(std::string_view text, std::string_view part) {
  size_t found = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

struct Picture {
  size_t width;
  size_t height;
  /// Row by row, with a pixel's channels together.
  std::vector<int> values;
};

std::vector<uint8_t> from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  REQUIRE(text.size() % 4 == 0);
  std::vector<uint8_t> bytes;
  size_t bits = 0;
  size_t held = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | kDigits.find(digit);
    held += 6;
    if (held >= 8) bytes.push_back(static_cast<uint8_t>(bits >> (held -= 8)));
  }
  return bytes;
}

/// Reads a PNG of one unfiltered data chunk, after checking each chunk's sum.
Picture decode_png(const std::vector<uint8_t>& png) {
  const auto word = [&](size_t at) {
    return std::accumulate(&png.at(at), &png.at(at + 3) + 1, size_t{0}, [](size_t a, size_t b) { return a << 8 | b; });
  };
  REQUIRE(word(0) == 0x89504E47);
  for (size_t at = 8; at < png.size(); at += word(at) + 12) {
    REQUIRE(crc32_z(0, &png.at(at + 4), word(at) + 4) == word(at + word(at) + 8));
  }
  Picture picture{word(16), word(20), {}};
  const size_t pitch = 1 + picture.width * (png[25] == 0 ? 1 : png[25] == 2 ? 3 : 4);
  std::vector<uint8_t> rows(pitch * picture.height);
  uLongf size = static_cast<uInt>(rows.size());
  REQUIRE(uncompress(rows.data(), &size, &png.at(41), static_cast<uInt>(word(33))) == Z_OK);
  REQUIRE(size == rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i % pitch != 0) picture.values.push_back(rows[i]);
  }
  return picture;
}

std::vector<Picture> pictures_in(std::string_view page, bool veils = false) {
  constexpr std::string_view kStart = "src=\"data:image/png;base64,";
  std::vector<Picture> pictures;
  while (contains(page, kStart)) {
    const bool is_veil = page.substr(0, page.find(kStart)).ends_with("looked\" ");
    page.remove_prefix(page.find(kStart) + kStart.size());
    if (is_veil == veils) pictures.push_back(decode_png(from_base64(page.substr(0, page.find('"')))));
  }
  return pictures;
}

/// Ten copies of one sample.
struct Samples : Dataset {
  int64_t size() const override { return 10; }
  Shape sample_shape() const override { return shape; }
  void read(int64_t /*index*/, std::span<float> out) const override { std::ranges::copy(values, out.begin()); }
  int64_t label(int64_t /*index*/) const override { return 0; }
  int64_t target_size() const override { return targets; }
  std::string place_of(int64_t index) const override { return file + std::to_string(index); }

  Shape shape{1, 2, 2};
  std::vector<float> values{0, 0.2F, 0.4F, 0.8F};
  int64_t targets = 0;
  std::string file = "photo";
};

/// Three epochs of three classes, of which the second epoch was kept.
struct Run {
  Run() {
    data.train = data.test = samples;
    data.class_names = {"cat", "dog", "owl"};
    history = {{1, 1.5, Evaluation{1.25, 0.5}}, {2, 0.75, Evaluation{0.5, 0.7}}, {3, 0.25, Evaluation{0.625, 0.6}}};
    scores().confusion = {3, {{0, 0, 5}, {0, 1, 1}, {1, 0, 2}, {1, 1, 2}}};
    scores().mistakes = {{.index = 7, .label = 1, .prediction = 0, .confidence = 0.875}};
  }

  Evaluation& scores() { return history.at(1).test.value(); }

  std::string page(const Shape& model_input = {}) const {
    const auto block = std::make_shared<Network>();
    block->add<Linear>({.out_features = 300}, {head});
    Network net;
    net.add<Flatten>();
    net.add(block, {"head"});
    net.add<BatchNorm>({.eps = 0.5}, {"norm"});
    net.build((model_input.rank() > 0 ? model_input : samples->shape).batched(1), reference());
    net.freeze("norm");
    const TemporaryFolder folder;
    write_report(folder / "report.html", {title, net, data, history, kept_epoch});
    return read_file(folder / "report.html");
  }

  std::shared_ptr<Samples> samples = std::make_shared<Samples>();
  Data data;
  std::vector<EpochMetrics> history;
  int64_t kept_epoch = 2;
  std::string title = "pets";
  std::string head = "fc";
};

}  // namespace

TEST_CASE_FIXTURE(Run, "a mistake is veiled but for the part that the model goes by") {
  samples->shape = {1, 18, 18};
  samples->values.assign(324, 0);
  samples->values[18 * 3 + 14] = 1;
  Network net;
  net.add<Flatten>();
  net.add<Linear>({.out_features = 3}, {"fc"});
  net.build(samples->shape.batched(1), reference());
  std::vector<float> weights(972);
  weights[18 * 3 + 14] = 1;
  for (const auto& [name, parameter] : net.parameters()) {
    if (name == "fc.weight") parameter->value.write(weights);
  }
  const TemporaryFolder folder;
  write_report(folder / "report.html", {title, net, data, history, kept_epoch});
  const Picture veil = pictures_in(read_file(folder / "report.html"), true).at(0);
  const auto opacity = [&](size_t y, size_t x) { return veil.values.at(4 * (48 * y + x) + 3); };
  CHECK(opacity(8, 39) < 30);
  CHECK(opacity(39, 8) == 190);
}

TEST_CASE_FIXTURE(Run, "the report shows the kept epoch, its classes and its mistakes") {
  const std::string text = page();
  CHECK(contains(text, "Test accuracy<dd>70.00%"));
  CHECK(contains(text, "Epoch kept<dd>2 of 3"));
  CHECK(contains(text, "best: 0.5 at epoch 2"));
  CHECK(contains(text, "best: 70.0% at epoch 2"));
  CHECK(count(text, "<polyline") == 3);
  CHECK(contains(text, R"(<span>dog</span><td class="wrong dark" style="--shade:0.71">2<td class="right)"));
  CHECK(contains(text, R"(cat<td>6<td class="bar" style="--share:83.3%">83.3%<td>71.4%)"));
  CHECK(contains(text, R"(owl<td>0<td class="bar" style="--share:0.0%">&ndash;<td>&ndash;)"));
  CHECK(text.find("dog<td>4") < text.find("cat<td>6"));
  CHECK(contains(text, R"(is <b>dog</b><p>taken for <b class="wrong">cat</b> (87.5%)<p class="place">photo7)"));
}

TEST_CASE_FIXTURE(Run, "the report lists the layers inside blocks, with the options that were chosen") {
  const std::string text = page();
  CHECK(contains(text, R"(head.fc<td class="name">linear<td class="name">[300]<td>1,500<td class="text options">)"
                       "out_features=300\n"));
  CHECK(contains(text, R"(frozen</span> 600<td class="text options">eps=0.5)"));
  CHECK(contains(text, "2,100<td class=\"text options\">1,500 of them trained"));
}

TEST_CASE_FIXTURE(Run, "users' text stays text, and the page asks for nothing") {
  const std::string name = "<script>\"'&";
  title = head = samples->file = name;
  data.notes = {name};
  data.class_names = {name, name, name};
  SUBCASE("in a table") {}
  SUBCASE("beside a picture of the matrix") {
    scores().confusion = {40};
    for (int64_t at = 0; at < 1600; ++at) scores().confusion.entries.push_back({at / 40, at % 40, 1});
  }
  const std::string text = page();
  CHECK(count(text, "script") >= 10);
  CHECK(count(text, "script") == count(text, "&lt;script&gt;&quot;&#39;&amp;"));
  CHECK(count(text, "src=") == count(text, "src=\"data:"));
  for (const char* request : {"href", "url(", "@import", "://"}) CHECK_FALSE(contains(text, request));
}

TEST_CASE_FIXTURE(Run, "a mistake's picture holds the sample") {
  const auto drawn = [&](const Shape& shape, const std::vector<float>& values, const Shape& model_input = {}) {
    samples->shape = shape;
    samples->values = values;
    std::vector<std::vector<int>> tiles;
    for (const Picture& picture : pictures_in(page(model_input))) tiles.push_back(picture.values);
    return tiles;
  };
  using Tiles = std::vector<std::vector<int>>;
  CHECK(drawn({1, 2, 2}, {0, 0.2F, 0.4F, 0.8F}) == Tiles{{0, 51, 102, 204}});
  CHECK(drawn({4}, {0, 0.2F, 0.4F, 0.8F}, {1, 2, 2}) == Tiles{{0, 51, 102, 204}});
  CHECK(drawn({3, 1, 2}, {1, 0, 0.2F, 0.4F, 0, 1}) == Tiles{{255, 51, 0, 0, 102, 255}});
  CHECK(drawn({1, 1, 5}, {-10, 0, 40, NAN, INFINITY}) == Tiles{{0, 51, 255, 0, 255}});
  CHECK(drawn({1, 1, 2}, {0.2F, 0.2F}) == Tiles{{51, 51}});
  CHECK(drawn({2, 1, 1}, {0.2F, 1}) == Tiles{{51}, {255}});
  CHECK(drawn({5, 1, 1}, {0, 0.2F, 0.4F, 1, 9}) == Tiles{{0}, {51}, {102}, {255}});
  CHECK(drawn({1, 3, 1, 2}, {9, 9, 0.2F, 1, 9, 9}) == Tiles{{51, 255}});

  std::vector<float> stripes(257);
  for (size_t i = 0; i < stripes.size(); i += 3) stripes[i] = 1;
  std::vector<int> means(86, 85);
  means.back() = 128;  // the last block has two cells
  CHECK(drawn({1, 1, 257}, stripes) == Tiles{means});
}

TEST_CASE_FIXTURE(Run, "a signal is a line for each channel, which keeps a spike") {
  samples->shape = {2, 5000};
  samples->values.assign(10000, 0);
  samples->values[2499] = 3;
  const std::string text = page();
  CHECK(pictures_in(text).empty());
  CHECK(count(text, "<polyline class=\"channel") == 2);
  CHECK(count(text, " 80.0,6.0 ") == 1);
  CHECK(text.size() < 30'000);
}

TEST_CASE_FIXTURE(Run, "a thousand classes become a picture and a list of pairs") {
  data.class_names.clear();
  scores().confusion = {1000};
  for (int64_t label = 0; label < 1000; ++label) scores().confusion.entries.push_back({label, label, 4});
  scores().confusion.entries.push_back({5, 998, 3});
  const std::string text = page();
  const Picture matrix = pictures_in(text).front();
  REQUIRE(matrix.width == 250);
  REQUIRE(matrix.height == 250);
  const auto opacity = [&](size_t row, size_t column) { return matrix.values[(row * 250 + column) * 4 + 3]; };
  CHECK(opacity(0, 0) == 255);
  CHECK(opacity(1, 249) > 0);
  CHECK(opacity(249, 1) == 0);
  CHECK(contains(text, R"(<td class="text">5<td class="text">998<td>3)"));
  CHECK(text.size() < 200'000);
}

TEST_CASE_FIXTURE(Run, "the report leaves out what a run does not have") {
  size_t lines = 3;
  SUBCASE("regression") {
    samples->targets = 2;
    scores() = {.loss = 0.5, .mean_absolute_error = 0.125};
    CHECK(contains(page(), "Mean absolute error<dd>0.125"));
  }
  SUBCASE("one epoch and no test set") {
    data.test = nullptr;
    history = {{.epoch = 1, .train_loss = 0, .test = {}}};
    kept_epoch = 1;
    lines = 1;
    CHECK(contains(page(), "no test samples"));
  }
  SUBCASE("a test loss that overflowed") {
    samples->targets = 1;
    scores() = {};
    history[0].test->loss = INFINITY;
  }
  const std::string text = page();
  const std::string charts = text.substr(text.find("<svg"), text.rfind("</svg>") - text.find("<svg"));
  CHECK(count(charts, "<polyline") == lines);
  for (const char* part : {"nan", "inf"}) CHECK_FALSE(contains(charts, part));
  for (const char* part : {"ccuracy", "Confusion", "mistakes"}) CHECK_FALSE(contains(text, part));
}

}  // namespace tarn::test
