#include <algorithm>

#include "config/text.hpp"
#include "layers/backbones/families.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

Architectures all_architectures() {
  Architectures all;
  for (const auto family : {resnets, mobilenets, convnexts, vision_transformers})
    std::ranges::copy(family(), std::back_inserter(all));
  return all;
}

}  // namespace

Backbone::Backbone(const std::string& architecture) {
  const Architectures all = all_architectures();
  const auto found = std::ranges::find(all, architecture, &Architecture::name);
  if (found == all.end()) {
    fail("Tarn has no architecture {}. {} For another, export it as ONNX and use tarn import.", excerpt(architecture),
         suggest(architecture, architectures()));
  }
  classifier_ = found->classifier;
  found->add_layers(*this);
  set_outputs({"features", "stage1", "stage2", "stage3", "stage4"}, {1, 0, 0, 0, 0});
}

std::vector<std::string> Backbone::architectures() {
  std::vector<std::string> names;
  for (const Architecture& each : all_architectures()) names.push_back(each.name);
  return names;
}

}  // namespace tarn
