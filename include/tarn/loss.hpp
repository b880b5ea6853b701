#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "tarn/expr.hpp"
#include "tarn/options.hpp"

/// Each loss is a mean over samples and positions. Its target is either int32 classes, in the output's shape without
/// the channels, or float32 values in the output's shape.
namespace tarn {

/// On logits and classes.
struct CrossEntropy {
  static constexpr const char* kType = "cross_entropy";
  double label_smoothing = 0;
  /// One weight per class, or none.
  std::vector<double> weight{};
  std::optional<int64_t> ignore_index{};

  void declare(Schema& schema);
};

/// The mean squared error.
struct Mse {
  static constexpr const char* kType = "mse";
  void declare(Schema& /*schema*/) {}
};

/// Binary cross-entropy on logits, against values from 0 to 1.
struct BceWithLogits {
  static constexpr const char* kType = "bce_with_logits";
  /// One weight, or one per channel, or none.
  std::vector<double> pos_weight{};

  void declare(Schema& schema);
};

/// The mean absolute error.
struct L1 {
  static constexpr const char* kType = "l1";
  void declare(Schema& /*schema*/) {}
};

/// The absolute error, which turns into the squared one below `beta`.
struct SmoothL1 {
  static constexpr const char* kType = "smooth_l1";
  double beta = 1;

  void declare(Schema& schema);
};

/// One minus the overlap of probabilities and target, for each sample and channel. On logits and classes, or if
/// `binary`, on logits and values from 0 to 1.
struct Dice {
  static constexpr const char* kType = "dice";
  bool binary = false;
  double smooth = 1;
  std::optional<int64_t> ignore_index{};

  void declare(Schema& schema);
};

/// Cross-entropy, or if `binary` its binary form, in which the positions that are already right count for less.
struct Focal {
  static constexpr const char* kType = "focal";
  bool binary = false;
  double gamma = 2;
  std::optional<double> alpha{};
  std::optional<int64_t> ignore_index{};

  void declare(Schema& schema);
};

/// A loss of your own, written forward only.
struct CustomLoss {
  static constexpr const char* kType = "custom";
  /// Gives a scalar that is a mean over the samples.
  std::function<Tensor(const Tensor& output, const Tensor& target)> function{};
  bool takes_classes = false;

  void declare(Schema& schema);
};

/// For an output with a heat map for each class, as logits, and then four channels for the box around each position:
/// the way right and down to its middle, and the logarithms of its width and height, all in positions. The target has
/// the wanted heat, and the box without logarithms.
struct DetectionLoss {
  static constexpr const char* kType = "detection";
  double box_weight = 2;

  void declare(Schema& schema);
};

struct LossTerm;

/// Losses that take one kind of target, each times a factor.
struct LossSum {
  static constexpr const char* kType = "sum";
  std::vector<LossTerm> terms;
  /// For all of the terms.
  std::optional<int64_t> ignore_index{};

  void declare(Schema& schema);
};

using LossOptions =
    std::variant<CrossEntropy, Mse, BceWithLogits, L1, SmoothL1, Dice, Focal, LossSum, CustomLoss, DetectionLoss>;

struct LossTerm {
  LossOptions loss;
  double factor = 1;
};

void decode(const Setting& setting, LossTerm& term);
Setting encode(const LossTerm& term);

/// The `[loss]` table of a configuration. Without a type it is that of the `task`, or else cross-entropy.
LossOptions read_loss(const Setting& config);

/// What turns outputs into probabilities.
enum class Activation : uint8_t { None, Softmax, Sigmoid };

/// What a loss applies to the outputs. Those with a softmax take classes as their target.
Activation activation_of(const LossOptions& loss);
/// The class that every term leaves out.
std::optional<int64_t> ignored_class(const LossOptions& loss);
/// The shape of the target for an output.
Shape target_shape(const LossOptions& loss, const Shape& output);

struct LossResult {
  /// The mean loss, a scalar.
  Tensor value;
  /// Its gradient with respect to the output. No tensor inside an objective, where `value` has it.
  Tensor grad;
};

/// A loss function on one device.
class Loss {
 public:
  explicit Loss(const Device& device, LossOptions options = CrossEntropy{});

  /// The mean loss, for an objective.
  Tensor value(const Tensor& output, const Tensor& target) const;
  /// The same with its gradient, for the stack by hand. If the output is from a training `forward`, any weights that
  /// the loss itself reads get their gradients now.
  LossResult operator()(const Tensor& output, const Tensor& target) const;

  const LossOptions& options() const { return options_; }
  /// Whether the target is a class per sample or position, and not a tensor like the output.
  bool takes_classes() const { return activation_of(options_) == Activation::Softmax; }
  Shape target_shape(const Shape& output) const { return tarn::target_shape(options_, output); }

 private:
  LossOptions options_;
  /// Of the classes, or of the positive targets.
  Tensor weights_;
  std::vector<Loss> terms_;
};

/// The usual losses as functions. Classes lack the channels, or are a probability for each. A target is a number, or
/// has the output's shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& classes, const CrossEntropy& options = {});
Tensor bce_with_logits(const Tensor& logits, const Expr& target);
Tensor mse_loss(const Tensor& output, const Expr& target);
Tensor l1_loss(const Tensor& output, const Expr& target);
Tensor smooth_l1_loss(const Tensor& output, const Expr& target, double beta = 1);

}  // namespace tarn
