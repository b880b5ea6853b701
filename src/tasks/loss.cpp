// The losses, written forward only. Where processes share a batch, each gives this process's estimate of the
// mean, which then counts by its share of the rows.

#include "tarn/loss.hpp"

#include <algorithm>
#include <numbers>

#include "config/typed_table.hpp"
#include "graph/operation.hpp"
#include "graph/shape_rules.hpp"

namespace tarn {
namespace {

double share_of(int64_t count) { return 1 / static_cast<double>(count); }

struct LossOperands {
  const Tensor& output;
  const Tensor& target;
  const Tensor& weights;

  Tensor mean(const Expr& per_value) const { return ops::sum(per_value * share_of(output.shape().elements())); }
};

/// The sum over all processes, times what this one's rows weigh.
Expr own_total(const Tensor& values, double least = 0) {
  const Tensor total = ops::sum_over_processes({ops::sum(values)}).front();
  return (least > 0 ? maximum(total, least) : Expr(total)) * current_shard().weight();
}

/// A batch of only weightless or ignored classes teaches nothing; it must not end the run with 0 / 0.
Tensor inverse_total(const Tensor& weights) {
  const Expr total = own_total(weights);
  return ops::map(where(total, 1 / total, 0));
}

// The kernel gives the gradient too, so the tape would only add passes over the logits.
Tensor value(const CrossEntropy& loss, const LossOperands& at) {
  const Shape& shape = at.output.shape();
  if (at.weights && at.weights.shape()[0] != shape[1]) {
    fail("loss.weight has {} values, but the model has {} outputs", at.weights.shape()[0], shape[1]);
  }
  const bool all_count_alike = !at.weights && !loss.ignore_index;
  const auto each =
      ops::cross_entropy(detach(at.output), at.target, at.weights, loss.label_smoothing,
                         all_count_alike ? share_of(shape.batch() * shape.positions()) : 1, loss.ignore_index);
  if (all_count_alike) return with_gradient(ops::sum(each.losses), at.output, each.grad);
  const Tensor scale = inverse_total(each.weights);
  return with_gradient(ops::sum(each.losses * scale), at.output, each.grad * scale);
}

Expr binary_entropy(const Expr& logit, const Expr& target, const Expr& positive_weight = 1) {
  return (1 - target) * logit + ((positive_weight - 1) * target + 1) * ops::softplus(-logit);
}

Tensor value(const Mse& /*loss*/, const LossOperands& at) {
  return at.mean((at.output - at.target) * (at.output - at.target));
}

Tensor value(const L1& /*loss*/, const LossOperands& at) { return at.mean(abs(at.output - at.target)); }

Tensor value(const SmoothL1& loss, const LossOperands& at) {
  if (loss.beta == 0) return value(L1{}, at);
  const Expr error = abs(at.output - at.target);
  return at.mean(where(error < loss.beta, error * error * (0.5 / loss.beta), error - 0.5 * loss.beta));
}

Tensor value(const BceWithLogits& /*loss*/, const LossOperands& at) {
  if (!at.weights) return at.mean(binary_entropy(at.output, at.target));
  if (const int64_t count = at.weights.shape()[0]; count != 1 && count != at.output.shape().channels()) {
    fail("loss.pos_weight has {} values, but the model has {} outputs", count, at.output.shape().channels());
  }
  return at.mean(binary_entropy(at.output, at.target, at.weights));
}

Tensor value(const Dice& loss, const LossOperands& at) {
  const Tensor truth = loss.binary ? at.target : ops::one_hot(at.target, at.output.shape(), loss.ignore_index);
  Expr belief = loss.binary ? sigmoid(at.output) : Expr(ops::softmax(at.output));
  if (loss.ignore_index) belief = belief * ops::sum(truth, {1});
  const ops::Axes positions = ops::cell_axes(truth);
  const Tensor overlap = ops::sum(belief * truth, positions);
  const Expr score = (2 * overlap + loss.smooth) / (ops::sum(belief + truth, positions) + loss.smooth);
  return ops::sum((1 - score) * share_of(overlap.shape().elements()));
}

Tensor value(const Focal& loss, const LossOperands& at) {
  const auto focus = [&](const Expr& right) { return pow(maximum(1 - right, 1e-12), loss.gamma); };
  if (!loss.binary) {
    const auto each = ops::cross_entropy(at.output, at.target, {}, 0, 1, loss.ignore_index);
    return ops::sum(focus(exp(-each.losses)) * each.losses * inverse_total(each.weights));
  }
  const auto blend = [&](const Expr& positive) { return positive * at.target + (1 - positive) * (1 - at.target); };
  return at.mean(binary_entropy(at.output, at.target) * focus(blend(sigmoid(at.output))) *
                 (loss.alpha ? blend(*loss.alpha) : 1));
}

/// Generalised intersection over union, of boxes that are given by their middles and sizes.
Expr box_overlap(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  Expr shared = 1;
  Expr hull = 1;
  for (size_t axis = 0; axis < 2; ++axis) {
    const Expr& own = a[axis + 2];
    const Expr& other = b[axis + 2];
    const Tensor inside = ops::map(minimum(minimum(own, other), (own + other) / 2 - abs(a[axis] - b[axis])));
    shared = shared * rectify(inside);
    hull = hull * (own + other - inside);
  }
  const Tensors areas = ops::map_all({shared, a[2] * a[3] + b[2] * b[3] - shared, hull});
  return areas[0] / areas[1] + areas[1] / areas[2] - 1;
}

/// How far a box is from having between half and twice the wanted size, and its middle within the wanted box. The
/// overlap has no slope to speak of for a box that has shrunk to a point or grown over the image.
Tensor box_straying(const Tensors& output, const std::vector<Expr>& wanted) {
  Expr sum = 0;
  for (size_t axis = 0; axis < 2; ++axis) {
    const Expr size = maximum(wanted[axis + 2], 1e-3);
    sum = ops::map(sum + rectify(abs(output[axis + 2] - log(size)) - std::numbers::ln2) +
                   rectify(abs(output[axis] - wanted[axis]) / maximum(size, 1) - 0.5));
  }
  return ops::map(sum);
}

// The heat is scored by Li and others' quality focal loss. A large box has more warm positions, which count for less.
Tensor value(const DetectionLoss& loss, const LossOperands& at) {
  const int64_t classes = at.output.shape().channels() - 4;
  if (classes < 1) fail("the loss takes a channel for each class and 4 for a box, got {}", at.output.shape().str());
  Tensors raw;
  std::vector<Expr> found;
  std::vector<Expr> wanted;
  for (int64_t part = 0; part < 4; ++part) {
    const Tensor own = raw.emplace_back(ops::slice_channels(at.output, classes + part, 1));
    found.emplace_back(part < 2 ? own : ops::map(exp(ops::clamp(own, -8, 8))));
    wanted.emplace_back(ops::slice_channels(at.target, classes + part, 1));
  }
  const Tensor logits = ops::slice_channels(at.output, 0, classes);
  const Tensor heat = ops::slice_channels(at.target, 0, classes);
  const Tensor warmth = ops::map(ops::sum(heat, {1}) / maximum(wanted[2] * wanted[3], 25));
  const Tensor share = ops::map(warmth * inverse_total(warmth));
  // All positions weigh the same in the heat. With `share`, small boxes would be more confident than they should be.
  const Tensor weight = 2 / own_total(heat, 8);
  const Expr miss = sigmoid(logits) - heat;
  return ops::map(ops::sum(binary_entropy(logits, heat) * miss * miss * weight) +
                  ops::sum((1 - box_overlap(found, wanted) + box_straying(raw, wanted)) * share) * loss.box_weight);
}

Tensor value(const CustomLoss& loss, const LossOperands& at) {
  const Tensor mean = loss.function(at.output, at.target);
  if (!mean || mean.shape().rank() != 0) fail("a loss must give a scalar, such as that of ops::mean");
  return mean;
}

LossOptions ignoring(LossOptions options, std::optional<int64_t> index) {
  if (!index) return options;
  std::visit(
      [&]<class Kind>([[maybe_unused]] Kind& loss) {
        if constexpr (requires { loss.ignore_index; }) {
          loss.ignore_index = index;
        } else {
          fail("loss.ignore_index names a class, and {} takes none", Kind::kType);
        }
      },
      options);
  return options;
}

Tensor loss_against(LossOptions options, const Tensor& output, const Expr& target) {
  const std::optional<double> number = constant_of(target);
  const Tensor whole = number ? ops::filled(output.shape(), output.device(), *number) : ops::as_tensor(target);
  return Loss(output.device(), std::move(options)).value(output, whole);
}

Tensor upload_weights(const Device& device, const std::vector<double>& weights) {
  return weights.empty() ? Tensor() : Tensor(device, Array({std::ssize(weights)}, weights).as(DType::Float32));
}

}  // namespace

Loss::Loss(const Device& device, LossOptions options) : options_(std::move(options)) {
  checked_table(options_);
  const auto prepare = [&]<class Kind>(const Kind& loss) {
    if constexpr (std::is_same_v<Kind, CrossEntropy>) {
      if (!loss.weight.empty() && std::ranges::max(loss.weight) == 0) fail("loss.weight must have a value above zero");
      weights_ = upload_weights(device, loss.weight);
    } else if constexpr (std::is_same_v<Kind, BceWithLogits>) {
      weights_ = upload_weights(device, loss.pos_weight);
    } else if constexpr (std::is_same_v<Kind, Dice> || std::is_same_v<Kind, Focal>) {
      if (loss.binary && loss.ignore_index) fail("loss.ignore_index names a class, and a binary loss takes none");
      if constexpr (std::is_same_v<Kind, Focal>) {
        if (!loss.binary && loss.alpha) fail("loss.alpha is only for a binary loss");
      }
    } else if constexpr (std::is_same_v<Kind, CustomLoss>) {
      if (!loss.function) fail("a custom loss is a function in a program. Name another loss.type.");
    } else if constexpr (std::is_same_v<Kind, LossSum>) {
      for (const LossTerm& term : loss.terms) terms_.emplace_back(device, ignoring(term.loss, loss.ignore_index));
      if (terms_.empty() || std::ranges::count(terms_, takes_classes(), &Loss::takes_classes) != std::ssize(terms_)) {
        fail("loss.terms must be losses that all take classes, or all take values");
      }
    }
  };
  std::visit(prepare, options_);
}

Tensor Loss::value(const Tensor& output, const Tensor& target) const {
  const SourceScope source("loss");
  if (const Shape expected = target_shape(output.shape()); target.shape() != expected) {
    fail("for an output of {}, the target must have the shape {}, got {}", output.shape().str(), expected.str(),
         target.shape().str());
  }
  const auto compute = [&]<class Kind>(const Kind& loss) -> Tensor {
    if constexpr (std::is_same_v<Kind, LossSum>) {
      Expr total = 0;
      for (size_t i = 0; i < terms_.size(); ++i) total = total + terms_[i].value(output, target) * loss.terms[i].factor;
      return total;
    } else {
      return tarn::value(loss, {output, target, weights_});
    }
  };
  return std::visit(compute, options_);
}

LossResult Loss::operator()(const Tensor& output, const Tensor& target) const {
  if (Tape::active() != nullptr) return {value(output, target), {}};
  const bool is_from_training = output.mark() > Tape::kDetached;
  Tape tape(is_from_training ? Tape::every_weight : Tape::Learns());
  const Tensor watched = tape.watch(output);
  LossResult result;
  result.value = tape.differentiate([&] { return value(watched, detach(target)); },
                                    [&] { result.grad = tape.take_gradient(watched.mark()); });
  if (!result.grad) fail("the loss does not depend on the model's output");
  return {part_of_mean(result.value), result.grad};
}

Tensor cross_entropy(const Tensor& logits, const Tensor& classes, const CrossEntropy& options) {
  if (classes.shape() != logits.shape())
    return Loss(logits.device(), options).value(logits, cast(classes, DType::Int32));
  if (options.label_smoothing != 0 || !options.weight.empty() || options.ignore_index)
    fail("cross_entropy takes no options with probabilities as its target");
  return -mean(sum(classes * log_softmax(logits), {1}));
}

Tensor bce_with_logits(const Tensor& logits, const Expr& target) {
  return loss_against(BceWithLogits{}, logits, target);
}
Tensor mse_loss(const Tensor& output, const Expr& target) { return loss_against(Mse{}, output, target); }
Tensor l1_loss(const Tensor& output, const Expr& target) { return loss_against(L1{}, output, target); }

Tensor smooth_l1_loss(const Tensor& output, const Expr& target, double beta) {
  return loss_against(SmoothL1{beta}, output, target);
}

}  // namespace tarn
