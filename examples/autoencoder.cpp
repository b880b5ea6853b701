// An encoder-decoder learns to redraw Fashion-MNIST pictures from a small code and the masks of its poolings.
//
// The decoder unpools by those masks, and so puts values back where the edges were. The program writes
// autoencoder.png, with each test picture on the left of its reconstruction.
//
//     autoencoder [DEVICE.toml [STEPS [IDX_FOLDER]]]

#include <iostream>
#include <tarn/tarn.hpp>

using namespace tarn;

namespace {

struct Autoencoder : Module {
  Tensor forward(const Tensor& x) override {
    const auto [half, outer] = pool.with_mask(down1(x));
    const auto [code, inner] = pool.with_mask(down2(half));  // 4 x 7 x 7
    return pixels(up1(unpool(up2(unpool(code, inner)), outer)));
  }

  MaxPool& pool = add<MaxPool>("pool", {.kernel_size = 2});
  MaxUnpool& unpool = add<MaxUnpool>("unpool");
  ConvBlock& down1 = add<ConvBlock>("down1", {.out_channels = 16, .norm = "none"});
  Conv& down2 = add<Conv>("down2", {.out_channels = 4, .kernel_size = 3, .padding = 1});
  ConvBlock& up2 = add<ConvBlock>("up2", {.out_channels = 16, .norm = "none"});
  ConvBlock& up1 = add<ConvBlock>("up1", {.out_channels = 8, .norm = "none"});
  Conv& pixels = add<Conv>("pixels", {.out_channels = 1, .kernel_size = 3, .padding = 1});
};

}  // namespace

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 0;
  Data data = load_idx(argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist");
  data.normalization = {};  // the pixels are also the target

  Autoencoder model;
  const auto loss = [&](const NamedTensors& batch) { return mse_loss(model(batch["input"]), batch["input"]); };
  Trainer(model, device, Adam{.lr = 0.003}, loss).fit(data, {.batch_size = 32, .max_steps = steps});

  Loader shown(data, device, {.batch_size = 32, .test = true});
  shown.next();
  write_image("autoencoder.png", image_grid(concat({shown["input"], model(shown["input"])}, 3), 4));
  std::cout << "wrote autoencoder.png\n";
} catch (const std::exception& error) {
  std::cerr << "autoencoder: " << error.what() << '\n';
  return 1;
}
