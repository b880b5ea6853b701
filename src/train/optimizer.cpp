#include "tarn/optimizer.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "config/text.hpp"
#include "config/typed_table.hpp"
#include "graph/recorder.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The assignments of one pass, over a tensor and the state that goes with it.
class Update {
 public:
  Update(const Tensor& like, Tensors& state) : like_(like), state_(state) {}

  const Shape& shape() const { return like_.shape(); }

  /// Takes the next state tensor, which starts at zero, sets it to `formula(old value)` and returns that.
  template <class Formula>
  Expr track(Formula formula) {
    if (assignments_.size() == state_.size()) state_.push_back(Tensor::full(like_.device(), like_.shape(), 0));
    const Tensor& tensor = state_[assignments_.size()];
    return assignments_.emplace_back(ops::Assignment{tensor, formula(tensor)}).value;
  }

  Expr running_average(const Expr& value, double decay) {
    return track([&](const Expr& old) { return old * decay + value * (1 - decay); });
  }

  /// Sets the tensor itself, and runs the pass.
  void finish(const Expr& value) {
    assignments_.push_back({like_, value});
    ops::assign(assignments_);
  }

 private:
  const Tensor& like_;
  Tensors& state_;
  std::vector<ops::Assignment> assignments_;
};

/// The new value of a weight, given its gradient.
using Rule = std::function<Expr(const Expr& weight, const Expr& grad, Update& update)>;

Expr with_decay(const Expr& grad, const Expr& weight, double decay) {
  return decay == 0 ? grad : weight * decay + grad;
}

/// The scalars that all weights share. Each moves on once in a step, however many rules ask for it.
class Scalars {
 public:
  Scalars(const Device& device, Tensors& state) : device_(device), state_(state) {}

  /// `1 - decay^step`, by a recurrence that keeps its precision in float32.
  Tensor warming(size_t index, double decay) {
    if (index == state_.size()) state_.push_back(Tensor::full(device_, {}, 0));
    if (index == moved_) ops::assign({{state_[moved_++], state_[index] * decay + (1 - decay)}});
    return state_[index];
  }

 private:
  const Device& device_;
  Tensors& state_;
  size_t moved_ = 0;
};

Rule rule_for(const Sgd& sgd, const Tensor& rate, Scalars& scalars) {
  // The first gradient enters the momentum undamped; warming with a decay of a half is a half only then.
  const bool damped = sgd.momentum != 0 && sgd.dampening != 0;
  const Tensor share = damped ? ops::map(where(scalars.warming(0, 0.5) < 0.6, 1, 1 - sgd.dampening)) : Tensor();
  return [=](const Expr& weight, const Expr& raw, Update& update) {
    const Expr grad = with_decay(raw, weight, sgd.weight_decay);
    if (sgd.momentum == 0) return weight - rate * grad;
    const Expr velocity =
        update.track([&](const Expr& old) { return old * sgd.momentum + (damped ? grad * share : grad); });
    return weight - rate * (sgd.nesterov ? velocity * sgd.momentum + grad : velocity);
  };
}

template <class AdamKind>
Rule rule_for(const AdamKind& adam, const Tensor& rate, Scalars& scalars) {
  constexpr bool kDecoupled = std::is_same_v<AdamKind, AdamW>;
  const Tensor first_correction = scalars.warming(0, adam.betas[0]);
  const Tensor second_correction = scalars.warming(1, adam.betas[1]);
  const Expr root = sqrt(second_correction);
  const Tensors factors = ops::map_all({rate * root / first_correction, root * adam.eps, 1 - rate * adam.weight_decay});
  return [=](const Expr& weight, const Expr& raw, Update& update) {
    const Expr grad = with_decay(raw, weight, kDecoupled ? 0 : adam.weight_decay);
    const Expr mean = update.running_average(grad, adam.betas[0]);
    Expr square = update.running_average(grad * grad, adam.betas[1]);
    if (adam.amsgrad) square = update.track([&](const Expr& old) { return maximum(square, old); });
    return (kDecoupled ? weight * factors[2] : weight) - factors[0] * (mean / (sqrt(square) + factors[1]));
  };
}

