#pragma once

#include <variant>
#include <vector>

#include "tarn/options.hpp"
#include "tarn/tensor.hpp"

namespace tarn {

/// On logits `[N, classes]` and int32 classes `[N]`.
struct CrossEntropy {
  static constexpr const char* kType = "cross_entropy";
  double label_smoothing = 0;
  /// One weight per class, or none.
  std::vector<double> weight{};

  void declare(Schema& schema);
};

/// The mean squared error against a target of the output's shape.
struct Mse {
  static constexpr const char* kType = "mse";
  void declare(Schema& /*schema*/) {}
};

/// Binary cross-entropy on logits, against targets from 0 to 1 of the output's shape.
struct BceWithLogits {
  static constexpr const char* kType = "bce_with_logits";
  void declare(Schema& /*schema*/) {}
};

using LossOptions = std::variant<CrossEntropy, Mse, BceWithLogits>;

/// The `[loss]` table of a configuration; cross-entropy if there is none.
LossOptions read_loss(const Setting& config);

struct LossResult {
  /// The mean loss, a scalar.
  Tensor value;
  /// Its gradient with respect to the output.
  Tensor grad;
};

/// A loss function on one device.
class Loss {
 public:
  explicit Loss(const Device& device, LossOptions options = CrossEntropy{});

  LossResult operator()(const Tensor& output, const Tensor& target) const;

  const LossOptions& options() const { return options_; }
  /// Whether the target is a class per sample, and not a tensor like the output.
  bool takes_classes() const { return std::holds_alternative<CrossEntropy>(options_); }

 private:
  LossOptions options_;
  Tensor class_weights_;
};

}  // namespace tarn
