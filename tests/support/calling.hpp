#pragma once

#include <functional>

#include "tarn/layer.hpp"

namespace tarn::test {

/// A layer without weights that computes the given function.
class Calling : public LayerWith<Calling> {
 public:
  static constexpr const char* kType = "calling";
  using Function = std::function<Tensor(const Tensor&)>;
  explicit Calling(Function function) : function_(std::move(function)) {}

 private:
  Tensor on_forward(const Tensor& x, Frame& /*frame*/) override { return function_(x); }

  Function function_;
};

}  // namespace tarn::test