Rule rule_for(const RmsProp& rms, const Tensor& rate, Scalars& /*scalars*/) {
  return [=](const Expr& weight, const Expr& raw, Update& update) {
    const Expr grad = with_decay(raw, weight, rms.weight_decay);
    Expr spread = update.running_average(grad * grad, rms.alpha);
    if (rms.centered) {
      const Expr mean = update.running_average(grad, rms.alpha);
      spread = rectify(spread - mean * mean);
    }
    const Expr move = grad / (sqrt(spread) + rms.eps);
    if (rms.momentum == 0) return weight - rate * move;
    return weight - rate * update.track([&](const Expr& old) { return old * rms.momentum + move; });
  };
}

/// Newton and Schulz's iteration, with the coefficients of Jordan and others. All singular values come near 1.
Tensor orthogonalized(const Tensor& matrix, int64_t steps) {
  const bool is_wide = matrix.shape()[0] <= matrix.shape()[1];
  Tensor x = ops::map(matrix * ops::map(1 / sqrt(ops::sum(matrix * matrix) + 1e-36)));
  for (int64_t step = 0; step < steps; ++step) {
    const Tensor gram = ops::matmul(x, x, {.a = !is_wide, .b = is_wide});
    const Tensor factor = ops::map(gram * -4.775 + ops::matmul(gram, gram) * 2.0315);
    x = ops::map(x * 3.4445 + (is_wide ? ops::matmul(factor, x) : ops::matmul(x, factor)));
  }
  return x;
}

Rule rule_for(const Muon& muon, const Tensor& rate, Scalars& scalars) {
  const Rule for_others =
      rule_for(AdamW{.betas = {0.9, 0.99}, .eps = 1e-15, .weight_decay = muon.weight_decay}, rate, scalars);
  return [=](const Expr& weight, const Expr& grad, Update& update) {
    const Shape shape = update.shape();
    const Shape flat{shape.batch(), shape.sample().elements()};
    if (flat[0] < 2 || shape.channels() < 2) return for_others(weight, grad, update);
    const Expr mean = update.running_average(grad, muon.momentum);
    const Tensor ahead = ops::map(mean * muon.momentum + grad * (1 - muon.momentum));
    const Tensor move = ops::reshape(orthogonalized(ops::reshape(ahead, flat), muon.ns_steps), shape);
    const double scale = 0.2 * std::sqrt(static_cast<double>(std::max(flat[0], flat[1])));
    return weight - rate * (weight * muon.weight_decay + move * scale);
  };
}

void clip(std::vector<Expr>& grads, const Clipping& clipping) {
  if (clipping.value > 0) {
    for (Expr& grad : grads) grad = minimum(maximum(grad, -clipping.value), clipping.value);
  }
  if (clipping.norm == 0 || grads.empty()) return;
  Tensor square;
  for (const Expr& grad : grads) square = square ? ops::map(square + ops::sum(grad * grad)) : ops::sum(grad * grad);
  const Tensor scale = ops::map(minimum(clipping.norm / (sqrt(square) + 1e-6), 1));
  for (Expr& grad : grads) grad = grad * scale;
}

std::string state_name(const std::string& owner, size_t index) {
  return owner.empty() ? std::to_string(index) : fmt::format("{}/{}", owner, index);
}

/// The faults that no single option shows.
std::string conflict_in(const OptimizerOptions& options) {
  return std::visit(
      [](const auto& typed) -> std::string {
        const auto has_rate = [](const LayerGroup& group) { return group.lr > 0; };
        if (typed.lr == 0 && std::ranges::any_of(typed.groups, has_rate)) return "a group's lr needs an lr above 0";
        if constexpr (requires { typed.betas; }) {
          if (typed.betas.size() != 2) return "betas must be two numbers";
        } else if constexpr (requires { typed.nesterov; }) {
          if (typed.nesterov && (typed.momentum == 0 || typed.dampening != 0)) {
            return "nesterov needs a momentum and no dampening";
          }
        }
        return {};
      },
      options);
}

template <class Options>
void declare_rate_and_decay(Options& options, Schema& schema) {
  schema.add("lr", options.lr, "The learning rate").at_least(0);
  schema.add("weight_decay", options.weight_decay, "Pulls every weight towards zero").at_least(0);
  schema.add("groups", options.groups, "Tables of layers with an lr or a weight_decay of their own");
  schema.add("decay_norms_and_biases", options.decay_norms_and_biases, "Whether the decay reaches weights of one axis");
}

