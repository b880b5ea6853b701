#include <random>

#include "graph/backend.hpp"
#include "graph/memory_plan.hpp"
#include "graph/random.hpp"
#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "support/helpers.hpp"

namespace tarn::test {
namespace {

using Floats = std::vector<float>;

/// The graph of `body`, with its results kept.
Graph record(const std::function<Tensors()>& body) {
  Graph graph;
  Recorder recorder(graph, device());
  for (const Tensor& result : body()) recorder.materialize(result);
  drop_dead_work(graph);
  return graph;
}

std::string operations_of(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) names += (names.empty() ? "" : " ") + name_of(node.operation);
  return names;
}

/// A convolution, an activation and a max pooling, forward and backward.
Graph record_block(double slope) {
  Network block;
  Conv& conv = block.add<Conv>({.out_channels = 4, .kernel_size = 3});
  block.add<LeakyRelu>({.negative_slope = slope});
  block.add<MaxPool>({.kernel_size = 2});
  const Tensor x = random_tensor({2, 3, 6, 6});
  const Tensor grad = random_tensor(block.build(x.shape(), device()));
  return record([&] {
    Tensors results{block.forward(x), block.backward(grad)};
    for (const NamedParameter& named : conv.parameters()) results.push_back(named.parameter->grad);
    return results;
  });
}

}  // namespace

TEST_CASE("the memory plan shares space between lifetimes that do not meet") {
  const std::vector<Lifetime> chain{{100, 0, 1}, {100, 1, 2}, {100, 2, 3}, {0, 0, 3}, {10, 3, 4}};
  CHECK(place(chain, 64).total_bytes == 256);
  CHECK(place({}, 64).total_bytes == 0);
}

TEST_CASE("buffers that live at the same time never overlap") {
  std::vector<Lifetime> buffers;
  for (size_t i = 0; i < 200; ++i) {
    const size_t first = random::derive(1, i) % 60;
    buffers.push_back({1 + random::derive(2, i) % 5000, first, first + random::derive(3, i) % 9});
  }
  const Placement placement = place(buffers, 64);
  const auto end_of = [&](size_t i) { return placement.offsets[i] + buffers[i].bytes; };
  int overlaps = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    CHECK(placement.offsets[i] % 64 == 0);
    CHECK(end_of(i) <= placement.total_bytes);
    for (size_t j = 0; j < i; ++j) {
      const bool together = buffers[i].first <= buffers[j].last && buffers[j].first <= buffers[i].last;
      if (together && placement.offsets[i] < end_of(j) && placement.offsets[j] < end_of(i)) ++overlaps;
    }
  }
  CHECK(overlaps == 0);
}

TEST_CASE("the arena of a chain does not grow with its length") {
  const Tensor x = random_tensor({8, 64}, 0, reference());
  const auto arena_bytes = [&](int length) {
    const auto chain = [&] {
      Tensor y = x;
      for (int i = 0; i < length; ++i) y = ops::softmax(y);
      return Tensors{y};
    };
    return Step(reference(), chain).arena_bytes();
  };
  CHECK(arena_bytes(4) >= 2 * x.bytes());
  CHECK(arena_bytes(40) == arena_bytes(4));
}

TEST_CASE("a step computes only when run, from the present values of its inputs") {
  const Tensor x = Tensor::full(device(), {2}, 1);
  const Tensor total = Tensor::full(device(), {2}, 0);
  Step step(device(), [&] {
    const Tensor doubled = ops::map(x * 2);
    CHECK_FAILS("a recorded tensor has no values", doubled.read());
    ops::assign({{total, total + doubled}});
    return Tensors{doubled};
  });
  CHECK(total.to_vector() == Floats{0, 0});
  step.run();
  x.write<float>(Floats{3, 4});
  step.run();
  CHECK(step.outputs()[0].to_vector() == Floats{6, 8});
  CHECK(total.to_vector() == Floats{8, 10});
}

TEST_CASE("operands that no plan could serve are refused") {
  const Tensor x = random_tensor({4, 3});
  Tensor escaped;
  const Step step(device(), [&] { return Tensors{escaped = ops::map(x + 1)}; });
  CHECK_FAILS("outside the step that recorded it", ops::map(x + escaped));
  CHECK_FAILS("another device handle", ops::map(x + random_tensor({4, 3}, 0, reference())));
  CHECK_FAILS("shares memory", ops::assign({{x.rows(0, 3), x.rows(1, 3) * 2}}));
  CHECK_FAILS("the shapes [4, 3] and [4] do not match", ops::map(x + random_tensor({4})));
  CHECK_FAILS("at least one tensor", ops::map(Expr(1)));
  CHECK_FAILS("the left matrix must have the shape", ops::matmul(x, x));
  CHECK_FAILS("is empty", ops::softmax(Tensor::empty(device(), {0, 3})));
}

TEST_CASE("eager calls reuse their plans, up to a limit") {
  const Device fresh = open_device(DeviceOptions{.backend = "reference"});
  const Tensor x = Tensor::full(fresh, {}, 1);
  for (int i = 0; i < 3; ++i) ops::map(x + 1);
  CHECK(backend_of(fresh).cached_plans() == 1);
  for (int i = 0; i < 600; ++i) REQUIRE(ops::map(x + i).item() == i + 1);
  CHECK(backend_of(fresh).cached_plans() == Backend::kMaxCachedPlans);
}

