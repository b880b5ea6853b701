// Lin and others, "Feature Pyramid Networks for Object Detection".
#include "tarn/backbones.hpp"
#include "tensor/fail.hpp"

namespace tarn {

void FeaturePyramidOptions::declare(Schema& schema) {
  schema.add("channels", channels, "The width of each map's level. The output has the first").required().at_least(1);
  schema.add("stride", stride, "The first level's, which each further one doubles. A coarser map is enlarged to it")
      .at_least(1)
      .at_most(1024);
}

void FeaturePyramid::on_build(const Shapes& inputs) {
  constexpr size_t kMostMaps = 12;
  const std::vector<int64_t>& channels = options().channels;
  if (channels.empty() || channels.size() > kMostMaps) fail("channels must list 1 to {} levels", kMostMaps);
  const auto has_axes = [&](const Shape& map) { return map.rank() > 2 && map.rank() == inputs.front().rank(); };
  if (inputs.size() != channels.size() + 1 || !std::ranges::all_of(inputs, has_axes))
    fail("takes the image and then a map for each of the {} entries of channels", channels.size());
  levels_.assign(channels.size(), {});
  for (size_t i = 0; i < levels_.size(); ++i) {
    const ConvBlockOptions pointwise{.out_channels = channels[i], .kernel_size = 1, .activation = "none"};
    levels_[i].lateral = &add<ConvBlock>(fmt::format("lateral{}", i), pointwise);
    if (i + 1 < levels_.size())
      levels_[i].from_above =
          &add<Conv>(fmt::format("up{}", i), {.out_channels = channels[i], .kernel_size = 1, .bias = false});
    levels_[i].merge = &add<ConvBlock>(fmt::format("merge{}", i), {channels[i]});
  }
}

NamedTensors FeaturePyramid::forward_all(const Tensors& inputs) {
  Tensor merged;
  for (size_t i = levels_.size(); i-- > 0;) {
    const Tensor& map = inputs.at(i + 1);
    const auto at_level = [&](Tensor x) {
      for (const int axis : ops::cell_axes(map)) {
        const int64_t size = std::max(map.shape()[axis], inputs.front().shape()[axis] / (options().stride << i));
        if (size != x.shape()[axis]) x = ops::resize(x, axis, size, {.linear = true});
      }
      return x;
    };
    const auto [lateral, from_above, merge] = levels_[i];
    const Tensor own = at_level((*lateral)(map));
    merged = (*merge)(merged ? ops::map(own + at_level((*from_above)(merged))) : own);
  }
  return {{"output", merged}};
}

}  // namespace tarn