/// The last group that names each weight.
std::map<const Parameter*, LayerGroup> groups_by_weight(const std::vector<LayerGroup>& groups, Layer& model) {
  const auto is_weight = [](const NamedParameter& named) { return named.parameter->role == Parameter::Role::Weight; };
  std::map<const Parameter*, LayerGroup> found;
  for (const LayerGroup& group : groups) {
    for (const std::string& layers : group.layers) {
      const std::vector<NamedParameter> meant = model.parameters(layers);
      for (const NamedParameter& named : meant) found[named.parameter] = group;
      if (std::ranges::any_of(meant, is_weight)) continue;
      std::vector<std::string> weights;
      for (const NamedParameter& named : model.parameters()) {
        if (is_weight(named)) weights.push_back(named.name);
      }
      fail("optimizer.groups: no layer with weights is named \"{}\". {}", layers, suggest(layers, weights));
    }
  }
  return found;
}

template <class Options>
std::pair<double, double> pace_of(const Options& options, const LayerGroup& own, const Shape& shape) {
  const bool decays = options.decay_norms_and_biases || shape.rank() > 1;
  return {own.lr && options.lr > 0 ? *own.lr / options.lr : 1,
          decays ? own.weight_decay.value_or(options.weight_decay) : 0};
}

template <class AdamKind>
void declare_adam(AdamKind& adam, Schema& schema) {
  declare_rate_and_decay(adam, schema);
  schema.add("betas", adam.betas, "The decay of the gradient's mean and of its square's").at_least(0).below(1);
  schema.add("eps", adam.eps, "Added to the denominator").at_least(0);
  schema.add("amsgrad", adam.amsgrad, "Divide by the largest mean square so far");
}

}  // namespace

void LayerGroup::declare(Schema& schema) {
  schema.add("layers", layers, "Names, or the starts of dotted names").required();
  schema.add("lr", lr, "Their learning rate").at_least(0);
  schema.add("weight_decay", weight_decay, "Their weight decay").at_least(0);
}

void decode(const Setting& setting, LayerGroup& group) { group = read_options<LayerGroup>(setting, "a group"); }

Setting encode(LayerGroup group) { return Schema::of(group).write(); }

void Sgd::declare(Schema& schema) {
  declare_rate_and_decay(*this, schema);
  schema.add("momentum", momentum, "The share of the last move that carries on").at_least(0);
  schema.add("dampening", dampening, "The share of the gradient kept out of the momentum").at_least(0).at_most(1);
  schema.add("nesterov", nesterov, "Use Nesterov's momentum");
}

void Adam::declare(Schema& schema) { declare_adam(*this, schema); }
void AdamW::declare(Schema& schema) { declare_adam(*this, schema); }

void RmsProp::declare(Schema& schema) {
  declare_rate_and_decay(*this, schema);
  schema.add("alpha", alpha, "The decay of the mean square").at_least(0).at_most(1);
  schema.add("eps", eps, "Added to the denominator").at_least(0);
  schema.add("momentum", momentum, "The share of the last move that carries on").at_least(0);
  schema.add("centered", centered, "Divide by the deviation, not the root mean square");
}

void Muon::declare(Schema& schema) {
  declare_rate_and_decay(*this, schema);
  schema.add("momentum", momentum, "The decay of the gradient's mean").at_least(0).below(1);
  schema.add("ns_steps", ns_steps, "The iterations that make it orthogonal").at_least(1).at_most(99);
}

OptimizerOptions read_optimizer(const Setting& config) {
  OptimizerOptions options;
  read_typed_table(config, "optimizer", options);
  if (const std::string conflict = conflict_in(options); !conflict.empty()) {
    config["optimizer"].fail("[optimizer]: " + conflict);
  }
  return options;
}

Optimizer::Optimizer(Layer& model, OptimizerOptions options, Clipping clipping)
    : model_(model), options_(std::move(options)), clipping_(clipping), rate_on_host_(base_learning_rate()) {
  checked_table(options_);
  if (const std::string conflict = conflict_in(options_); !conflict.empty()) fail("optimizer: {}", conflict);
  if (!(clipping.norm >= 0 && clipping.value >= 0)) fail("optimizer: a clipping limit cannot be negative");
  if (model.is_built()) find_weights();
}

Optimizer::Optimizer(const Optimizer&) = default;
Optimizer::~Optimizer() = default;

