// An encoder-decoder learns to redraw Fashion-MNIST pictures from a small code and the masks of its poolings.
//
// Each max_unpool of the decoder reads the mask of a max_pool in the encoder, and so puts values back where the edges
// were. The program writes reconstructions.pgm, with each test picture on the left of its reconstruction.
//
//     autoencoder [DEVICE.toml [STEPS]]

#include <algorithm>
#include <fstream>
#include <iostream>
#include <tarn/tarn.hpp>

using namespace tarn;

constexpr int64_t kBatch = 32;
constexpr size_t kSide = 28;
constexpr size_t kPixels = kSide * kSide;

std::vector<float> read_batch(const Dataset& set, int64_t number) {
  std::vector<float> pixels(kBatch * kPixels);
  for (int64_t i = 0; i < kBatch; ++i) {
    set.read((number * kBatch + i) % set.size(), std::span(pixels).subspan(static_cast<size_t>(i) * kPixels, kPixels));
  }
  return pixels;
}

void write_side_by_side(const char* path, const std::vector<float>& inputs, const std::vector<float>& outputs) {
  constexpr size_t kColumns = 8;
  constexpr size_t kRows = 2 * kBatch / kColumns;
  std::ofstream file(path, std::ios::binary);
  file << "P5 " << kColumns * kSide << ' ' << kRows * kSide << " 255\n";
  for (size_t y = 0; y < kRows * kSide; ++y) {
    for (size_t x = 0; x < kColumns * kSide; ++x) {
      const size_t tile = y / kSide * kColumns + x / kSide;
      const float pixel = (tile % 2 == 0 ? inputs : outputs)[tile / 2 * kPixels + y % kSide * kSide + x % kSide];
      file << static_cast<unsigned char>(255 * std::clamp(pixel, 0.0F, 1.0F));
    }
  }
  if (!file.flush()) throw Error(std::string("cannot write ") + path);
}

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int steps = argc > 2 ? std::stoi(argv[2]) : 2000;
  const Data data = load_idx("/usr/share/datasets/fashion-mnist");

  Network net;
  net.add<Conv>({.out_channels = 16, .kernel_size = 3, .padding = 1});
  net.add<Relu>();
  net.add<MaxPool>({.kernel_size = 2}, {.name = "outer"});
  net.add<Conv>({.out_channels = 4, .kernel_size = 3, .padding = 1});
  net.add<MaxPool>({.kernel_size = 2}, {.name = "inner"});  // the code: 4 x 7 x 7
  net.add<MaxUnpool>({.pool = "inner"});
  net.add<Conv>({.out_channels = 16, .kernel_size = 3, .padding = 1});
  net.add<Relu>();
  net.add<MaxUnpool>({.pool = "outer"});
  net.add<Conv>({.out_channels = 8, .kernel_size = 3, .padding = 1});
  net.add<Relu>();
  net.add<Conv>({.out_channels = 1, .kernel_size = 3, .padding = 1});
  const Shape shape = data.train->sample_shape().batched(kBatch);
  net.build(shape, device);

  Optimizer optimizer(net, Adam{.lr = 0.003});
  TrainingStep train(net, Loss(device, Mse{}), optimizer, shape);
  for (int step = 1; step <= steps; ++step) {
    const std::vector<float> pixels = read_batch(*data.train, step);
    train.input().write<float>(pixels);
    train.target().write<float>(pixels);
    train.run();
    if (step % 100 == 0) std::cout << "step " << step << ": mean squared error " << train.loss().item() << '\n';
  }

  const std::vector<float> inputs = read_batch(*data.test, 0);
  const Tensor outputs = net.forward(Tensor(device, Array(shape, inputs)), Mode::Inference);
  write_side_by_side("reconstructions.pgm", inputs, outputs.to_vector());
  std::cout << "wrote reconstructions.pgm\n";
} catch (const std::exception& error) {
  std::cerr << "autoencoder: " << error.what() << '\n';
  return 1;
}
