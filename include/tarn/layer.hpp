#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tarn/autograd.hpp"
#include "tarn/named_tensors.hpp"
#include "tarn/options.hpp"
#include "tarn/parameter.hpp"
#include "tarn/random.hpp"

namespace tarn {

class Tape;
struct ProbeState;

using Shapes = std::vector<Shape>;

/// Whether statistics move and dropout drops. It does not say whether gradients are kept.
enum class Mode : uint8_t { Training, Inference };

/// The numbers that an optimizer could learn.
struct WeightCount {
  int64_t all = 0;
  int64_t frozen = 0;
};

/// What one call of a layer leaves for its backward pass: a section of the tape, with only the tensors that the
/// gradients of its operations need.
class Frame {
 public:
  /// These throw if nothing has said which mode the call is in.
  Mode mode() const;
  bool training() const { return mode() == Mode::Training; }
  /// Whether the frame goes on the stack.
  bool keeps_gradients() const { return tape_ != nullptr; }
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

  std::optional<Mode> mode_;
  size_t outputs_wanted_ = 1;
  Shapes input_shapes_;
  Shapes output_shapes_;
  std::shared_ptr<Tape> tape_;
  /// The marks that the inputs and outputs have on the tape.
  std::vector<uint64_t> input_marks_;
  std::vector<uint64_t> output_marks_;
  Tensors output_grads_;
  std::vector<std::shared_ptr<const Tensor>> saved_;
};

/// A further input that a layer takes from an earlier one, such as a pooling's mask.
struct Port {
  std::string layer;
  size_t output = 0;
};

/// The base of all layers. It owns its parameters, the layers inside it, and a stack of frames. A call whose gradient
/// is needed pushes one and the backward pass pops it, so a layer can run several times in a step.
class Layer {
 public:
  Layer();
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer();

  /// Runs the layer, and the first time builds it. Gradients are kept inside `tarn::backward` and `tarn::grad`.
  Tensor operator()(const Tensor& x);
  Tensor operator()(const Tensor& x, const Tensor& y);
  /// The same for any number of inputs. At least so many outputs come back.
  Tensors call(const Tensors& inputs, size_t outputs = 1) { return run(inputs, std::nullopt, outputs); }
  /// The same, with all outputs by name.
  NamedTensors outputs(const Tensors& inputs);
  NamedTensors outputs(const Tensor& x);

  /// Set the mode of this layer and those inside it. A layer without one trains in a backward pass that is for its
  /// weights. Elsewhere it throws if the mode would matter.
  void train() { set_mode(Mode::Training); }
  void eval() { set_mode(Mode::Inference); }
  void set_mode(std::optional<Mode> mode);
  std::optional<Mode> mode() const { return mode_; }

  /// Creates the parameters for inputs of this shape, batch included, and returns the output's shape.
  /// A layer that is built keeps its parameters and only checks the shape. A whole model's seed is 0 by default.
  Shape build(const Shape& input, const Device& device, std::optional<uint64_t> seed = {});
  /// The same, taking only the shapes of `inputs`. The results are symbolic.
  Tensors build_all(const Tensors& inputs, const Device& device, std::optional<uint64_t> seed = {}, size_t outputs = 1);
  /// Fixes the weights and random numbers of what is yet to be built. Otherwise models that are built by a call get
  /// their seeds from the device, in turn.
  void set_seed(uint64_t seed) { given_seed_ = seed; }

  /// The stack by hand. In training this pushes a frame also outside `tarn::backward`. Inference holds for all the
  /// layers inside, whatever their own mode.
  Tensor forward(const Tensor& x, Mode mode = Mode::Training) { return forward_all({x}, mode).front(); }
  /// Takes the gradient of the latest output, adds to the parameters' gradients and returns that of the input.
  Tensor backward(const Tensor& grad) { return backward_all(grad).front(); }

  /// The same for several inputs or outputs. An input that no gradient reaches gets no tensor.
  Tensors forward_all(const Tensors& inputs, Mode mode = Mode::Training, size_t outputs = 1) {
    return run(inputs, mode, outputs);
  }
  Tensors backward_all(const Tensor& grad) { return backward_from({grad}); }
  /// As `backward_all`, with a gradient or no tensor for each of the first outputs.
  Tensors backward_from(Tensors grads);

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
  /// Those whose name is `name` or starts with it and a dot. The name of an `identity` layer, such as a backbone's
  /// "stage3", stands for all the layers before it. There may be none.
  std::vector<NamedParameter> parameters(const std::string& name);
  WeightCount count_weights();
  void clear_grads();
  /// Moves its weights and statistics towards those of a model of the same form, by this share of the way.
  void copy_weights(Layer& source, double share = 1);
  /// Keeps training from changing `parameters(prefix)`; all by default.
  /// A frozen batch norm uses its running statistics. Throws if nothing is built or no name matches.
  void freeze(const std::string& prefix = {}, bool frozen = true);

  /// The name in the registry, such as "conv".
  virtual std::string type() const = 0;
  /// The options as a table.
  virtual Setting settings() const;
  /// Inputs that follow those a network gives the layer.
  virtual std::vector<Port> extra_inputs() const { return {}; }
  /// For each output that training scores, the factor of its loss.
  virtual std::vector<double> loss_weights() const { return {1}; }
  virtual std::vector<std::string> input_names() const;
  virtual std::vector<std::string> output_names() const;

  /// The layers directly inside this one: those that it has added.
  virtual std::vector<Layer*> children() const;
  /// Those at any depth, each before the ones inside it.
  std::vector<Layer*> descendants() const;
  /// The layer inside with this name, such as "stage2.conv1". Throws if there is none.
  virtual Layer& operator[](const std::string& name) const;

