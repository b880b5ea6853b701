#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tarn/options.hpp"
#include "tarn/tensor.hpp"

namespace tarn {

class Tape;

using Shapes = std::vector<Shape>;

enum class Mode : uint8_t { Training, Inference };

/// A tensor that belongs to a layer.
struct Parameter {
  enum class Role : uint8_t {
    /// Learned by the optimizer.
    Weight,
    /// Updated by the layer itself, such as a running mean.
    Statistic,
    /// State of the run, which a model file does not hold.
    Counter,
  };

  /// Adds to `grad`.
  void accumulate(const Tensor& gradient);

  std::string name;
  Role role = Role::Weight;
  Tensor value;
  /// The sum of the gradients since the last optimizer step; no tensor if there were none.
  Tensor grad;
  /// Whether training leaves it as it is.
  bool frozen = false;
};

/// A parameter under its full name, such as "conv1.weight".
struct NamedParameter {
  std::string name;
  Parameter* parameter;
};

/// The numbers that an optimizer could learn.
struct WeightCount {
  int64_t all = 0;
  int64_t frozen = 0;
};

/// What one call of `forward` leaves for its `backward`: a tape of the operations that ran, with only the tensors that
/// their gradients need.
class Frame {
 public:
  Mode mode() const { return mode_; }
  bool training() const { return mode_ == Mode::Training; }
  /// How many outputs the caller reads. A pooling's mask is its second.
  size_t outputs_wanted() const { return outputs_wanted_; }
  const Shapes& input_shapes() const { return input_shapes_; }

  /// Keeps tensors for an `on_backward`, with the values that they have now.
  void save(Tensors tensors);
  const Tensor& saved(size_t index = 0) const { return *saved_.at(index); }
  /// During `backward`, the gradient of each output; no tensor for one that has none.
  const Tensors& output_grads() const { return output_grads_; }

 private:
  friend class Layer;

  Mode mode_ = Mode::Inference;
  size_t outputs_wanted_ = 1;
  Shapes input_shapes_;
  Shapes output_shapes_;
  std::shared_ptr<Tape> tape_;
  /// The marks that the inputs and outputs have on the tape.
  std::vector<uint64_t> input_marks_;
  std::vector<uint64_t> output_marks_;
  Tensors output_grads_;
  std::vector<std::shared_ptr<const Tensor>> saved_;
  /// The stack depth of each layer inside this one before the call, to return to after an exception.
  std::vector<size_t> inner_depths_;
};

/// A further input that a layer takes from an earlier one, such as a pooling's mask.
struct Port {
  std::string layer;
  size_t output = 0;
};

/// The base of all layers. It owns the parameters and a stack of frames: a training `forward` pushes one and
/// `backward` pops it, so a layer can run several times before its gradients are taken in reverse order.
class Layer {
 public:
  Layer();
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer();

  /// Creates the parameters for inputs of this shape, batch included, and returns the output's shape.
  /// A layer that is built keeps its parameters and only checks the shape.
  Shape build(const Shape& input, const Device& device, uint64_t seed = 0);
  Tensor forward(const Tensor& x, Mode mode = Mode::Training);
  /// Takes the gradient of the latest output, adds to the parameters' gradients and returns that of the input.
  Tensor backward(const Tensor& grad);

  /// The same for several inputs or outputs. An input that no gradient reaches gets no tensor.
  Tensors forward_all(const Tensors& inputs, Mode mode = Mode::Training, size_t outputs = 1);
  Tensors backward_all(const Tensor& grad) { return backward_from({grad}); }
  /// As `backward_all`, with a gradient or no tensor for each of the first outputs.
  Tensors backward_from(Tensors grads);
  /// As `build`, taking only the shapes of `inputs`. The results are symbolic.
  Tensors build_all(const Tensors& inputs, const Device& device, uint64_t seed = 0, size_t outputs = 1);

  /// The frames that wait for `backward`.
  size_t stack_depth() const { return stack_.size(); }
  /// The memory that the frames of this layer and those inside it hold.
  size_t stack_bytes() const;
  /// Pops the top frame without computing its gradients.
  void discard_frame();
  /// Empties the stacks of this layer and those inside it.
  void clear_stack();
  /// Throws, naming the layer, if a `forward` had no `backward`. The stacks are empty afterwards.
  void finish_step();

