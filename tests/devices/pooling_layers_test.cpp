// The mask, the stack and the plan cache, as users of the layers see them.

#include "devices/pooling_support.hpp"
#include "graph/backend.hpp"
#include "tarn/gradient_check.hpp"
#include "tarn/network.hpp"

namespace tarn::test::pooling {
namespace {

void build_from(const std::string& layers) {
  Network(parse_config("[model]\ninput = [2, 6, 6]\nlayers = [" + layers + "]", "m.toml"))
      .build({1, 2, 6, 6}, device());
}

}  // namespace

TEST_SUITE_BEGIN("pooling");

TEST_CASE("indices count in the uncropped input, by each convention") {
  MaxPool pool({.kernel_size = 2, .padding = {{0, 0}, {-1, 0}}});
  run(pool, tensor({1, 2, 2, 3}, {9, 1, 2, 9, 3, 1, 9, 1, 5, 9, 2, 1}));
  CHECK(pool.indices().to_vector<int64_t>() == Indices{4, 2});
  CHECK(pool.indices(IndexConvention::Onnx).to_vector<int64_t>() == Indices{4, 8});
  CHECK(pool.indices(IndexConvention::OnnxColumnMajor).to_vector<int64_t>() == Indices{3, 10});
}

TEST_CASE("the stack holds one mask per call, whatever its batch and image size") {
  MaxPool pool({.kernel_size = 2});
  const Tensor small = run(pool, tensor({1, 1, 2, 2}, {1, 2, 4, 3}));
  const Tensor large = pool.forward(tensor({2, 1, 2, 4}, {8, 1, 2, 3, 4, 5, 6, 7, 1, 9, 9, 1, 0, 0, 0, 0}));
  CHECK(large.to_vector() == Floats{8, 7, 9, 9});
  CHECK(pool.stack_depth() == 2);
  CHECK(pool.mask().dtype() == DType::UInt8);
  const size_t byte = size_of(device().memory().stored_type(DType::UInt8));
  CHECK(pool.stack_bytes() == 5 * byte);

  check_refused({"max_pool", "[2, 1, 1, 2]"}, [&] { pool.backward(ones_like(small)); });
  CHECK(pool.backward(ones_like(large)).to_vector() == Floats{1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0});
  CHECK(pool.stack_bytes() == byte);
  CHECK(pool.backward(ones_like(small)).to_vector() == Floats{0, 0, 1, 0});
  CHECK(pool.stack_depth() == 0);
  check_refused({"max_pool", "the stack is empty"}, [&] { pool.backward(ones_like(small)); });
}

TEST_CASE("the mask widens for a window of more than 255 positions") {
  for (const int64_t length : {255, 256}) {
    Floats values(static_cast<size_t>(length));
    values.back() = 1;
    MaxPool pool({.output_size = 1});
    run(pool, row(values));
    CHECK(pool.mask().dtype() == (length == 255 ? DType::UInt8 : DType::Int32));
    CHECK(pool.indices().to_vector<int64_t>() == Indices{length - 1});
    CHECK(pool.backward(row({1})).to_vector() == values);
  }
}

TEST_CASE("inference keeps and computes no mask") {
  const Tensor x(device(), whole_numbers({2, 3, 4, 4}, 1));
  MaxPool pool({.kernel_size = 2});
  const Tensor y = run(pool, x, Mode::Inference);
  CHECK(pool.stack_depth() == 0);
  CHECK(pool.stack_bytes() == 0);
  CHECK_FALSE(pool.forward_all({x}, Mode::Inference).back());
  CHECK(pool.forward_all({x}, Mode::Inference, 2).back().shape() == y.shape());

  const auto bytes_moved = [&](size_t outputs) {
    const Step step(device(), [&] {
      Tensors results = pool.forward_all({x}, Mode::Inference, outputs);
      results.resize(outputs);
      return results;
    });
    double bytes = 0;
    for (const KernelInfo& kernel : step.kernels()) bytes += kernel.bytes;
    return bytes;
  };
  CHECK(bytes_moved(1) < bytes_moved(2));
}

TEST_CASE("max_unpool takes the mask and the input shape of the pool that it names") {
  Network net;
  net.add<MaxPool>({.kernel_size = 2}, {.name = "down"});
  net.add<MaxUnpool>({.pool = "down"});
  const Tensor x = row({1, 2, 4, 3, 9});
  CHECK(run(net, x, Mode::Inference).to_vector() == Floats{0, 2, 4, 0, 0});
  CHECK(run(net, x).to_vector() == Floats{0, 2, 4, 0, 0});
  CHECK(net.backward(row({5, 6, 7, 8, 9})).to_vector() == Floats{0, 6, 7, 0, 0});
}

TEST_CASE("the gradients of Lp pooling and of overlapping unpooling are the derivatives") {
  LpPool lp({.kernel_size = 3, .stride = 2, .padding = 1, .norm_type = 2.5});
  Network net;
  net.add<MaxPool>({.kernel_size = 3, .stride = 1}, {.name = "down"});
  net.add<MaxUnpool>({.pool = "down"});
  for (Layer* layer : std::initializer_list<Layer*>{&lp, &net}) {
    const GradientCheck check = check_gradients(*layer, {{2, 2, 5, 5}}, reference());
    CHECK(check.compared > 0);
    CHECK(check.worst_error < 1e-6);
  }
}

TEST_CASE("options that describe no pooling are refused, naming the layer") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(type = "max_pool")", "kernel_size or output_size"},
      {R"(type = "max_pool", kernel_size = 0)", "kernel_size"},
      {R"(type = "max_pool", kernel_size = 7)", "the output is empty"},
      {R"(type = "max_pool", kernel_size = [2, 2, 2])", "3 entries"},
      {R"(type = "avg_pool", kernel_size = 2, padding = 2)", "holds no position"},
      {R"(type = "avg_pool", kernel_size = 2, padding = -3)", "the output is empty"},
      {R"(type = "avg_pool", kernel_size = 2, divisor_override = 0)", "divisor_override"},
      {R"(type = "lp_pool", kernel_size = 2, norm_type = 0)", "norm_type"},
      {R"(type = "lp_pool", kernel_size = 2, norm_type = inf)", "norm_type"},
      {R"(type = "stochastic_pool", kernel_size = 2, output_size = 1)", "takes the place of"},
      {R"(type = "max_unpool")", "Set pool"},
      {R"(type = "max_unpool", pool = "absent")", "absent"},
      {R"(type = "max_unpool", pool = "input")", "has no mask"},
  };
  for (const auto& test : cases) {
    check_refused({"m.toml", "\"bad\"", test.second}, [&] { build_from("{ name = \"bad\", " + test.first + " }"); });
  }
  check_refused({"\"mean\"", "has no mask"}, [] {
    build_from(R"({ name = "mean", type = "avg_pool", kernel_size = 2 }, { type = "max_unpool", pool = "mean" })");
  });
  check_refused({"\"up\"", "[1, 2, 3, 3]"}, [] {
    build_from(R"({ name = "down", type = "max_pool", kernel_size = 2 }, { type = "avg_pool", kernel_size = 2 },
                  { name = "up", type = "max_unpool", pool = "down" })");
  });
}

TEST_CASE("plans are cached per shape, in a bounded cache") {
  const Device fresh = open_device(device_options());
  const Backend& backend = backend_of(fresh);
  MaxPool pool({.kernel_size = 2});
  pool.build({1, 1, 2}, fresh);
  const auto pool_batch = [&](int64_t batch) {
    const Tensor x = Tensor::full(fresh, {batch, 1, 2}, static_cast<double>(batch));
    return pool.forward(x, Mode::Inference).to_vector().back();
  };
  for (const int64_t batch : {1, 2, 1, 2}) pool_batch(batch);
  CHECK(backend.cached_plans() == 2);

  // The cache is the same code on every device, and on a GPU each new shape may cost a compile.
  if (device_options().backend != "cpu" && device_options().backend != "reference") return;
  for (int64_t batch = 1; batch <= int64_t{Backend::kMaxCachedPlans} + 8; ++batch) pool_batch(batch);
  CHECK(backend.cached_plans() == Backend::kMaxCachedPlans);
  CHECK(pool_batch(1) == 1);
}

TEST_SUITE_END();

}  // namespace tarn::test::pooling
