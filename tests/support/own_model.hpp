#pragma once

#include "tarn/tarn.hpp"

namespace tarn::test {

/// A block with a weight of its own.
struct GatedBlock : Module {
  void on_build(const Shapes& /*inputs*/) override { sharpness = add_parameter("sharpness", {}, 1).value; }
  Tensor forward(const Tensor& x) override { return relu(x + norm(conv(x)) * sigmoid(sharpness * mean(x, {2, 3}))); }

  Conv& conv = add<Conv>("conv", {.out_channels = 4, .kernel_size = 3, .padding = 1, .bias = false});
  BatchNorm& norm = add<BatchNorm>("norm", {.momentum = 0.5});
  Tensor sharpness;
};

/// A classifier for the stripes that no registry knows, with its features as a second output.
struct OwnModel : Module {
  NamedTensors forward_all(const Tensors& inputs) override {
    const Tensor features = flatten(pool(block(stem(inputs[0]))));
    return {{"logits", head(drop(features))}, {"features", features}};
  }

  Conv& stem = add<Conv>("stem", {.out_channels = 4, .kernel_size = 3});
  GatedBlock& block = add<GatedBlock>("block");
  MaxPool& pool = add<MaxPool>("pool", {.kernel_size = 2});
  Dropout& drop = add<Dropout>("drop", {.p = 0.1});
  Linear& head = add<Linear>("head", {.out_features = 3});
};

}  // namespace tarn::test
