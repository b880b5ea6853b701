#include "support/helpers.hpp"
#include "system/memory.hpp"

namespace tarn::test {

using Floats = std::vector<float>;

TEST_CASE("a shape knows its parts and its limits") {
  const Shape shape{2, 3, 4, 5};
  CHECK(shape.positions() == 20);
  CHECK(shape.elements() == 120);
  CHECK(shape.sample().batched(7) == shape.with(0, 7));
  CHECK(shape.str() == "[2, 3, 4, 5]");
  CHECK(Shape().elements() == 1);
  CHECK_FAILS("negative size", Shape{2, -1});
  CHECK_FAILS("limit of 8", Shape{1, 1, 1, 1, 1, 1, 1, 1, 1});
  CHECK_FAILS("limit of 2147483647", Shape{65536, 32768});
  CHECK_FAILS("limit of 2147483647", Shape{0, INT64_MAX, INT64_MAX});
  CHECK_FAILS("no axis 4", shape.with(4, 1));
}

TEST_CASE("an array converts by rounding to even and saturating") {
  const Array values({6}, Floats{0.5F, 1.5F, -2.5F, 300, -300, 1.001F});
  CHECK(values.to_vector<int8_t>() == std::vector<int8_t>{0, 2, -2, 127, -128, 1});
  CHECK(values.to_vector<uint8_t>() == std::vector<uint8_t>{0, 2, 0, 255, 0, 1});
  CHECK(values.as(DType::Float16).to_vector().back() == 1 + 0x1p-10F);
  CHECK(values.as(DType::BFloat16).to_vector().back() == 1);
  CHECK_FAILS("expected an array of int32", values.values<int32_t>());
  CHECK_FAILS("needs 4 values, got 3", Array({2, 2}, Floats(3)));
}

TEST_CASE("values are channels first outside and channels last in memory") {
  Floats memory{0, 10, 1, 11, 2, 12};
  const Tensor tensor = Tensor::wrap(device(), memory.data(), {1, 2, 3});
  CHECK(tensor.to_vector() == Floats{0, 1, 2, 10, 11, 12});
  tensor.write(Array({1, 2, 3}, std::vector<int32_t>{1, 2, 3, 4, 5, 6}));
  CHECK(memory == Floats{1, 4, 2, 5, 3, 6});
  CHECK_FAILS("caller's memory", Tensor::wrap(reference(), memory.data(), {6}));
}

TEST_CASE("copies and rows of a tensor share its values") {
  const Tensor tensor = Tensor::full(device(), {3, 2}, 1);
  tensor.rows(1, 1).write<float>(Floats{5, 6});
  tensor.rows(2, 1).copy_from(tensor.rows(1, 1));
  CHECK(tensor.to_vector() == Floats{1, 1, 5, 6, 5, 6});
  CHECK_FAILS("not within the shape [3, 2]", tensor.rows(2, 2));
}

TEST_CASE("misuse of a tensor throws") {
  const Tensor tensor = Tensor::full(device(), {3, 2}, 1);
  CHECK_FAILS("needs one element", tensor.item());
  CHECK_FAILS("expected values of shape [3, 2]", tensor.write(random_array({2, 3})));
  CHECK_FAILS("needs 6 values, got 5", tensor.write<float>(Floats(5)));
  CHECK_FAILS("must match", tensor.copy_from(Tensor::full(reference(), {3, 2}, 0)));
  CHECK_FAILS("tensor handle is empty", Tensor().read());
  CHECK_FAILS("device handle is empty", Tensor::empty(Device(), {1}));
}

TEST_CASE("a tensor keeps its device alive") {
  const Tensor tensor = Tensor::full(open_device(device_options()), {2}, 3);
  CHECK(ops::sum(tensor * tensor).item() == 18);
}

TEST_CASE("tensors that would together pass the machine's memory are refused, although none is touched") {
  const auto hold = [](size_t gibibytes) {
    Tensors held;
    while (held.size() < gibibytes) held.push_back(Tensor::empty(reference(), {1 << 27}));
  };
  CHECK_FAILS("out of memory: 1024 MiB", hold((host_memory_limit() >> 30) + 1));
  hold(1);
}

}  // namespace tarn::test