void Optimizer::find_weights() {
  if (!model_.device()) fail("{}: has no weights before its first call or build()", model_.title());
  if (!rate_) rate_ = Tensor::full(model_.device(), {}, rate_on_host_);
  std::set<const Parameter*> known;
  for (const Slot& slot : slots_) known.insert(slot.weight);
  std::visit(
      [&](const auto& typed) {
        auto groups = groups_by_weight(typed.groups, model_);
        for (const auto& [name, parameter] : model_.parameters()) {
          if (parameter->role == Parameter::Role::Weight && !known.contains(parameter))
            slots_.push_back({name, parameter, {}, pace_of(typed, groups[parameter], parameter->value.shape())});
        }
      },
      options_);
}

double Optimizer::base_learning_rate() const {
  return std::visit([](const auto& typed) { return typed.lr; }, options_);
}

void Optimizer::set_learning_rate(double rate) {
  const auto value = static_cast<float>(rate);
  if (rate_) rate_.write<float>({&value, 1});
  rate_on_host_ = rate;
}

std::map<std::string, Tensor> Optimizer::state() const {
  std::map<std::string, Tensor> named;
  const auto add = [&](const std::string& owner, const Tensors& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) named.emplace(state_name(owner, i), tensors[i]);
  };
  add({}, shared_state_);
  for (const Slot& slot : slots_) add(slot.name, slot.state);
  return named;
}

void Optimizer::load_state(const std::map<std::string, Array>& values) {
  find_weights();
  const auto load = [&](const std::string& owner, const Shape& shape, Tensors& tensors) {
    for (size_t i = 0; i < tensors.size() || values.contains(state_name(owner, i)); ++i) {
      if (i == tensors.size()) tensors.push_back(Tensor::empty(model_.device(), shape));
      const auto saved = values.find(state_name(owner, i));
      tensors[i].write(saved != values.end() ? saved->second : Array(shape, DType::Float32));
    }
  };
  load({}, {}, shared_state_);
  for (Slot& slot : slots_) load(slot.name, slot.weight->value.shape(), slot.state);
}

// A recorded step that found no gradients would do nothing in any run.
void Optimizer::step() { update(is_recording()); }

Tensor Optimizer::minimize(const Objective& objective) {
  Tensor value = backward(model_, objective);
  update(true);
  return value;
}

void Optimizer::update(bool needs_gradients) {
  if (Tape::active() != nullptr) fail("an optimizer cannot step inside an objective, whose gradients come at its end");
  const SourceScope scope("optimizer");
  find_weights();
  std::vector<Slot*> slots;
  Tensors own;
  for (Slot& slot : slots_) {
    if (slot.weight->frozen) slot.weight->grad = {};
    if (!slot.weight->grad) continue;
    if (is_from_other_recording(slot.weight->grad)) {
      fail(
          "{} has a gradient that a Step's function left behind, and a run cannot carry that on. Use minimize(), or "
          "call clear_grads() on the model first.",
          slot.name);
    }
    slots.push_back(&slot);
    own.push_back(std::exchange(slot.weight->grad, {}));
  }
  model_.finish_step();
  if (needs_gradients && slots.empty() && std::ranges::any_of(slots_, &Parameter::is_learned, &Slot::weight))
    fail("no weight of the optimizer's model has a gradient");
  // Backward completes the last layer's gradients first, so they go into the first bucket.
  const Tensors summed = ops::sum_over_processes({own.rbegin(), own.rend()});
  std::vector<Expr> grads(summed.rbegin(), summed.rend());
  clip(grads, clipping_);
  Scalars scalars(model_.device(), shared_state_);
  std::map<std::pair<double, double>, Rule> rules;
  for (const Slot* slot : slots) {
    const auto rule_at_pace = [&, pace = slot->pace](auto typed) {
      typed.weight_decay = pace.second;
      return rule_for(typed, pace.first == 1 ? rate_ : ops::map(rate_ * pace.first), scalars);
    };
    if (!rules.contains(slot->pace)) rules[slot->pace] = std::visit(rule_at_pace, options_);
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    const Tensor& weight = slots[i]->weight->value;
    Update update(weight, slots[i]->state);
    update.finish(rules.at(slots[i]->pace)(weight, grads[i], update));
  }
}

}  // namespace tarn
