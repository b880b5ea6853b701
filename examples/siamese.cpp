// A siamese network learns whether two Fashion-MNIST pictures show the same kind of garment.
//
// Two batches go through one tower. Each of its layers keeps a stack of what its gradient needs, so it can run twice.
//
//     siamese [DEVICE.toml [STEPS [IDX_FOLDER]]]

#include <iostream>
#include <tarn/tarn.hpp>

using namespace tarn;

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 2000;
  const Data data = load_idx(argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist");

  Sequential tower;
  for (const int64_t channels : {16, 32}) {
    tower.add<Conv>({.out_channels = channels, .kernel_size = 3});
    tower.add<Relu>();
    tower.add<MaxPool>({.kernel_size = 2});
  }
  tower.add<Flatten>();
  tower.add<Linear>({.out_features = 32});

  // For each picture on the left and each on the right: a logit that they are alike, and whether they are.
  const auto compare = [&](const Loader& left, const Loader& right) {
    const Tensor a = tower(left["input"]);
    const Tensor b = tower(right["input"]);
    const Tensor distances = sum(a * a, {1}) + permute(sum(b * b, {1}), {1, 0}) - 2 * matmul(a, b, {.b = true});
    return std::pair<Tensor, Tensor>(2 - distances, unsqueeze(left["target"], 1) == unsqueeze(right["target"], 0));
  };

  Optimizer optimizer(tower, Adam{.lr = 0.002});
  Loader left(data, device, {.steps = steps, .seed = 1}), right(data, device, {.steps = steps, .seed = 2});
  Step train(device, [&] {
    return optimizer.minimize([&] {
      const auto [logits, alike] = compare(left, right);
      return bce_with_logits(logits, alike);
    });
  });
  while (left.next() && right.next()) {
    train.run();
    if (left.step() % 200 == 0) std::cout << "step " << left.step() << ": loss " << train.output() << '\n';
  }

  Loader queries(data, device, {.batch_size = 200, .test = true}), known(data, device, {.batch_size = 200});
  queries.next();
  known.next();
  const auto [logits, alike] = compare(queries, known);
  std::cout << 100 * mean(gather(alike, 1, argmax(logits))).item()
            << "% of the test pictures are nearest to one of their kind\n";
} catch (const std::exception& error) {
  std::cerr << "siamese: " << error.what() << '\n';
  return 1;
}
