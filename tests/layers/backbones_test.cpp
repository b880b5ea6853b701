// The backbones beside timm's, whose results timm_results.py has stored.

#include <fmt/format.h>
#include <zlib.h>

#include <cmath>

#include "layers/weight_limit.hpp"
#include "support/helpers.hpp"

namespace tarn::test {
namespace {

uint32_t crc_of(const std::string& text) {
  return static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

/// As in the script.
Array values_for(const std::string& name, const Shape& shape) {
  const bool is_offset = name.ends_with("bias") || name.ends_with("mean");
  const double middle = shape.rank() > 1 || is_offset ? 0 : 0.9;
  double spread = shape[0] == 1 ? 1 : std::sqrt(4 / static_cast<double>(shape.sample().elements()));
  if (shape.rank() == 1) spread = 0.25;
  Array array(shape, DType::Float32);
  float* value = array.values<float>().data();
  for (uint32_t at = crc_of(name), end = at + static_cast<uint32_t>(shape.elements()); at != end; ++at) {
    const uint32_t mixed = at * 2654435761U;
    *value++ = static_cast<float>(middle + spread * (((mixed ^ (mixed >> 15)) * 2246822519U >> 8) * 0x1p-23 - 1));
  }
  return array;
}

TensorFile timm_results() { return read_safetensors(TARN_SOURCE_DIR "/tests/layers/timm_results.safetensors"); }

}  // namespace

TEST_CASE("each architecture has timm's tensors, by name and shape") {
  const TensorFile stored = timm_results();
  for (const std::string& name : Backbone::architectures()) {
    CAPTURE(name);
    size_t bytes = 0;
    Backbone backbone(name);
    backbone.build({1, 3, 32, 32}, counting_device(bytes));
    std::map<std::string, Shape> shapes;
    for (const auto& [key, parameter] : backbone.parameters()) shapes[key] = parameter->value.shape();
    std::string listed;
    for (const auto& [key, shape] : shapes) listed += fmt::format("{} [{}]\n", key, fmt::join(shape, ", "));
    CHECK(fmt::format("{} {}", crc_of(listed), backbone.classifier()) == stored.metadata.at(name));
  }
  CHECK_FAILS(R"(Did you mean "convnext_atto"?)", Backbone("convnext_ato"));
}

TEST_CASE("each family gives timm's features and stages") {
  const TensorFile stored = timm_results();
  int compared = 0;
  for (const std::string& name : Backbone::architectures()) {
    if (!stored.arrays.contains(name + "/size")) continue;
    CAPTURE(name);
    const std::vector<int64_t> size = stored.arrays.at(name + "/size").to_vector<int64_t>();
    const Tensor x(device(), values_for("input", {1, 3, size[0], size[1]}));
    Backbone backbone(name);
    backbone.build(x.shape(), device());
    for (const auto& [key, parameter] : backbone.parameters()) {
      if (parameter->value.shape().rank() > 0) parameter->value.write(values_for(key, parameter->value.shape()));
    }
    backbone.eval();
    const NamedTensors outputs = backbone.outputs(x);
    for (const std::string& output : outputs.names()) {
      CAPTURE(output);
      const Tensor got = output == "features" ? outputs[output] : slice(outputs[output], 1, 0, 2);
      CHECK(relative_error(got.read(DType::Float32), stored.arrays.at(fmt::format("{}/{}", name, output))) < 1e-4);
    }
    ++compared;
  }
  CHECK(compared == 10);
}

TEST_CASE("one neck serves every architecture, at any size") {
  for (const char* name : {"resnet18", "mobilenetv3_small_100", "mobilenetv4_conv_small", "efficientnet_b0",
                           "convnext_atto", "vit_tiny_patch16_224", "vit_small_patch14_dinov2"}) {
    CAPTURE(name);
    size_t bytes = 0;
    const Device counting = counting_device(bytes);
    Network net;
    net.add_all(Backbone(name).settings()["layers"]);
    net.add<FeaturePyramid>({{8, 8, 8, 8}}, {"neck", {"input", "stage1", "stage2", "stage3", "stage4"}});
    for (const auto [height, width] : {std::array<int64_t, 2>{32, 32}, {100, 36}, {224, 332}})
      CHECK(net.build({2, 3, height, width}, counting) == Shape{2, 8, height / 4, width / 4});
  }
}

TEST_CASE("an identity's name stands for the layers before it") {
  Network net;
  Layer& backbone = net.add(std::make_shared<Backbone>("mobilenetv3_small_050"), {"body"});
  net.add<Identity>({}, {"end"});
  net.add<Linear>({2}, {"fc"});
  net.build({1, 3, 32, 32}, device());
  CHECK(net.parameters("end").size() == backbone.parameters().size());
  CHECK(net.parameters("body.stage1").back().name.starts_with("body.blocks.0.0."));
  CHECK(net.parameters("body.act1").empty());
  net.freeze("body.stage4");
  CHECK(net.count_weights().all - net.count_weights().frozen == (288 + 1) * 1024 + (1024 + 1) * 2);

  net.freeze("", false);
  const TensorFile before = weights_of(net);
  Optimizer optimizer(net, Sgd{.lr = 0.1, .groups = {{.layers = {"end"}, .lr = 0}}});
  optimizer.minimize([&] { return sum(net(random_tensor({2, 3, 32, 32}))); });
  const TensorFile after = weights_of(net);
  CHECK(after.arrays.at("body.conv_head.bias") == before.arrays.at("body.conv_head.bias"));
  CHECK(after.arrays.at("fc.bias") != before.arrays.at("fc.bias"));
}

}  // namespace tarn::test
