// He and others, "Deep Residual Learning for Image Recognition".
#include "layers/backbones/families.hpp"

namespace tarn {
namespace {

struct ResNet {
  void operator()(Network& net) const {
    net.add<Conv>({.out_channels = 64, .kernel_size = 7, .stride = 2, .padding = 3, .bias = false}, {"conv1"});
    net.add<BatchNorm>({}, {"bn1"});
    net.add<Relu>({}, {"act1"});
    net.add<MaxPool>({.kernel_size = 3, .stride = 2, .padding = 1}, {"maxpool"});
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      const auto blocks = std::make_shared<Network>();
      for (int block = 0; block < depths[stage]; ++block)
        blocks->add<ResidualBlock>({(bottleneck ? 256 : 64) << stage, stage > 0 && block == 0 ? 2 : 1, bottleneck});
      net.add(blocks, {fmt::format("layer{}", stage + 1)});
      end_stage(net, stage + 1);
    }
    add_global_pool(net);
    net.add<Flatten>({}, {"features"});
  }

  std::array<int, 4> depths;
  bool bottleneck;
};

}  // namespace

Architectures resnets() {
  return {{"resnet18", "fc", ResNet{{2, 2, 2, 2}, false}},
          {"resnet34", "fc", ResNet{{3, 4, 6, 3}, false}},
          {"resnet50", "fc", ResNet{{3, 4, 6, 3}, true}},
          {"resnet101", "fc", ResNet{{3, 4, 23, 3}, true}},
          {"resnet152", "fc", ResNet{{3, 8, 36, 3}, true}}};
}

}  // namespace tarn
