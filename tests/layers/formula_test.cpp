#include <cmath>

#include "graph/program.hpp"
#include "graph/recorder.hpp"
#include "support/helpers.hpp"

namespace tarn::test {
namespace {

double value_of(const std::string& text, const std::vector<double>& numbers) {
  Formula layer({text});
  Tensors inputs;
  for (const double number : numbers) inputs.push_back(Tensor::full(reference(), {1, 1}, number));
  layer.build_all(inputs, reference());
  return layer.forward_all(inputs, Mode::Inference).front().item();
}

}  // namespace

TEST_CASE("a formula in text has the usual precedence") {
  CHECK(value_of("x - 2 - 3 * y / 4 / 5", {10, 20}) == 5);
  CHECK(value_of("-x * -(y + 1) > z", {2, 3, 7}) == 1);
  CHECK(value_of("pow(x, 3) + pow(x, -2) + pow(-x, 0.5)", {-4}) == -64 + 1.0 / 16 + 2);
  CHECK(value_of("where(x < 0, min(x, y), max(x, y))", {-1, -3}) == -3);
}

TEST_CASE("a faulty formula is refused with its place") {
  CHECK_FAILS("expected \")\" at character 7", value_of("(x + 1", {1}));
  CHECK_FAILS("expected an operator at character 3", value_of("x ^ 2", {1}));
  CHECK_FAILS("no input or function \"sigmod\"", value_of("sigmod(x)", {1}));
  CHECK_FAILS("uses y, so it needs 2 inputs", value_of("x + y", {1}));
  CHECK_FAILS("does not use its input y", value_of("x", {1, 2}));
  CHECK_FAILS("limited to 1000 characters", value_of(std::string(100'000, '('), {1}));
}

TEST_CASE("spellings of one formula give one program") {
  const Tensor x = placeholder({2, 3, 4});
  const Tensor grad = placeholder({2, 3, 4});
  const Tensor scale = placeholder({3});
  const Tensor shift = placeholder({3});
  const auto is_same = [](const Expr& a, const Expr& b) {
    return compile_formulas({&a, 1}).program == compile_formulas({&b, 1}).program;
  };
  CHECK(is_same(shift + scale * x, x * scale + shift));
  CHECK(is_same((Expr(2) - 1) * x + 0 - scale, x - scale));
  CHECK(is_same(maximum(x, 0), rectify(x)));
  CHECK(is_same(where(x < 0, 0.1 * x, x), rectify(x, 0.1)));
  CHECK(is_same(where(x > 0, grad, 0), rectify_grad(grad, x)));
  CHECK(!is_same(where(x > 0, x, 0), rectify(x)));  // they differ at NaN
}

}  // namespace tarn::test
