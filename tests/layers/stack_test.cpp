// The rules of the stack of frames.

#include <algorithm>

#include "support/helpers.hpp"
#include "tensor/device_memory.hpp"

namespace tarn::test {
namespace {

/// Passes its input on, or throws when told to.
class Faulty : public LayerWith<Faulty> {
 public:
  static constexpr const char* kType = "faulty";
  using LayerWith::LayerWith;
  bool throws = false;

 private:
  Tensor on_forward(const Tensor& x, Frame& /*frame*/) override { return throws ? throw Error("on purpose") : x; }
  Tensor on_backward(const Tensor& grad, const Frame& /*frame*/) override {
    return throws ? throw Error("on purpose") : grad;
  }
};

struct Block {
  Block() { net.build(x.shape(), device()); }

  Network net;
  Conv& conv = net.add<Conv>({.out_channels = 4, .kernel_size = 3}, {.name = "conv"});
  Faulty& faulty = net.add<Faulty>({}, {.name = "middle"});
  MaxPool& pool = net.add<MaxPool>({.kernel_size = 2}, {.name = "pool"});
  Tensor x = random_tensor({2, 3, 6, 6});
  Tensor grad = random_tensor({2, 4, 2, 2}, 1);

  Tensor weight_grad() { return conv.parameters().front().parameter->grad; }
};

}  // namespace

TEST_CASE_FIXTURE(Block, "training pushes, backward pops and inference pushes nothing") {
  CHECK(pool.stack_depth() == 0);
  net.forward(x, Mode::Inference);
  CHECK(pool.stack_depth() == 0);
  CHECK(net.stack_bytes() == 0);
  net.forward(x);
  CHECK(net.stack_depth() == 1);
  CHECK(pool.stack_depth() == 1);
  CHECK(pool.stack_bytes() == 32);  // the mask alone: a byte for each output
  CHECK(net.stack_bytes() == x.bytes() + 32);
  CHECK(net.backward(grad).shape() == x.shape());
  CHECK(pool.stack_depth() == 0);
  CHECK_NOTHROW(net.finish_step());
}

TEST_CASE_FIXTURE(Block, "forward, forward, backward, backward works with different shapes, and gradients add up") {
  const Tensor other_x = random_tensor({1, 3, 9, 4}, 2);
  const Tensor other_grad = random_tensor({1, 4, 3, 1}, 3);
  net.forward(x);
  const Array first = net.backward(grad).read();
  const Tensor first_weight_grad = weight_grad();
  net.clear_grads();
  net.forward(other_x);
  const Array second = net.backward(other_grad).read();
  const Array total = ops::map(first_weight_grad + weight_grad()).read();
  net.clear_grads();

  net.forward(x);
  net.forward(other_x);
  CHECK(pool.stack_depth() == 2);
  CHECK(net.backward(other_grad).read() == second);
  CHECK(net.backward(grad).read() == first);
  CHECK(weight_grad().read() == total);
}

TEST_CASE("one layer can stand twice in a network") {
  const auto shared = std::make_shared<Linear>(LinearOptions{.out_features = 3});
  Network net;
  net.add(shared, {.name = "first"});
  net.add<Tanh>();
  net.add(shared, {.name = "again"});
  CHECK(check_gradients(net, {{2, 3}}, reference()).worst_error < 1e-6);
  CHECK(net.parameters().size() == 2);
  CHECK(contains(net.settings().str(), R"({ name = "again", same_as = "first" })"));
}

TEST_CASE_FIXTURE(Block, "backward on an empty stack names the layer") {
  CHECK_FAILS(R"(layer "pool" (max_pool): the stack is empty)", pool.backward(grad));
  net.forward(x, Mode::Inference);
  CHECK_FAILS("the stack is empty", net.backward(grad));
}

TEST_CASE_FIXTURE(Block, "a gradient of the wrong shape names the layer and keeps the frame") {
  pool.forward(random_tensor({2, 4, 4, 4}));
  CHECK_FAILS(R"(layer "pool" (max_pool): the gradient must have the output's shape [2, 4, 2, 2], got [2, 3, 6, 6])",
              pool.backward(x));
  CHECK(pool.backward(grad).shape() == Shape{2, 4, 4, 4});
}

TEST_CASE_FIXTURE(Block, "frames left at the end of a step name the layer, and change no weight") {
  Optimizer optimizer(net, Sgd{.lr = 1});
  const TensorFile before = weights_of(net);
  net.forward(x);
  net.forward(x);
  net.backward(grad);
  CHECK_FAILS(R"(layer "conv" (conv): 1 forward call had no backward)", optimizer.step());
  CHECK(net.stack_bytes() == 0);
  check_close(weights_of(net), before, 0);
}

TEST_CASE_FIXTURE(Block, "after an exception the earlier frames are intact and the network is usable") {
  net.forward(x);
  const Array expected = net.backward(grad).read();
  net.forward(x);
  SUBCASE("in forward") {
    faulty.throws = true;
    CHECK_FAILS(R"(layer "middle" (faulty): on purpose)", net.forward(random_tensor(x.shape(), 5)));
  }
  SUBCASE("in backward") {
    net.forward(random_tensor(x.shape(), 5));
    faulty.throws = true;
    CHECK_FAILS(R"(layer "middle" (faulty): on purpose)", net.backward(grad));
  }
  SUBCASE("from a shape") { CHECK_FAILS(R"(layer "pool" (max_pool))", net.forward(random_tensor({1, 3, 3, 3}))); }
  faulty.throws = false;
  CHECK(conv.stack_depth() == 1);
  CHECK(net.backward(grad).read() == expected);
  CHECK_NOTHROW(net.finish_step());
}

TEST_CASE("a network whose build failed can be built for another shape") {
  Network net;
  net.add<Conv>({.out_channels = 4, .kernel_size = 3});
  net.add<MaxPool>({.kernel_size = 2});
  CHECK_FAILS("(max_pool)", net.forward(random_tensor({1, 2, 3, 3})));
  CHECK_FAILS("(max_pool)", net.build({1, 1, 3, 3}, device()));
  CHECK(net.build({1, 3, 6, 6}, device()) == Shape{1, 4, 2, 2});
}

TEST_CASE_FIXTURE(Block, "a recorded step uses the stack while it is recorded, and not when it runs") {
  Step step(device(), [&] {
    net.forward(x);
    CHECK(pool.mask().is_symbolic());
    return Tensors{net.backward(grad)};
  });
  net.clear_grads();
  step.run();
  CHECK(pool.stack_depth() == 0);
  net.forward(x);
  CHECK(relative_error(step.outputs()[0].read(), net.backward(grad).read()) < 1e-5);
}

TEST_CASE("a branch that nothing reads leaves no frame") {
  Network net;
  net.add<Relu>();
  net.add<Tanh>({}, {.inputs = {"input"}});
  net.build({2, 3}, device());
  net.backward(net.forward(random_tensor({2, 3})));
  CHECK_NOTHROW(net.finish_step());
}

TEST_CASE_FIXTURE(Block, "backward sees the input as it was in forward, however it was written since") {
  net.forward(x);
  net.backward(grad);
  const Array expected = weight_grad().read();
  net.clear_grads();
  const Tensor other = random_tensor(x.shape(), 7);
  std::vector<float> own_memory(x.bytes() / sizeof(float));
  const Tensor wrapped = Tensor::wrap(device(), own_memory.data(), x.shape());
  wrapped.copy_from(x);
  Step doubling(device(), [&] {
    ops::assign({{x, x * 2}});
    return Tensors{};
  });

  SUBCASE("write") { net.forward(x), x.write(other.read()); }
  SUBCASE("copy_from a part") { net.forward(x), x.rows(1, 1).copy_from(other.rows(0, 1)); }
  SUBCASE("assign") { net.forward(x), ops::assign({{x, other}}); }
  SUBCASE("a step") { net.forward(x), doubling.run(); }
  SUBCASE("the caller's own memory") { net.forward(wrapped), std::ranges::fill(own_memory, 1.0F); }
  net.backward(grad);
  CHECK(weight_grad().read() == expected);
}

TEST_CASE_FIXTURE(Block, "so it does within a recorded step") {
  net.forward(x);
  net.backward(grad);
  const Array expected = weight_grad().read();
  Step step(device(), [&] {
    net.clear_grads();
    net.forward(x);
    ops::assign({{x, x * 2}});
    net.backward(grad);
    return Tensors{weight_grad()};
  });
  step.run();
  CHECK(relative_error(step.outputs()[0].read(), expected) < 1e-5);
}

TEST_CASE("inference frees each output after its last reader") {
  struct Spy : LayerWith<Faulty> {
    Tensor on_forward(const Tensor& x, Frame& /*frame*/) override { return action(x); }
    std::function<Tensor(const Tensor&)> action;
  };
  const auto first = std::make_shared<Spy>();
  const auto last = std::make_shared<Spy>();
  Network net;
  net.add(first);
  net.add<Tanh>();
  net.add(last);
  std::weak_ptr<Storage> early;
  first->action = [&](const Tensor& x) {
    auto storage = allocate_storage(device(), x.bytes());
    early = storage;
    return Tensor(x.shape(), x.dtype(), std::move(storage));
  };
  last->action = [&](const Tensor& x) { return x; };
  net.build({2, 3}, device());
  bool was_freed = false;
  last->action = [&](const Tensor& x) { return was_freed = early.expired(), x; };
  net.forward(random_tensor({2, 3}), Mode::Inference);
  CHECK(was_freed);
}

}  // namespace tarn::test
