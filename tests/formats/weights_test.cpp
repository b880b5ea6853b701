// Starting from part of a weights file.

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

using Names = std::vector<std::string>;

/// A file of trained weights, and a model of the same layers with other values.
struct Pretrained {
  Pretrained() {
    net.add<Conv>({.out_channels = 2, .kernel_size = 1}, {"stem.conv"});
    net.add<BatchNorm>({}, {"stem.bn"});
    net.add<Dropout>();
    net.add<Flatten>();
    net.add<Linear>({.out_features = 3}, {"fc"});
    net.build({1, 1, 2, 2}, device());
    initial = weights_of(net);
    for (const auto& [name, array] : initial.arrays) {
      file.arrays[name] = array.dtype() == DType::Int64 ? Array({}, std::vector<int64_t>{7})
                                                        : random_array(array.shape(), file.arrays.size());
    }
  }

  /// Loads the file, and checks that exactly the tensors that the report calls loaded have changed.
  WeightsReport load() {
    write_safetensors(folder / "weights", file);
    WeightsReport report = load_matching_weights(net, folder / "weights");
    TensorFile expected = initial;
    for (const std::string& name : report.loaded) expected.arrays.at(name) = file.arrays.at(name);
    check_close(weights_of(net), expected, 0);
    return report;
  }

  TemporaryFolder folder;
  Network net;
  TensorFile initial;
  TensorFile file;
};

}  // namespace

TEST_CASE_FIXTURE(Pretrained, "a file that matches loads whole, with nothing to say") {
  size_t count = 9;
  SUBCASE("as it is") {}
  SUBCASE("without the count of batches") { count -= file.arrays.erase("stem.bn.num_batches_tracked"); }
  const WeightsReport report = load();
  CHECK(report.loaded.size() == count);
  CHECK(report.summary().empty());
}

TEST_CASE_FIXTURE(Pretrained, "a head for other classes keeps its initial weights") {
  file.arrays["fc.weight"] = random_array({10, 8});
  file.arrays["fc.bias"] = random_array({10});
  CHECK(load().summary() == R"(loaded 7 of the model's 9 tensors. Not loaded:
  "fc.weight" has the shape [10, 8], but the model needs [3, 8]
  "fc.bias" has the shape [10], but the model needs [3]
)");
}

TEST_CASE_FIXTURE(Pretrained, "a layer whose weight does not fit does not take its bias") {
  SUBCASE("another shape") { file.arrays["stem.conv.weight"] = random_array({2, 3, 1, 1}); }
  SUBCASE("missing") { file.arrays.erase("stem.conv.weight"); }
  const WeightsReport report = load();
  CHECK(report.held_back == Names{"stem.conv.bias"});
  CHECK(report.loaded.size() == 7);
  CHECK(contains(report.summary(), "left with the rest of its layer: stem.conv.bias\n"));
}

TEST_CASE_FIXTURE(Pretrained, "a weight loads without its bias, and names on one side only are listed") {
  file.arrays["aux.bias"] = file.arrays.extract("fc.bias").mapped();
  CHECK(load().summary() == R"(loaded 8 of the model's 9 tensors. Not loaded:
  missing from the file: fc.bias
  unused, as the model has no such tensor: aux.bias
)");
}

TEST_CASE_FIXTURE(Pretrained, "a file of which nothing matches is refused") {
  file.arrays = {{"module.fc.weight", random_array({3, 8})}, {"fc.bias", random_array({3})}};
  CHECK_FAILS("no layer's weights match the model", load());
  CHECK_FAILS("The model has no module.fc.weight.", load());
  check_close(weights_of(net), initial, 0);
  Relu unbuilt;
  CHECK_FAILS("call build()", load_matching_weights(unbuilt, folder / "weights"));
}

}  // namespace tarn::test
