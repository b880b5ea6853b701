#pragma once

#include "graph/saved_tensor.hpp"
#include "graph/tape.hpp"

namespace tarn {

/// An operation that has just been called, as its gradient rule sees it.
struct ForwardCall {
  /// Holds a tensor until the backward pass, if it is `needed`. Otherwise the result holds no tensor.
  std::shared_ptr<const Tensor> hold(const Tensor& tensor, bool needed = true) const {
    auto held = save_for_backward(needed ? tensor : Tensor());
    saved.push_back(held);
    return held;
  }

  const Tensors& inputs;
  const Tensors& outputs;
  /// For each input, whether its gradient is needed.
  std::vector<bool> wanted;
  std::vector<std::weak_ptr<const Tensor>>& saved;
};

/// Applies an operation's gradient rule. For an operation that has none, the result throws.
Pullback pullback_of(const Operation& operation, const ForwardCall& call);

/// The gradient of the one tensor in a formula, as `formula_pullback` spells it.
Expr gradient_formula(const Expr& formula, const Tensor& grad);

/// The rule for a Map or a Sum over `shape`.
Pullback formula_pullback(const Program& program, const Shape& shape, bool stores_results, const ForwardCall& call);

}  // namespace tarn