  /// The shape of one sample of each input: as configured, or what the layer was built for.
  const Shapes& input_samples() const { return input_samples_; }
  bool has_sample_shape() const { return !input_samples_.empty(); }
  /// That of the input. Several follow each other in it: as channels if their spatial sizes agree, and otherwise in one
  /// vector. A network or a module also takes them joined in that way.
  Shape sample_shape() const;
  /// The shape of the first output, for the batch that the layer was built with.
  const Shape& output_shape() const { return output_shape_; }

  const std::string& name() const { return name_; }
  /// Sets what errors call the layer: its name, and where it is defined.
  void set_name(std::string name, std::string place = {});
  /// For example `model.toml:14: layer "pool2" (max_pool)`.
  std::string title() const;

  bool is_built() const { return built_; }
  const Device& device() const { return device_; }

 protected:
  /// Creates the parameters, and any layers that depend on the shapes.
  virtual void on_build(const Shapes& /*inputs*/) {}
  /// A layer is one of these two: the first for one input and output.
  virtual Tensor on_forward(const Tensor& x, Frame& frame);
  virtual Tensors on_forward_all(const Tensors& inputs, Frame& frame);
  /// These run the frame's tape, unless a layer overrides one. `grad` is that of the first output.
  virtual Tensor on_backward(const Tensor& grad, const Frame& frame);
  virtual Tensors on_backward_all(const Tensor& grad, const Frame& frame);

  /// Makes a layer inside this one, from the arguments of its constructor.
  template <class L, class... Arguments>
  L& add(const std::string& name, Arguments&&... arguments) {
    return static_cast<L&>(add(name, std::make_shared<L>(std::forward<Arguments>(arguments)...)));
  }
  template <class L>
  L& add(const std::string& name, typename L::Options options) {
    return static_cast<L&>(add(name, std::make_shared<L>(std::move(options))));
  }
  /// Takes in one that exists. A layer that is given by reference must live as long as this one.
  Layer& add(const std::string& name, std::shared_ptr<Layer> layer);
  Layer& add(const std::string& name, Layer& layer) { return add(name, {std::shared_ptr<void>(), &layer}); }
  /// Takes in a layer under the name that it has. Its seed follows from this layer's and from `position`.
  void hold(std::shared_ptr<Layer> layer, uint64_t position);

  /// Adds a parameter with `value` in every element. Counts are int64.
  Parameter& add_parameter(std::string name, const Shape& shape, double value,
                           Parameter::Role role = Parameter::Role::Weight, DType dtype = DType::Float32);
  /// Adds a weight that is uniform between `-bound` and `bound`.
  Parameter& add_random_parameter(std::string name, const Shape& shape, double bound);
  /// Adds a "weight" of ones and a "bias" of zeros, as a normalisation has.
  std::pair<Tensor, Tensor> add_weight_and_bias(int64_t channels);
  /// Random numbers whose state is a parameter, and so goes into checkpoints.
  Random random();
  Tensor random_uniform(const Shape& shape) { return random().uniform(shape); }
  /// Makes that state now, and not at its first use.
  void add_random_state() { random(); }

  /// The frame on top of the stack. Throws if there is none.
  const Frame& top_frame() const;
  uint64_t seed();
  void set_input_samples(Shapes samples) { input_samples_ = std::move(samples); }

 private:
  friend class LayerCall;
  friend class Probe;
  class PendingFrame;

  Tensors run(const Tensors& inputs, std::optional<Mode> asked, size_t outputs);
  /// Runs `first_call` after `on_build`. If either throws, all stays unbuilt.
  Tensors build_for(const Tensors& inputs, const std::function<Tensors()>& first_call);
  /// Runs `on_forward_all` on a section of the active tape, or on a new tape, and pushes the frame.
  Tensors run_on_tape(const Tensors& inputs, Frame& frame);
  Tensors run_checked(const Tensors& inputs, Frame& frame);
  Frame pop_frame();
  Tensors run_backward(Tensors grads);
  void drop_parameters();

  std::string name_;
  std::string place_;
  Device device_;
  std::optional<Mode> mode_;
  std::optional<uint64_t> given_seed_;
  bool built_ = false;
  Shapes input_samples_;
  Shape output_shape_;
  std::deque<Parameter> parameters_;
  Parameter* random_calls_ = nullptr;
  std::vector<std::shared_ptr<Layer>> children_;
  /// The layer from which this one has its seed, and its position there.
  std::weak_ptr<Layer> parent_;
  uint64_t position_ = 0;
  /// The layers that have had a seed from this one without being added.
  uint64_t guests_ = 0;
  std::vector<std::weak_ptr<ProbeState>> probes_;
  std::vector<Frame> stack_;
  /// Owns nothing, but tells others whether this layer still lives.
  std::shared_ptr<Layer> self_{this, [](Layer* /*self*/) {}};
};

/// As `backward`, but only the weights of `model` get gradients.
Tensor backward(Layer& model, const Objective& objective);

/// A line for each layer, with its options and, once it is built, its output's shape and its weights.
std::ostream& operator<<(std::ostream& out, Layer& layer);

/// The options of a layer that has none.
struct NoOptions {
  void declare(Schema& /*schema*/) {}
};

/// A layer with an options struct, from which its parsing, checking and saving follow. `Self` has a `kType`.
template <class Self, class OptionsType = NoOptions, class Base = Layer>
class LayerWith : public Base {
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
