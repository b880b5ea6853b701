#pragma once

#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "tarn/layer.hpp"

/// Options, their defaults and the formulas are those of `torch.optim`.
namespace tarn {

/// Layers with a learning rate or a weight decay of their own. The schedule scales all rates alike.
struct LayerGroup {
  /// Names, or the starts of dotted names. Of several groups that name a weight, the last counts.
  std::vector<std::string> layers{};
  std::optional<double> lr{};
  std::optional<double> weight_decay{};

  void declare(Schema& schema);
};

void decode(const Setting& setting, LayerGroup& group);
Setting encode(LayerGroup group);

struct Sgd {
  static constexpr const char* kType = "sgd";
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  std::vector<LayerGroup> groups{};
  bool decay_norms_and_biases = true;

  void declare(Schema& schema);
};

struct Adam {
  static constexpr const char* kType = "adam";
  double lr = 1e-3;
  std::vector<double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  std::vector<LayerGroup> groups{};
  bool decay_norms_and_biases = true;

  void declare(Schema& schema);
};

/// Adam with the decay applied to the weights and not to the gradient.
struct AdamW {
  static constexpr const char* kType = "adamw";
  double lr = 1e-3;
  std::vector<double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  std::vector<LayerGroup> groups{};
  bool decay_norms_and_biases = true;

  void declare(Schema& schema);
};

struct RmsProp {
  static constexpr const char* kType = "rmsprop";
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  std::vector<LayerGroup> groups{};
  bool decay_norms_and_biases = true;

  void declare(Schema& schema);
};

/// Jordan and others' Muon, with PyTorch's "match_rms_adamw": the momentum of each matrix or filter bank is made nearly
/// orthogonal, which gains much in short runs. Biases and the like take AdamW at the same rate.
struct Muon {
  static constexpr const char* kType = "muon";
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  int64_t ns_steps = 5;
  std::vector<LayerGroup> groups{};
  bool decay_norms_and_biases = true;

  void declare(Schema& schema);
};

using OptimizerOptions = std::variant<Sgd, Adam, AdamW, RmsProp, Muon>;

/// The `[optimizer]` table of a configuration; SGD if there is none.
OptimizerOptions read_optimizer(const Setting& config);

/// Limits on the gradients before an update. Zero means none.
struct Clipping {
  /// The largest L2 norm of all gradients together.
  double norm = 0;
  /// The largest magnitude of any element, applied first.
  double value = 0;
};

/// Updates the weights of a layer, which may be built later. All its state is on the device, so `step` can be recorded.
class Optimizer {
 public:
  Optimizer(Layer& model, OptimizerOptions options, Clipping clipping = {});
  Optimizer(const Optimizer&);
  ~Optimizer();

  /// Applies and clears the gradients. Throws first if a `forward` of the model had no `backward`.
  void step();
  /// `backward` for just this model's weights, and then `step`. Returns the objective's value.
  Tensor minimize(const Objective& objective);

  /// The learning rate in the options.
  double base_learning_rate() const;
  /// Sets the rate of the coming steps, recorded ones included.
  void set_learning_rate(double rate);

  /// The momenta and the like, by name. They exist from the first `step` on.
  std::map<std::string, Tensor> state() const;
  /// Takes the values of an earlier `state()`, from any device.
  void load_state(const std::map<std::string, Array>& values);

 private:
  struct Slot {
    std::string name;
    Parameter* weight;
    Tensors state;
    /// Its learning rate over the options', and its weight decay.
    std::pair<double, double> pace;
  };

  /// Gives each weight that has been built a slot.
  void find_weights();
  void update(bool needs_gradients);

  Layer& model_;
  OptimizerOptions options_;
  Clipping clipping_;
  double rate_on_host_;
  Tensor rate_;
  /// Scalars that all weights share, such as Adam's bias corrections.
  Tensors shared_state_;
  std::vector<Slot> slots_;
};

}  // namespace tarn
