// A variational autoencoder for Fashion-MNIST. It writes vae.png, with pictures decoded from random codes.
//
//     vae [DEVICE.toml [STEPS [IDX_FOLDER]]]

#include <iostream>
#include <tarn/tarn.hpp>

using namespace tarn;

namespace {

constexpr int64_t kCode = 16;
constexpr double kPixels = 28 * 28;

struct Vae : Module {
  Vae() {
    for (const int64_t channels : {32, 64})
      encoder.add<ConvBlock>({.out_channels = channels, .stride = 2, .norm = "none"});
    encoder.add<Flatten>();
    encoder.add<Linear>({.out_features = 2 * kCode});
    decoder.add<Reshape>({.shape = {kCode, 1, 1}});
    decoder.add<ConvTranspose>({.out_channels = 64, .kernel_size = 7});
    for (const int64_t channels : {32, 1}) {
      decoder.add<Relu>();
      decoder.add<ConvTranspose>({.out_channels = channels, .kernel_size = 4, .stride = 2, .padding = 1});
    }
  }

  Sequential& encoder = add<Sequential>("encoder");
  Sequential& decoder = add<Sequential>("decoder");
};

}  // namespace

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 3000;
  Data data = load_idx(argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist");
  data.normalization = {};  // the pixels are also the target

  Vae vae;
  Optimizer optimizer(vae, Adam{.lr = 2e-3});
  Loader batches(data, device, {.batch_size = 64, .steps = steps});
  const Random random(device);

  Step train(device, [&] {
    return optimizer.minimize([&] {
      const auto [center, log_variance] = chunk<2>(vae.encoder(batches["input"]));
      const Tensor code = center + exp(log_variance / 2) * random.normal(center.shape());
      const Tensor divergence = mean(center * center + exp(log_variance) - log_variance - 1) * (kCode / 2.0);
      return bce_with_logits(vae.decoder(code), batches["input"]) * kPixels + divergence;
    });
  });
  while (batches.next()) {
    train.run();
    if (batches.step() % 200 == 0 || batches.step() == steps)
      std::cout << "step " << batches.step() << ": loss " << train.output() << '\n';
  }

  write_image("vae.png", image_grid(sigmoid(vae.decoder(random.normal({64, kCode})))));
  std::cout << "wrote vae.png\n";
} catch (const std::exception& error) {
  std::cerr << "vae: " << error.what() << '\n';
  return 1;
}