  /// The parameters of this layer and those inside it.
  std::vector<NamedParameter> parameters();
  WeightCount count_weights();
  void clear_grads();
  /// Keeps training from changing the parameters whose name is `prefix` or starts with it and a dot; all by default.
  /// A frozen batch norm uses its running statistics. Throws if the layer is not built or no name matches.
  void freeze(const std::string& prefix = {}, bool frozen = true);

  /// The name in the registry, such as "conv".
  virtual std::string type() const = 0;
  /// The options as a table.
  virtual Setting settings() const { return Setting(Setting::Table()); }
  /// Inputs that follow those a network gives the layer.
  virtual std::vector<Port> extra_inputs() const { return {}; }
  /// For each output that training scores, the factor of its loss.
  virtual std::vector<double> loss_weights() const { return {1}; }
  /// The layers directly inside this one.
  virtual std::vector<Layer*> children() const { return {}; }

  const std::string& name() const { return name_; }
  /// Sets what errors call the layer: its name, and where it is defined.
  void set_name(std::string name, std::string place = {});
  /// For example `model.toml:14: layer "pool2" (max_pool)`.
  std::string title() const;

  bool is_built() const { return built_; }
  const Device& device() const { return device_; }

 protected:
  /// Creates the parameters.
  virtual void on_build(const Shapes& /*inputs*/) {}
  /// A layer is one of these two: the first for one input and output.
  virtual Tensor on_forward(const Tensor& x, Frame& frame);
  virtual Tensors on_forward_all(const Tensors& inputs, Frame& frame);
  /// These run the frame's tape, unless a layer overrides one. `grad` is that of the first output.
  virtual Tensor on_backward(const Tensor& grad, const Frame& frame);
  virtual Tensors on_backward_all(const Tensor& grad, const Frame& frame);

  /// Adds a parameter with `value` in every element. Counts are int64.
  Parameter& add_parameter(std::string name, const Shape& shape, double value,
                           Parameter::Role role = Parameter::Role::Weight, DType dtype = DType::Float32);
  /// Adds a weight that is uniform between `-bound` and `bound`.
  Parameter& add_random_parameter(std::string name, const Shape& shape, double bound);
  /// Adds a "weight" of ones and a "bias" of zeros, as a normalisation has.
  std::pair<Tensor, Tensor> add_weight_and_bias(int64_t channels);
  /// Lets the layer call `random_uniform`; for `on_build`.
  void add_random_state();
  /// New numbers in [0, 1) at each call, the same on every device.
  Tensor random_uniform(const Shape& shape);

  /// The frame on top of the stack. Throws if there is none.
  const Frame& top_frame() const;
  uint64_t seed() const { return seed_; }

 private:
  template <class Action>
  auto naming_this_layer(Action action);
  std::vector<Layer*> descendants() const;
  /// The weights that training changes, here and in the layers inside.
  std::vector<Parameter*> learned_weights();
  /// Runs `on_forward_all` on the frame's tape.
  Tensors forward_on_tape(const Tensors& inputs, Frame& frame);
  void unwind(const Frame& frame);

  std::string name_;
  std::string place_;
  Device device_;
  uint64_t seed_ = 0;
  bool built_ = false;
  std::deque<Parameter> parameters_;
  Parameter* random_calls_ = nullptr;
  std::vector<Frame> stack_;
};

/// The options of a layer that has none.
struct NoOptions {
  void declare(Schema& /*schema*/) {}
};

/// A layer with an options struct, from which its parsing, checking and saving follow. `Self` has a `kType`.
template <class Self, class OptionsType = NoOptions>
class LayerWith : public Layer {
 public:
  using Options = OptionsType;

  explicit LayerWith(Options options = {}) : options_(checked(std::move(options), Self::kType)) {}

  const Options& options() const { return options_; }
  std::string type() const override { return Self::kType; }
  Setting settings() const override {
    Options copy = options_;
    return Schema::of(copy).write();
  }

 private:
  Options options_;
};

}  // namespace tarn
