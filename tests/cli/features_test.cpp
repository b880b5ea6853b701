// Features and the search among them, from the program, C++ and C. python/tests does the same for Python.

#include <numeric>
#include <set>

#include "cli/workspace.hpp"
#include "support/hub.hpp"
#include "support/shapes.hpp"
#include "tarn/tarn.h"

namespace tarn::test {

TEST_CASE("the nearest rows are those of the largest cosines") {
  const Features among{random_array({50, 3, 2})};
  const Features queries{random_array({7, 3, 2})};
  const auto cosine = [&](int64_t query, int64_t row) {
    const auto dot = [](const Array& a, const Array& b) {
      return std::inner_product(a.values<float>().begin(), a.values<float>().end(), b.values<float>().begin(), 0.0);
    };
    const Array a = queries.values.row(query);
    const Array b = among.values.row(row);
    return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
  };
  const auto [indices, similarities] = nearest(queries, among, 99, device());
  REQUIRE(indices.shape() == Shape{7, 50});
  for (int64_t query = 0; query < 7; ++query) {
    const std::vector<float> found = similarities.row(query).to_vector();
    const std::vector<int64_t> rows = indices.row(query).to_vector<int64_t>();
    CHECK(std::ranges::is_sorted(found, std::greater()));
    CHECK(std::set(rows.begin(), rows.end()).size() == 50);
    for (size_t at = 0; at < 50; ++at) CHECK(found[at] == doctest::Approx(cosine(query, rows[at])).epsilon(1e-5));
  }
  CHECK(nearest(queries, among, 1, device()).indices.row(6).to_vector()[0] == indices.row(6).to_vector()[0]);
  CHECK_FAILS("rows of one shape", nearest(queries, {random_array({2, 6})}, 1, device()));
  CHECK_FAILS("at least 1", nearest(queries, among, 0, device()));
  CHECK_FAILS("NaN", nearest({Array({1, 1}, std::vector{NAN})}, {random_array({2, 1})}, 1, device()));
}

#ifdef TARN_HAS_IMAGES

namespace {

struct Photos : Workspace {
  Photos() {
    write_hub_model(folder, "hub", "convnext_atto");
    for (int64_t i = 0; i < 5; ++i) write_below(folder / fmt::format("photos/{}.png", i), picture_of(shapes_in(i)));
  }
};

}  // namespace

TEST_CASE_FIXTURE(Photos, "the program, C++ and C give the same features, pooled or as maps") {
  const Predictor predictor(folder / "hub");
  tarn_model* model = nullptr;
  tarn_sample* sample = nullptr;
  REQUIRE(tarn_model_open((folder / "hub").c_str(), nullptr, &model) == TARN_OK);
  REQUIRE(tarn_sample_from_file((folder / "photos").c_str(), &sample) == TARN_OK);
  for (const auto& [layer, shape] : {std::pair("features", Shape{5, 320}), {"stage2", {5, 80, 6, 6}}}) {
    const bool is_usual = shape.rank() == 2;
    const Features wanted = predictor.features({folder / "photos"}, is_usual ? "" : layer);
    CHECK(wanted.values.shape() == shape);
    CHECK(relative_error(predictor.features({read_image(folder / "photos/3.png")}, layer).values.row(0),
                         wanted.values.row(3)) < 1e-5);

    output_of(std::string("tarn features hub photos --out found.safetensors --layer ") + layer);
    const Features written = load_features(folder / "found.safetensors");
    CHECK(relative_error(written.values, wanted.values) <= (other_build() ? 1e-5 : 0));
    CHECK(written.origin == wanted.origin);
    CHECK(written.places.at(3) == "photos/3.png");

    const tarn_features* found = nullptr;
    REQUIRE_MESSAGE(tarn_model_features(model, &sample, 1, layer, &found) == TARN_OK, tarn_last_error());
    CHECK(std::ranges::equal(std::span(found->shape, found->rank), shape));
    CHECK(std::ranges::equal(std::span(found->values, wanted.values.values<float>().size()),
                             wanted.values.values<float>()));
    std::array<int64_t, 5> indices{};
    std::array<float, 5> cosines{};
    CHECK(tarn_model_nearest(model, found, found, 1, indices.data(), cosines.data()) == TARN_OK);
    CHECK(indices == std::array<int64_t, 5>{0, 1, 2, 3, 4});
    CHECK(tarn_model_nearest(model, found, found, 6, indices.data(), cosines.data()) == TARN_ERROR);
    tarn_features_free(found);
  }
  tarn_sample_free(sample);
  tarn_model_free(model);
}

TEST_CASE_FIXTURE(Photos, "a search finds an image in a folder or among its features, and never among others") {
  output_of("tarn features hub photos --out all.safetensors");
  const std::string search = "tarn search hub photos/2.png --count 1 --among ";
  for (const char* among : {"photos", "all.safetensors"})
    CHECK(output_of(search + among) == "photos/2.png\tphotos/2.png\t1.0000\n");
  check_fails(search + "all.safetensors --set 'model.input=[3,64,64]'", "cannot be compared");
  check_fails(search + "hub/model.safetensors", "was not written by tarn features");
  check_fails("tarn features hub photos --layer stage5", R"(no layer is named "stage5")");
  check_fails("tarn features hub photos --out hub/model.safetensors", "hub/model.safetensors");
}

#endif

TEST_CASE_FIXTURE(Workspace, "the features of a model of one's own are what its last layer reads") {
  output_of("tarn train stripes.toml --out run");
  const Features found = Predictor(folder / "run").features({std::vector<float>(36, 0.5F)});
  CHECK(found.values.shape() == Shape{1, 16});
}

}  // namespace tarn::test
