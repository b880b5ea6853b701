// A siamese network learns whether two Fashion-MNIST pictures show the same kind of garment.
//
// Both pictures go through the same layers. Each layer keeps a stack of what its gradients need, so the tower simply
// runs forward twice and then backward twice, in reverse order.
//
//     siamese [DEVICE.toml [STEPS]]

#include <iostream>
#include <random>
#include <tarn/tarn.hpp>

using namespace tarn;

constexpr int64_t kBatch = 64;
constexpr size_t kPixels = size_t{28} * 28;

/// A batch of pairs, of which every second one shows a single class.
struct Pairs {
  explicit Pairs(const Device& device)
      : left(Tensor::empty(device, {kBatch, 1, 28, 28})),
        right(Tensor::empty(device, left.shape())),
        same(Tensor::empty(device, {kBatch, 1})) {}

  void draw(const Dataset& set, std::mt19937& random) const {
    std::uniform_int_distribution<int64_t> any(0, set.size() - 1);
    std::vector<float> lefts(kBatch * kPixels), rights(kBatch * kPixels), answers(kBatch);
    for (size_t i = 0; i < kBatch; ++i) {
      const bool alike = i % 2 == 0;
      const int64_t first = any(random);
      int64_t second = any(random);
      while ((set.label(first) == set.label(second)) != alike) second = any(random);
      set.read(first, std::span(lefts).subspan(i * kPixels, kPixels));
      set.read(second, std::span(rights).subspan(i * kPixels, kPixels));
      answers[i] = alike ? 1 : 0;
    }
    left.write<float>(lefts);
    right.write<float>(rights);
    same.write<float>(answers);
  }

  Tensor left, right, same;
};

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int steps = argc > 2 ? std::stoi(argv[2]) : 2000;
  const Data data = load_idx("/usr/share/datasets/fashion-mnist");
  const Pairs pairs(device);

  Network tower;
  for (const int64_t channels : {16, 32}) {
    tower.add<Conv>({.out_channels = channels, .kernel_size = 3});
    tower.add<Relu>();
    tower.add<MaxPool>({.kernel_size = 2});
  }
  tower.add<Flatten>();
  tower.add<Linear>({.out_features = 32});
  // Judges a pair by the squared differences of its two embeddings.
  Linear judge({.out_features = 1});
  judge.build(tower.build(pairs.left.shape(), device), device);

  const Loss loss(device, BceWithLogits{});
  Optimizer tower_optimizer(tower, Adam{.lr = 0.002});
  Optimizer judge_optimizer(judge, Adam{.lr = 0.01});
  Step train(device, [&] {
    const Tensor a = tower.forward(pairs.left);
    const Tensor b = tower.forward(pairs.right);
    const LossResult result = loss(judge.forward(ops::map((a - b) * (a - b))), pairs.same);
    const Tensor grad = judge.backward(result.grad);
    tower.backward(ops::map(2 * grad * (b - a)));  // pops the frames of the right pictures
    tower.backward(ops::map(2 * grad * (a - b)));  // and then those of the left ones
    tower_optimizer.step();
    judge_optimizer.step();
    return Tensors{result.value};
  });

  std::mt19937 random(1);
  for (int step = 1; step <= steps; ++step) {
    pairs.draw(*data.train, random);
    train.run();
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << train.outputs().front().item() << '\n';
  }

  constexpr int kTestBatches = 50;
  double correct = 0;
  for (int i = 0; i < kTestBatches; ++i) {
    pairs.draw(*data.test, random);
    const Expr gap = tower.forward(pairs.left, Mode::Inference) - tower.forward(pairs.right, Mode::Inference);
    const Tensor logits = judge.forward(ops::map(gap * gap), Mode::Inference);
    correct += ops::sum(where(logits > 0, pairs.same, 1 - pairs.same)).item();
  }
  std::cout << 100 * correct / (kTestBatches * kBatch) << "% of the test pairs are judged correctly\n";
} catch (const std::exception& error) {
  std::cerr << "siamese: " << error.what() << '\n';
  return 1;
}
