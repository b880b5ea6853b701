// The everyday functions on tensors, against values worked out by hand.

#include <cmath>
#include <sstream>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

using Floats = std::vector<float>;

Tensor floats(const Shape& shape, const Floats& values) { return {device(), Array(shape, values)}; }
Tensor ints(const Shape& shape, const std::vector<int32_t>& values) { return {device(), Array(shape, values)}; }
Floats values_of(const Tensor& tensor) { return tensor.to_vector(); }

std::string printed(const Tensor& tensor) {
  std::ostringstream text;
  text << tensor;
  return text.str();
}

}  // namespace

TEST_CASE("comparisons and logic go element by element") {
  const Tensor a = floats({4}, {0, 2, 3, NAN});
  const Tensor b = floats({4}, {0, 0, 3, NAN});
  CHECK(values_of(a == b) == Floats{1, 0, 1, 0});
  CHECK(values_of(a != b) == Floats{0, 1, 0, 1});
  CHECK(values_of(a <= 2) == Floats{1, 1, 0, 0});
  CHECK(values_of(a >= 2) == Floats{0, 1, 1, 0});
  CHECK(values_of(0.5 * !b) == Floats{0.5, 0.5, 0, 0});
  CHECK(values_of(2 * (a && b)) == Floats{0, 0, 2, 2});
  CHECK(values_of(1 - (!a || b)) == Floats{0, 1, 0, 0});
  CHECK(values_of(a > 1 && !(a > 2)) == Floats{0, 1, 0, 0});
}

TEST_CASE("in a condition, logic asks whether there are tensors") {
  const Tensor zero = floats({}, {0});
  const Tensor none;
  const std::vector<bool> answers{!zero, !none, zero && none, zero && !none, none || zero};
  CHECK(answers == std::vector{false, true, false, true, true});
}

TEST_CASE("a formula becomes a new tensor, even if it only names one") {
  const Tensor x = floats({2}, {1, 2});
  const Tensor copy = x * 1;
  assign(x, -x);
  CHECK(values_of(copy) == Floats{1, 2});
}

TEST_CASE("pow and sign have their true values at and below zero") {
  const Tensor x = floats({3}, {-2, 0, 2});
  CHECK(values_of(pow(x, 3)) == Floats{-8, 0, 8});
  CHECK(values_of(pow(x, 0)) == Floats{1, 1, 1});
  CHECK(values_of(pow(x, 1.5) != pow(x, 1.5)) == Floats{1, 0, 0});
  CHECK(values_of(sign(x)) == Floats{-1, 0, 1});
}

TEST_CASE("argmax gives classes, which formulas take") {
  const Tensor x = floats({3, 3}, {1, 5, 5, -INFINITY, -INFINITY, -INFINITY, 9, 0, NAN});
  const Tensor best = argmax(x);
  CHECK(best.read() == Array({3}, std::vector<int32_t>{1, 0, 2}));
  CHECK(sum(best == ints({3}, {1, 1, 2})).item() == 2);
  CHECK(values_of(min(slice(x, 0, 0, 1), {1})) == Floats{1});
  CHECK(cast(floats({2}, {-1.9F, 1.9F}), DType::Int32).to_vector<int32_t>() == std::vector{-1, 1});
  CHECK_FAILS("got uint8", cast(x, DType::UInt8));
}

TEST_CASE("a tensor of indices picks entries, and NaN where it is out of range") {
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(gather(x, 1, ints({2}, {2, 0})).read() == Array({2}, Floats{3, 4}));
  CHECK(gather(x, 1, ints({2, 2}, {2, 2, 0, 1})).read() == Array({2, 2}, Floats{3, 3, 4, 5}));
  CHECK(index_select(x, 1, ints({2}, {2, 0})).read() == Array({2, 2}, Floats{3, 1, 6, 4}));
  CHECK(embedding(ints({1, 2}, {1, 0}), x).read() == Array({1, 3, 2}, Floats{4, 1, 5, 2, 6, 3}));
  CHECK(std::isnan(values_of(gather(x, 1, ints({2}, {3, 0}))).front()));
  CHECK(std::isnan(values_of(index_select(x, 0, ints({1}, {-1}))).front()));
  CHECK_FAILS("the indices must have the shape", gather(x, 1, ints({3, 1}, {0, 0, 0})));
}

TEST_CASE("cross-entropy takes classes or probabilities") {
  const Tensor logits = random_tensor({2, 3, 2});
  const Tensor classes = ints({2, 2}, {0, 2, 1, 1});
  const double expected = cross_entropy(logits, classes).item();
  CHECK(cross_entropy(logits, one_hot(classes, logits.shape())).item() == doctest::Approx(expected));
  CHECK(cross_entropy(logits, classes + 0).item() == expected);
}

TEST_CASE("concat undoes chunk on every axis") {
  for (const Shape& shape : {Shape{4}, Shape{2, 4}, Shape{2, 4, 6, 2}}) {
    const Tensor x = random_tensor(shape);
    for (int axis = 0; axis < shape.rank(); ++axis) CHECK(concat(chunk(x, 2, axis), axis).read() == x.read());
  }
  const auto [left, right] = chunk<2>(ints({4}, {1, 2, 3, 4}), 0);
  CHECK(concat({right, left}, 0).read() == Array({4}, std::vector<int32_t>{3, 4, 1, 2}));
  CHECK_FAILS("has no 3 equal parts", chunk(left, 3, 0));
}

TEST_CASE("random numbers have their distribution, and a step draws what calls would") {
  const Random random(device(), 3);
  const Tensor normal = random.normal({200, 100});
  CHECK(std::abs(mean(normal).item()) < 0.03);
  CHECK(mean(normal * normal).item() == doctest::Approx(1).epsilon(0.03));
  CHECK(mean(pow(normal, 4)).item() == doctest::Approx(3).epsilon(0.05));
  const Tensor dice = random.integers({6000}, -2, 4);
  for (int face = -2; face < 4; ++face) CHECK(std::abs(sum(dice == face).item() - 1000) < 120);

  const Random called(device(), 5);
  const Random replayed(device(), 5);
  Step step(device(), [&] { return Tensors{replayed.normal({3, 2})}; });
  for (int run = 0; run < 3; ++run) {
    step.run();
    CHECK(relative_error(step.outputs()[0].read(), called.normal({3, 2}).read()) < 1e-6);
  }
}

TEST_CASE("tensors print") {
  CHECK(printed(floats({}, {0.5})) == "0.5");
  CHECK(printed(floats({2, 2}, {1, 2, 3, 4})) == "[[1, 2],\n [3, 4]]");
  CHECK(printed(arange(device(), 2000)) == "[0, 1, 2, ..., 1997, 1998, 1999]");
}

}  // namespace tarn::test
