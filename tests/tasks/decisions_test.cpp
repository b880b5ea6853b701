// Precision and recall at each threshold, and what is drawn of a prediction.
#include "data/values/kind.hpp"
#include "support/helpers.hpp"
#include "tasks/scoring.hpp"

using namespace tarn;

TEST_CASE("curves count what reaches each score, and the threshold lies in the middle of the best") {
  std::vector<Guess> guesses{{0.9, 0, 1},   {0.9, 1, 1},   {0.8, 0, 1},   {0.7, 1, 0},
                             {0.605, 1, 1}, {0.605, 0, 1}, {0.205, 0, 0}, {0.1, 0, 0}};
  Evaluation scores;
  const Setting best = add_curves(guesses, {4, 2}, 0.7, scores);
  CHECK(best.str() == "0.41");
  REQUIRE(scores.decision);
  CHECK(scores.decision.value_or(CurvePoint()).precision == 0.75);
  CHECK(scores.decision.value_or(CurvePoint()).recall == 0.5);
  REQUIRE(scores.curves.size() == 3);
  const std::vector<CurvePoint>& all = scores.curves[0].points;
  REQUIRE(all.size() == 6);
  CHECK(std::tie(all[3].threshold, all[3].precision, all[3].recall) == std::tuple(0.605, 5.0 / 6, 5.0 / 6));
  CHECK(scores.curves[2].label == 1);
  CHECK(scores.curves[2].points.back().recall == 1);
  // Four objects are too few to choose by.
  CHECK(!add_curves({{0.9, 0, 1}}, {4}, 0.5, scores));
}

TEST_CASE("no label or line is drawn over a small object") {
  Boxes boxes;
  for (const double top : {20, 28, 36})
    boxes.insert(boxes.end(), {{20, top, 25, top + 5, 0, 0.9}, {30, top, 35, top + 5, 0, 0.8}});
  const Image drawn = kind_of<Boxes>().drawn(boxes, Image::blank({1, 100, 100}, 1), {1, {"platelet"}, {0xffffff}});
  for (const Box& box : boxes) {
    for (int64_t at = 0; at < 25; ++at)
      CHECK(drawn.at(3 * (100 * (std::llround(box.top) + at / 5) + std::llround(box.left) + at % 5)) == 0);
  }
  CHECK(drawn.at(int64_t{3} * (100 * 13 + 50)) == 255);  // the top row has room for a label
}

TEST_CASE("a mask's errors are marked on its image, but for ignored pixels") {
  const auto mask = [](const std::vector<uint8_t>& labels) { return Mask{{2, 2, 1, labels}}; };
  const Image marked =
      kind_of<Mask>().drawn_errors(mask({1, 1, 0, 255}), mask({1, 0, 1, 1}), Image::blank({1, 2, 2}, 1), {.count = 2});
  CHECK(marked.pixels == std::vector<uint8_t>{0, 0, 0, 216, 119, 0, 216, 39, 176, 0, 0, 0});
}
