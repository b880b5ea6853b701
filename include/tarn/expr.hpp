#pragma once

#include <concepts>
#include <memory>

#include "tarn/tensor.hpp"

namespace tarn {

/// An element-wise formula over tensors and numbers, such as `x * sigmoid(x)`. Writing one computes nothing. Each
/// time it is made a Tensor, it runs as one kernel on any device. Integer tensors count as their float32 values.
///
/// Among tensors of one rank, any axis of size 1 broadcasts. So does a scalar, and a vector holds a value per channel.
class Expr {
 public:
  struct Term;

  Expr(const Tensor& tensor);  // NOLINT(google-explicit-constructor)
  Expr(double constant);       // NOLINT(google-explicit-constructor)
  explicit Expr(std::shared_ptr<const Term> term) : term_(std::move(term)) {}

  operator Tensor() const;  // NOLINT(google-explicit-constructor)

  const Term& term() const { return *term_; }

 private:
  std::shared_ptr<const Term> term_;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
/// 1 where the comparison holds, 0 elsewhere.
Expr operator<(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);

/// Logic, element by element. All but 0 is true.
Expr logical_not(const Expr& a);
Expr logical_and(const Expr& a, const Expr& b);
Expr logical_or(const Expr& a, const Expr& b);

/// What `!`, `&&` and `||` make of tensors: that logic in a formula, and in a condition a test for missing tensors.
class TensorLogic : public Expr {
 public:
  TensorLogic(const Expr& elements, bool handles) : Expr(elements), handles_(handles) {}

  /// A template, so that `0.99 * !done` finds no way to a number.
  template <std::same_as<bool> Bool>
  operator Bool() const {  // NOLINT(google-explicit-constructor)
    return handles_;
  }

 private:
  bool handles_;
};

template <class T>
concept TensorOperand = std::same_as<T, Tensor> || std::same_as<T, TensorLogic>;
template <class T>
concept FormulaOperand = TensorOperand<T> || std::same_as<T, Expr>;

template <FormulaOperand A>
auto operator!(const A& a) {
  if constexpr (TensorOperand<A>) {
    return TensorLogic(logical_not(a), !static_cast<bool>(a));
  } else {
    return logical_not(a);
  }
}

template <FormulaOperand A, FormulaOperand B>
auto operator&&(const A& a, const B& b) {
  if constexpr (TensorOperand<A> && TensorOperand<B>) {
    return TensorLogic(logical_and(a, b), static_cast<bool>(a) && static_cast<bool>(b));
  } else {
    return logical_and(a, b);
  }
}

template <FormulaOperand A, FormulaOperand B>
auto operator||(const A& a, const B& b) {
  if constexpr (TensorOperand<A> && TensorOperand<B>) {
    return TensorLogic(logical_or(a, b), static_cast<bool>(a) || static_cast<bool>(b));
  } else {
    return logical_or(a, b);
  }
}

/// `a` where `condition` is not zero, `b` elsewhere.
Expr where(const Expr& condition, const Expr& a, const Expr& b);
/// The smaller or larger of two values; `a` if either is NaN.
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);

Expr abs(const Expr& x);
Expr sqrt(const Expr& x);
Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr tanh(const Expr& x);
Expr erf(const Expr& x);
Expr sigmoid(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr floor(const Expr& x);
/// -1, 0 or 1.
Expr sign(const Expr& x);
/// As `std::pow`, so a negative base needs a whole exponent.
Expr pow(const Expr& base, const Expr& exponent);

/// ReLU, or leaky ReLU with a slope. NaN stays NaN.
Expr rectify(const Expr& x, double slope = 0);
inline Expr relu(const Expr& x) { return rectify(x); }
inline Expr leaky_relu(const Expr& x, double negative_slope = 0.01) { return rectify(x, negative_slope); }
/// `grad` where `x` is positive, `grad * slope` elsewhere.
Expr rectify_grad(const Expr& grad, const Expr& x, double slope = 0);

namespace ops {

/// `log(1 + exp(x))`, without overflow.
Expr softplus(const Expr& x);
/// The exact form, with `erf`.
Expr gelu(const Expr& x);
Expr silu(const Expr& x);
/// `x`, limited to a range. Its gradient is zero at the bounds too.
Expr clamp(const Expr& x, const Expr& low, const Expr& high);

}  // namespace ops
}  // namespace tarn
