// data.groups keeps the samples of one patient on one side of the split.
#include <fmt/format.h>

#include <set>

#include "support/blobs.hpp"

using namespace tarn;
using namespace tarn::test;

namespace {

/// Sample i belongs to patient i / 4, and its number ends its place or is its line less 2.
void check_patients_stay_apart(const Data& data, const std::function<int64_t(const std::string&)>& sample_of) {
  const auto patients = [&](const Dataset& samples) {
    std::set<int64_t> all;
    for (int64_t index = 0; index < samples.size(); ++index) all.insert(sample_of(samples.place_of(index)) / 4);
    return all;
  };
  REQUIRE(data.test != nullptr);
  CHECK(data.test->size() == 4 * std::ssize(patients(*data.test)));
  for (const int64_t patient : patients(*data.test)) CHECK(!patients(*data.train).contains(patient));
}

}  // namespace

TEST_CASE("a table's column of groups is no value, and keeps its rows together") {
  const TemporaryFolder folder;
  std::string table = "patient,a,b,label\n";
  for (int i = 0; i < 48; ++i) table += fmt::format("{},{}.5,{}.25,{}\n", 700 + i / 4, i * 7 % 48, i * 5 % 48, i % 2);
  folder.write("rows.csv", table);
  for (const int64_t seed : {0, 1, 2}) {
    const Data data =
        load_data(DataOptions{.path = folder / "rows.csv", .validation = 0.25, .seed = seed, .groups = "Patient"});
    CHECK(data.train->sample_shape() == Shape{2});
    check_patients_stay_apart(
        data, [](const std::string& place) { return std::stoi(place.substr(place.rfind(':') + 1)) - 2; });
  }
  CHECK(contains(error_of([&] { load_data(DataOptions{.path = folder / "rows.csv", .groups = "nurse"}); }),
                 R"(no column "nurse")"));
}

#ifdef TARN_HAS_IMAGES
TEST_CASE("files are grouped by their folder, a part of their name, or a table") {
  const TemporaryFolder folder;
  std::string table = "file,who,label\n";
  for (int64_t i = 0; i < 48; ++i) {
    const std::string name = fmt::format("scan-{}_{}.png", i / 4, i);
    Image image = Image::blank({1, 4, 4}, 1);
    image.set(0, static_cast<float>(i));
    write_below(folder / fmt::format("all/{}/p{}/{}", i % 2, i / 4, name), image);
    table += fmt::format("{},P{},{}\n", name, i / 4, i % 2);
  }
  folder.write("labels.csv", table);
  DataOptions options{.path = folder / "all", .shape = {1, 4, 4}, .validation = 0.25};
  for (const std::string groups : {"folder", "SCAN-{patient}_*", "{}_*", "who"}) {
    CAPTURE(groups);
    options.groups = groups;
    if (groups != "folder") options.classes = {"0", "1"};
    options.targets = groups == "who" ? folder / "labels.csv" : "";
    check_patients_stay_apart(load_data(options),
                              [](const std::string& place) { return std::stoi(place.substr(place.rfind('_') + 1)); });
  }
  options.targets.clear();
  CHECK(contains(error_of([&] { load_data(options); }), R"(has nothing in a column "who")"));
  options.groups = "photo{}_*";
  CHECK(contains(error_of([&] { load_data(options); }), "does not match data.groups"));
  options.groups = "folder";
  options.test_path = options.path;
  CHECK(contains(error_of([&] { load_data(options); }), "but data.groups puts both in"));
}
#endif
