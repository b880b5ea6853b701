// What follows from a module's adding its layers, and what the tape refuses.

#include <sstream>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

struct Twins : Module {
  Tensor forward(const Tensor& x) override { return drop(norm(left(x) - right(x))); }

  Linear& left = add<Linear>("left", {.out_features = 3});
  Linear& right = add<Linear>("right", {.out_features = 3});
  BatchNorm& norm = add<BatchNorm>("norm");
  Dropout& drop = add<Dropout>("drop");
};

struct WithTwins {
  Parameter& weight() { return *model.left.parameters().front().parameter; }
  double batches_seen() { return weights_of(model).arrays.at("norm.num_batches_tracked").to_vector().front(); }
  Tensor loss() { return mean(sin(model(x))); }

  Twins model;
  Tensor x = random_tensor({8, 2});
};

}  // namespace

TEST_CASE_FIXTURE(WithTwins, "a module is built at its first call, and its layers get names and seeds") {
  model.set_seed(4);
  backward([&] { return loss(); });
  const TensorFile weights = weights_of(model);
  CHECK(weights.arrays.at("left.weight") != weights.arrays.at("right.weight"));
  CHECK(&model["right"] == &model.right);
  CHECK_FAILS(R"(Did you mean "right"?)", model["rigth"]);

  Twins again;
  again.set_seed(4);
  again.right(x);  // in another order, and without the whole
  CHECK(weights_of(again).arrays.at("right.weight") == weights.arrays.at("right.weight"));

  std::ostringstream text;
  text << model;
  CHECK(contains(text.str(), "  left: linear(out_features=3) -> [3], 9 weights\n"));
}

TEST_CASE("models without a seed start differently") {
  Linear first({.out_features = 2});
  Linear second({.out_features = 2});
  const Tensor x = random_tensor({1, 2});
  CHECK(first(x).read() != second(x).read());
}

TEST_CASE_FIXTURE(WithTwins, "the mode and the keeping of gradients are two switches") {
  CHECK_FAILS("Call train() or eval()", model(x));
  backward([&] { return loss(); });
  CHECK(batches_seen() == 1);
  model.train();
  model(x);
  CHECK(batches_seen() == 2);
  CHECK(model.stack_depth() == 0);

  model.eval();
  model.clear_grads();
  backward([&] { return loss(); });
  CHECK(static_cast<bool>(weight().grad));
  CHECK(model(x).read() == model(x).read());
  model.drop.train();
  CHECK(model(x).read() != model(x).read());
  Layer& by_hand = model;
  CHECK(by_hand.forward(x, Mode::Inference).read() == by_hand.forward(x, Mode::Inference).read());
  CHECK(batches_seen() == 2);
}

TEST_CASE_FIXTURE(WithTwins, "a model that the optimizer does not train needs its mode") {
  Linear student({.out_features = 3});
  Optimizer optimizer(student, Sgd{});
  const auto distill = [&] { return optimizer.minimize([&] { return mse_loss(student(x), model(x)); }); };
  CHECK_FAILS("Call train() or eval()", distill());
  model.eval();
  distill();
  CHECK(batches_seen() == 0);
}

TEST_CASE("a layer that its caller does not hold is refused") {
  struct Careless : Module {
    Tensor forward(const Tensor& x) override { return inner(x); }
    void take_it_in() { add("inner", inner); }
    Linear inner{{.out_features = 2}};
  } model;
  CHECK_FAILS("linear: runs inside module, which does not hold it", model(random_tensor({1, 2})));
  model.take_it_in();
  model(random_tensor({1, 2}));
  CHECK(model.parameters().front().name == "inner.weight");
}

TEST_CASE_FIXTURE(WithTwins, "what the tape cannot follow throws, and leaves no frame and no gradient") {
  const Tensor outside = model.left(x);
  const Tensor buffer = Tensor::full(device(), outside.shape(), 0);
  const auto fault_of = [&](const std::function<Tensor()>& term) {
    return error_of([&] { backward([&] { return loss() + sum(term()); }); });
  };
  CHECK(contains(fault_of([&] { return outside * 2; }), "Compute it inside, or detach() it"));
  CHECK(contains(fault_of([&] { return grad(x, [&] { return sum(model.left(x)); }); }), "no gradients of gradients"));
  CHECK(contains(fault_of([&] { return assign(buffer, model.right(x)), buffer; }), "through assign()"));
  CHECK(contains(fault_of([&] { return model.right(x).rows(0, 1); }), "through rows()"));
  CHECK(contains(fault_of([&] { return Tanh()(x); }), "destroyed before its backward pass"));
  CHECK_FAILS("needs a scalar", backward([&] { return model(x); }));
  CHECK_FAILS("depends on nothing", backward([&] { return sum(x); }));
  CHECK_FAILS("does not depend on the tensor", grad(buffer, [&] { return sum(model.left(x)); }));
  CHECK_NOTHROW(model.finish_step());
  CHECK_FALSE(static_cast<bool>(weight().grad));
  CHECK(fault_of([&] { return detach(outside * 2); }).empty());
  CHECK(fault_of([&] { return sign(grad(x, [&] { return sum(model.left(x)); })); }).empty());
}

