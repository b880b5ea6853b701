// Composes a network in C++ and trains it on MNIST-style files.
//
//   build/train_cnn configs/devices/cpu.toml /usr/share/datasets/fashion-mnist

#include <iostream>
#include <tarn/tarn.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) throw tarn::Error("usage: train_cnn DEVICE_FILE DATA_FOLDER");
  const tarn::Device device = tarn::open_device(argv[1]);

  tarn::Sequential net;
  net.add<tarn::Conv>({.out_channels = 16, .kernel_size = 3});
  net.add<tarn::Relu>();
  net.add<tarn::MaxPool>({.kernel_size = 2});
  net.add<tarn::Conv>({.out_channels = 32, .kernel_size = 3});
  net.add<tarn::Relu>();
  net.add<tarn::MaxPool>({.kernel_size = 2});
  net.add<tarn::Flatten>();
  net.add<tarn::Linear>({.out_features = 10});

  tarn::Trainer trainer(net, device, tarn::AdamW{.lr = 1e-2});
  const auto history = trainer.fit(tarn::load_idx(argv[2]), {.epochs = 3, .schedule = tarn::OneCycleSchedule{}});

  if (const auto& test = history.back().test) std::cout << "test accuracy " << 100 * test->accuracy << "%\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
