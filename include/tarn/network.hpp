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

  Network() = default;
  /// The network of a configuration's `[model]` table.
  explicit Network(const Setting& config);

  /// Appends a new layer: `net.add<Conv>({.out_channels = 8, .kernel_size = 3})`.
  template <class L>
  L& add(typename L::Options options = {}, Wiring wiring = {}) {
    return static_cast<L&>(add(std::make_shared<L>(std::move(options)), std::move(wiring)));
  }
  /// Appends a layer, which may already be part of this network: its parameters are then shared.
  Layer& add(std::shared_ptr<Layer> layer, Wiring wiring = {});
  /// Appends the layers that a list of tables describes.
  void add_all(const Setting& layers);

  size_t size() const { return nodes_.size(); }
  Layer& layer(size_t position) const { return *nodes_.at(position).layer; }
  const Wiring& wiring(size_t position) const { return nodes_.at(position).wiring; }
  /// The layer with this name. Throws if there is none.
  Layer& operator[](const std::string& name) const;

  /// The shape of one input sample: `model.input`, or what the network was built for.
  const Shape& sample_shape() const;
  bool has_sample_shape() const { return sample_shape_.has_value(); }
  /// The shape of a layer's output, for the batch that the network was built with.
  const Shape& output_shape(size_t position) const { return nodes_.at(position).output_shape; }

  std::string type() const override { return "network"; }
  /// A table with the list of `layers`. Throws if one layer is used twice, which a table cannot say.
  Setting settings() const override;
  std::vector<Layer*> children() const override;

 protected:
  void on_build(const Shapes& inputs) override;
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;

 private:
  /// An output of a node. Slot 0 is the network's input and slot `i + 1` is node `i`.
  struct Source {
    size_t slot;
    size_t output;
  };
  struct Node {
    std::shared_ptr<Layer> layer;
    Wiring wiring;
    std::vector<Source> sources{};
    size_t outputs_wanted = 1;
    /// The position of the last node that reads it, after which its outputs are freed.
    size_t last_reader = 0;
    Shape output_shape{};
    /// Whether the layer stands at an earlier position too.
    bool repeated = false;
  };

  size_t slot_of(const std::string& name) const;
  template <class Call>
  Tensor flow(const Tensor& x, Call call);

  std::vector<Node> nodes_;
  std::map<std::string, size_t> slots_{{"input", 0}};
  std::optional<Shape> sample_shape_;
};

/// A network in which each layer reads the one before, which is the default.
using Sequential = Network;

}  // namespace tarn