TEST_CASE_FIXTURE(WithTwins, "grad and minimize leave other weights without gradients") {
  model.eval();
  CHECK(grad(x, [&] { return loss(); }).shape() == x.shape());
  Optimizer(model.right, Sgd{}).minimize([&] { return loss(); });
  CHECK_FALSE(static_cast<bool>(weight().grad));
  CHECK_FAILS("no weight of the optimizer's model",
              Optimizer(model.right, Sgd{}).minimize([&] { return sum(model.left(x)); }));
}

TEST_CASE_FIXTURE(WithTwins, "a probe gives an inner output, which is on the tape, and its gradient") {
  model.eval();
  const Probe probe(model["left"]);
  CHECK_FAILS("has not run", probe.output());
  const Tensor slopes = grad(probe, [&] {
    const Tensor whole = sum(model(x));
    return whole + sum(probe.output() * 3);
  });
  CHECK(relative_error(slopes.read(), Tensor::full(device(), {8, 3}, 4).read()) < 1e-5);
  const Array seen = probe.output().read();
  CHECK(seen == model.left(x).read());
}

TEST_CASE("a network's subclass has the gradient of what it adds") {
  struct Skipping : Network {
    Skipping() { add<Linear>({.out_features = 2}); }
    Tensor on_forward(const Tensor& x, Frame& frame) override { return x * Network::on_forward(x, frame); }
  } model;
  CHECK(check_gradients(model, {{3, 2}}, reference()).worst_error < 1e-6);
}

TEST_CASE_FIXTURE(WithTwins, "a loss by hand gives its own weights their gradient, but not in inference") {
  model.left.build(x.shape(), device());
  const Loss penalized(device(), CustomLoss{[&](const Tensor& y, const Tensor&) {
                         return Tensor(0 * mean(y) + 3 * sum(weight().value));
                       }});
  const Tensor target = random_tensor({8, 3});
  penalized(model.left.forward(x, Mode::Inference), target);
  CHECK_FALSE(static_cast<bool>(weight().grad));
  model.left.backward(penalized(model.left.forward(x), target).grad);
  CHECK(weight().grad.to_vector() == std::vector<float>(6, 3));
}

TEST_CASE_FIXTURE(WithTwins, "a function that a replay would not repeat is refused") {
  Optimizer optimizer(model, Sgd{});
  Tensor state = random_tensor({8, 2});
  Tensor other = random_tensor({8, 2}, 1);
  float count = 0;
  const auto fault_of = [](const std::function<void()>& body) { return error_of([&] { Step(device(), body); }); };
  CHECK(contains(fault_of([&] { assign(x, x * ++count); }), "does other work"));
  CHECK(contains(fault_of([&] { assign(x, x * Tensor::full(device(), {}, ++count)); }), "other values from the host"));
  CHECK(contains(fault_of([&] { std::swap(state, other), assign(x, state); }), "uses another tensor"));
  CHECK(contains(fault_of([&] { std::swap(state, other), assign(state, x); }), "another tensor"));
  CHECK(contains(fault_of([&] { state.write(random_array({8, 2})); }), "writing to a tensor"));
  CHECK(contains(fault_of([&] { state.read(); }), "reading a tensor"));
  CHECK(contains(fault_of([&] { state.copy_from(x); }), "Use assign()"));
  CHECK(contains(fault_of([&] {
                   const Tensor total = Tensor::full(device(), {}, 0);
                   assign(total, total + sum(x));
                 }),
                 "starts a changing tensor afresh"));
  CHECK(contains(fault_of([&] { assign(x, Random(device()).uniform(x.shape())); }), "Make a Random"));
  CHECK(contains(fault_of([&] { state = state + 1; }), "or in its next run"));
  CHECK(contains(fault_of([&] { optimizer.minimize([&] { return loss(); }), backward([&] { return loss(); }); }),
                 "left behind"));
  model.clear_grads();
  backward([&] { return loss(); });
  CHECK(contains(fault_of([&] { optimizer.minimize([&] { return loss(); }); }), "clear_grads()"));
  CHECK(contains(fault_of([&] { optimizer.step(); }), "no weight of the optimizer's model has a gradient"));
}

TEST_CASE_FIXTURE(WithTwins, "a model's weights follow another's") {
  CHECK_FAILS("both been called or built", model.left.copy_weights(model.right));
  const Tensor halfway = (model.left(x) + model.right(x)) / 2;
  model.left.copy_weights(model.right, 0.5);
  CHECK(relative_error(model.left(x).read(), halfway.read()) < 1e-6);
  model.left.copy_weights(model.right);
  CHECK(weights_of(model.left).arrays == weights_of(model.right).arrays);
}

TEST_CASE("an embedding starts normal") {
  Embedding table({.num_embeddings = 100, .embedding_dim = 100});
  const Tensor all = table(arange(device(), 100));
  CHECK(mean(all * all).item() == doctest::Approx(1).epsilon(0.05));
  CHECK(mean(abs(all) > 2).item() == doctest::Approx(0.0455).epsilon(0.01));
}

}  // namespace tarn::test
