// A small ResNet for Fashion-MNIST, from Tarn's blocks and one of its own. Any program opens the model file, such as
// `tarn predict runs/resnet shoe.png`.
//
//     resnet [DEVICE.toml [STEPS [IDX_FOLDER]]]

#include <iostream>
#include <tarn/tarn.hpp>

using namespace tarn;

namespace {

/// Squeeze and excitation: the whole picture says how much each channel counts.
struct ChannelGate : Module {
  explicit ChannelGate(int64_t channels)
      : squeeze(add<Conv>("squeeze", {.out_channels = channels / 4, .kernel_size = 1})),
        excite(add<Conv>("excite", {.out_channels = channels, .kernel_size = 1})) {}

  Tensor forward(const Tensor& x) override {
    const Tensor gate = sigmoid(excite(relu(squeeze(mean(x, {2, 3})))));
    return x * gate;
  }

  Conv &squeeze, &excite;
};

struct ResNet : Module {
  ResNet() {
    for (const int64_t channels : {32, 64}) {
      stages.add<ResidualBlock>({.out_channels = channels, .stride = 2});
      stages.add<ChannelGate>(channels);
    }
  }

  Tensor forward(const Tensor& x) override { return head(flatten(mean(stages(stem(x)), {2, 3}))); }

  ConvBlock& stem = add<ConvBlock>("stem", {.out_channels = 16});
  Sequential& stages = add<Sequential>("stages");
  Linear& head = add<Linear>("head", {.out_features = 10});
};

}  // namespace

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 0;
  const Data data = load_idx(argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist");

  ResNet model;
  Trainer trainer(model, device, AdamW{.lr = 0.01});
  const auto history = trainer.fit(data, {.epochs = 3,
                                          .max_steps = steps,
                                          .schedule = OneCycleSchedule{},
                                          .out = "runs/resnet",
                                          .existing = ExistingRun::Overwrite});

  std::cout << model;
  if (const auto& test = history.back().test) std::cout << "test accuracy " << 100 * test->accuracy << "%\n";
} catch (const std::exception& error) {
  std::cerr << "resnet: " << error.what() << '\n';
  return 1;
}