TEST_CASE("the plans of large images count for more") {
  const Device fresh = open_device(device_options());
  for (int64_t i = 0; i < 12; ++i) ops::map(Tensor::full(fresh, {1, 1, Backend::kMaxCachedPositions / 8 - i}, 1) + 1);
  CHECK(backend_of(fresh).cached_plans() == 8);
}

TEST_CASE("unused operations and masks are dropped, and writes are kept") {
  const Tensor x = random_tensor({1, 2, 4});
  const Tensor counter = Tensor::full(device(), {}, 0, DType::Int64);
  const Graph graph = record([&] {
    ops::softmax(ops::map(x * 2));
    ops::increment(counter);
    return Tensors{ops::max_pool(x, pooling_window({.kernel_size = 2}, x.shape())).values};
  });
  CHECK(operations_of(graph) == "increment max_pool");
  CHECK(graph.nodes.back().outputs.size() == 1);
}

TEST_CASE("maps fuse into their only reader") {
  const Tensor x = random_tensor({2, 3});
  const auto fused = [&](const std::function<Tensors()>& body) {
    Graph graph = record(body);
    fuse_maps(graph);
    return operations_of(graph);
  };
  CHECK(fused([&] { return Tensors{ops::sum(ops::map(ops::map(x + 1) * x))}; }) == "sum");
  CHECK(fused([&] {
          const Tensor shared = ops::map(x + 1);
          return Tensors{ops::map(shared * 2), ops::softmax(shared)};
        }) == "map map softmax");
}

TEST_CASE("no rewrite moves a read past a write") {
  const Tensor x = Tensor::full(device(), {2}, 1);
  Step step(device(), [&] {
    const Tensor old = ops::map(x * 2);
    ops::assign({{x, x + 10}});
    return Tensors{ops::map(old + 1)};
  });
  step.run();
  CHECK(step.outputs()[0].to_vector() == Floats{3, 3});
}

TEST_CASE("batch norm is lowered to moments, sums and maps") {
  BatchNorm layer;
  const Tensor x = random_tensor({2, 3, 4});
  layer.build(x.shape(), device());
  Graph graph = record([&] { return Tensors{layer.backward(layer.forward(x))}; });
  REQUIRE(contains(operations_of(graph), "batch_norm_grad"));
  lower_batch_norm(graph);
  CHECK(contains(operations_of(graph), "moments"));
  CHECK_FALSE(contains(operations_of(graph), "batch_norm"));
}

TEST_CASE("two walks compose to one that meets the same elements") {
  std::mt19937 dice(1);
  const auto random_walk = [&] {
    Walk walk{{2, 1}, {2, 1}, {2, 1}, {3, 1}, {3, 1}};
    std::ranges::shuffle(walk, dice);
    for (size_t i = 1; i < walk.size(); ++i) walk[i].step = walk[i - 1].step * walk[i - 1].size;
    std::ranges::shuffle(walk, dice);
    return shortened(walk);
  };
  int found = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Walk first = random_walk();
    const Walk second = random_walk();
    CHECK(is_straight(composed(first, inverse_of(first)).value_or(Walk())));
    const std::optional<Walk> both = composed(first, second);
    found += both ? 1 : 0;
    for (int64_t turn = 0; both && turn < 72; ++turn)
      REQUIRE(element_at(*both, turn) == element_at(first, element_at(second, turn)));
  }
  CHECK(found > 20);
}

TEST_CASE("a permutation and its inverse leave no copy") {
  const Tensor x = random_tensor({2, 3, 4, 5});
  Graph graph = record([&] { return Tensors{permute(permute(x + 1, {0, 2, 3, 1}), {0, 3, 1, 2}) * 2}; });
  fuse_rearranges(graph);
  const std::vector<ValueId> homes = drop_plain_copies(graph);
  REQUIRE(operations_of(graph) == "map map");
  CHECK(homes[graph.nodes[1].inputs[0]] == graph.nodes[0].outputs[0]);
}

TEST_CASE("a rectifier moves behind max pooling unless its slope is negative") {
  Graph rising = record_block(0.1);
  shrink_around_max_pool(rising);
  CHECK(operations_of(rising) == "conv max_pool map map max_pool_grad conv_weight_grad sum conv_input_grad");
  CHECK(rising.input(rising.nodes[6], 0).shape == Shape{2, 4, 2, 2});

  Graph falling = record_block(-0.1);
  const std::string before = operations_of(falling);
  shrink_around_max_pool(falling);
  CHECK(operations_of(falling) == before);
}

TEST_CASE("convolution, ReLU and max pooling fuse if the device accepts them") {
  Graph graph = record_block(0);
  shrink_around_max_pool(graph);
  const std::string before = operations_of(graph);
  fuse_conv_pool(graph, [](const Operation&, int64_t) { return false; });
  CHECK(operations_of(graph) == before);
  fuse_conv_pool(graph, [](const Operation&, int64_t) { return true; });
  CHECK(operations_of(graph) == "conv_pool map conv_pool_weight_grad sum conv_pool_input_grad");
}

}  // namespace tarn::test
