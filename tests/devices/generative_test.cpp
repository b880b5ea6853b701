// Loops of a user's own, against PyTorch's.

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

struct Coders : Module {
  Coders(bool has_norm, int64_t outputs) {
    decoder.add<Reshape>({.shape = {4, 1, 1}});
    decoder.add<ConvTranspose>({.out_channels = 6, .kernel_size = 4, .bias = !has_norm});
    encoder.add<Conv>({.out_channels = 6, .kernel_size = 3, .stride = 2, .padding = 1, .bias = !has_norm});
    for (Sequential* part : {&decoder, &encoder}) {
      if (has_norm) part->add<BatchNorm>();
      part->add<Relu>();
    }
    decoder.add<ConvTranspose>({.out_channels = 1, .kernel_size = 4, .stride = 2, .padding = 1});
    encoder.add<Flatten>();
    encoder.add<Linear>({.out_features = outputs});
    decoder.build(noise[0].shape(), test::device());
    encoder.build(x.shape(), test::device());
  }

  /// Runs the case's steps, by calls or by replay, and compares the weights.
  void check_trains_as(const PyTorchCase& expected, bool replayed, const std::function<void()>& update) {
    expected.load_into(*this);
    const Tensor pictures(test::device(), Array({80, 1, 8, 8}, expected["input"].to_vector()));
    const Tensor numbers(test::device(), Array({160, 4}, expected["noise"].to_vector()));
    std::optional<Step> step;
    if (replayed) step.emplace(test::device(), update);
    for (int64_t number = 0; number < 10; ++number) {
      x.copy_from(pictures.rows(8 * number, 8));
      noise[0].copy_from(numbers.rows(16 * number, 8));
      noise[1].copy_from(numbers.rows(16 * number + 8, 8));
      step ? step->run() : update();
    }
    check_close(weights_of(*this), expected.weights("after"), 1e-4);
  }

  Sequential& decoder = add<Sequential>("decoder");
  Sequential& encoder = add<Sequential>("encoder");
  Tensor x = Tensor::empty(test::device(), {8, 1, 8, 8});
  Tensors noise{Tensor::empty(test::device(), {8, 4}), Tensor::empty(test::device(), {8, 4})};
};

}  // namespace

TEST_CASE("ten steps of a GAN give PyTorch's weights") {
  for (const bool replayed : {false, true}) {
    Coders gan(true, 1);
    gan.train();
    const Adam adam{.lr = 0.01, .betas = {0.5, 0.999}};
    Optimizer for_generator(gan.decoder, adam);
    Optimizer for_critic(gan.encoder, adam);
    const auto judged = [&](size_t draw, double truth) {
      return bce_with_logits(gan.encoder(sigmoid(gan.decoder(gan.noise[draw]))), truth);
    };
    gan.check_trains_as(pytorch_cases("gan").front(), replayed, [&] {
      for_critic.minimize([&] {
        const Tensor on_real = bce_with_logits(gan.encoder(gan.x), 1);
        return on_real + judged(0, 0);
      });
      for_generator.minimize([&] { return judged(1, 1); });
    });
  }
}

TEST_CASE("ten steps of a VAE give PyTorch's weights") {
  for (const bool replayed : {false, true}) {
    Coders vae(false, 8);
    Optimizer optimizer(vae, Adam{.lr = 0.01});
    vae.check_trains_as(pytorch_cases("vae").front(), replayed, [&] {
      backward([&] {
        const auto [center, log_variance] = chunk<2>(vae.encoder(vae.x));
        const Tensor logits = vae.decoder(center + exp(log_variance / 2) * vae.noise[0]);
        return bce_with_logits(logits, vae.x) * 64 + mean(center * center + exp(log_variance) - log_variance - 1) * 2;
      });
      optimizer.step();
    });
  }
}

}  // namespace tarn::test
