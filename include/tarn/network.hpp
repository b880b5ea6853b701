#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tarn/layer.hpp"

namespace tarn {

/// A layer's name, and the layers it reads.
struct Wiring {
  /// Defaults to the position, from 0.
  std::string name{};
  /// Defaults to the layer before. "input" is the network's input.
  std::vector<std::string> inputs{};
};

/// Layers in order, each reading any of the earlier ones. The last gives the output. A network is itself a layer.
class Network : public Layer {
 public:
  static constexpr size_t kMaxLayers = 4096;

  Network();
  ~Network() override;
  /// The network of a configuration's `[model]` table.
  explicit Network(const Setting& config);

  /// Appends a new layer: `net.add<Conv>({.out_channels = 8, .kernel_size = 3})`.
  template <class L>
  L& add(typename L::Options options = {}, Wiring wiring = {}) {
    return static_cast<L&>(add(std::make_shared<L>(std::move(options)), std::move(wiring)));
  }
  /// The same for a module without options, from the arguments of its constructor.
  template <class L, class... Arguments>
  requires(!requires { typename L::Options; }) L& add(Arguments&&... arguments) {
    return static_cast<L&>(add(std::make_shared<L>(std::forward<Arguments>(arguments)...)));
  }
  /// Appends a layer, which may already be part of this network: its parameters are then shared.
  Layer& add(std::shared_ptr<Layer> layer, Wiring wiring = {});
  /// Appends the layers that a list of tables describes.
  void add_all(const Setting& layers);

  /// Names a further input of `forward_all`, for the layers that are added later. Once their shapes are known, the
  /// network also takes all inputs as one tensor, whose samples have `sample_shape`.
  void add_input(const std::string& name);
  /// Names the layers whose outputs `forward_all` gives, in place of the last. Training scores each against the
  /// target, times its weight, which is 1 by default. Evaluation and prediction take the first.
  void set_outputs(const std::vector<std::string>& names, std::vector<double> loss_weights = {});
  /// Calls the outputs by other names than their layers have.
  void name_outputs(std::vector<std::string> names);
  std::vector<std::string> input_names() const override { return input_names_; }
  std::vector<std::string> output_names() const override;
  /// The layers, or inputs, that give the outputs.
  std::vector<std::string> output_layers() const;

  size_t size() const { return nodes_.size(); }
  Layer& layer(size_t position) const { return *nodes_.at(position).layer; }
  const Wiring& wiring(size_t position) const { return nodes_.at(position).wiring; }
  Layer& operator[](const std::string& name) const override;

  /// The shape of a layer's output, for the batch that the network was built with.
  Shape output_shape(size_t position) const { return nodes_.at(position).output_shape.value_or(Shape()); }
  using Layer::output_shape;

  /// The type of the layer that gives the first output, also within blocks.
  std::string final_type() const;
  /// Whether the layers from this position on read nothing earlier than the first output of the layer before it.
  bool splits_at(size_t position) const;

  std::string type() const override { return "network"; }
  /// A table with the list of `layers`.
  Setting settings() const override;
  std::vector<double> loss_weights() const override { return loss_weights_; }

 protected:
  void on_build(const Shapes& inputs) override;
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensors on_forward_all(const Tensors& inputs, Frame& frame) override;
  /// The tape has a subclass's own work too, so one that added its gradient again would be wrong.
  Tensor on_backward(const Tensor& grad, const Frame& frame) final { return Layer::on_backward(grad, frame); }
  Tensors on_backward_all(const Tensor& grad, const Frame& frame) final { return Layer::on_backward_all(grad, frame); }

 private:
  /// An output of a node. Slot 0 holds the network's inputs and slot `i + 1` is node `i`.
  struct Source {
    size_t slot;
    size_t output;
  };
  struct Node {
    Layer* layer;
    Wiring wiring;
    std::vector<Source> sources{};
    size_t outputs_wanted = 1;
    /// The position of the last node that reads it, after which its outputs are freed.
    size_t last_reader = 0;
    std::optional<Shape> output_shape{};
  };

  Source source_of(const std::string& name) const;
  std::vector<Source> ends() const { return outputs_.empty() ? std::vector<Source>{{nodes_.size(), 0}} : outputs_; }
  Tensors flow(const Tensors& inputs);

  std::vector<Node> nodes_;
  std::map<std::string, Source> named_{{"input", {0, 0}}};
  std::vector<std::string> input_names_{"input"};
  std::vector<Source> outputs_;
  std::vector<std::string> output_names_;
  std::vector<double> loss_weights_{1};
};

/// A network in which each layer reads the one before, which is the default.
using Sequential = Network;

}  // namespace tarn
