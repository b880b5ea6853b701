// A small DCGAN learns to draw Fashion-MNIST pictures, and writes some to gan.png.
//
//     gan [DEVICE.toml [STEPS [IDX_FOLDER]]]

#include <iostream>
#include <tarn/tarn.hpp>

using namespace tarn;

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 3000;
  Data data = load_idx(argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist");
  data.normalization = {};  // the generator's pixels run from 0 to 1

  Sequential generator;
  generator.add<ConvTranspose>({.out_channels = 64, .kernel_size = 7, .bias = false});
  generator.add<BatchNorm>();
  generator.add<Relu>();
  generator.add<ConvTranspose>({.out_channels = 32, .kernel_size = 4, .stride = 2, .padding = 1, .bias = false});
  generator.add<BatchNorm>();
  generator.add<Relu>();
  generator.add<ConvTranspose>({.out_channels = 1, .kernel_size = 4, .stride = 2, .padding = 1});
  generator.add<Sigmoid>();

  Sequential critic;
  critic.add<ConvBlock>({.out_channels = 32, .stride = 2, .norm = "none", .activation = "leaky_relu"});
  critic.add<ConvBlock>({.out_channels = 64, .stride = 2, .activation = "leaky_relu"});
  critic.add<Flatten>();
  critic.add<Linear>({.out_features = 1});

  generator.train();  // each runs in the other's update too
  critic.train();
  const Adam adam{.lr = 5e-4, .betas = {0.5, 0.999}};
  Optimizer for_generator(generator, adam), for_critic(critic, adam);
  Loader batches(data, device, {.batch_size = 64, .steps = steps});
  const Random random(device);
  const auto draw = [&] { return generator(random.normal({64, 32, 1, 1})); };

  Step train(device, [&] {
    const Tensor critic_loss = for_critic.minimize([&] {
      const Tensor on_real = bce_with_logits(critic(batches["input"]), 1);
      return on_real + bce_with_logits(critic(draw()), 0);
    });
    return Tensors{critic_loss, for_generator.minimize([&] { return bce_with_logits(critic(draw()), 1); })};
  });
  while (batches.next()) {
    train.run();
    if (batches.step() % 200 == 0 || batches.step() == steps)
      std::cout << "step " << batches.step() << ": critic " << train.outputs()[0] << ", generator "
                << train.outputs()[1] << '\n';
  }

  generator.eval();
  write_image("gan.png", image_grid(draw()));
  std::cout << "wrote gan.png\n";
} catch (const std::exception& error) {
  std::cerr << "gan: " << error.what() << '\n';
  return 1;
}
