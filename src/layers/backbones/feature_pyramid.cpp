// Lin and others, "Feature Pyramid Networks for Object Detection".
#include "layers/spatial.hpp"
#include "tarn/backbones.hpp"

namespace tarn {

void FeaturePyramidOptions::declare(Schema& schema) {
  schema.add("channels", channels, "The width of each level. The output has the first. Further maps join the last")
      .required()
      .at_least(1);
  schema.add("stride", stride, "The first level's, which each further one doubles. A coarser map is enlarged to it")
      .at_least(1)
      .at_most(1024);
}

void FeaturePyramid::on_build(const Shapes& inputs) {
  constexpr size_t kMostMaps = 12;
  const std::vector<int64_t>& channels = options().channels;
  if (channels.empty() || channels.size() > kMostMaps) fail("channels must list 1 to {} levels", kMostMaps);
  const auto has_axes = [&](const Shape& map) { return map.rank() > 2 && map.rank() == inputs.front().rank(); };
  if (inputs.size() <= channels.size() || !std::ranges::all_of(inputs, has_axes))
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
    const auto first = inputs.begin() + static_cast<ptrdiff_t>(i) + 1;
    Tensors maps(first, merged ? first + 1 : inputs.end());
    Shape level = first->shape();
    for (const int axis : spatial_axes(*first))
      level = level.with(axis, std::max(level[axis], inputs.front().shape()[axis] / (options().stride << i)));
    for (Tensor& map : maps) map = resized_like(map, first->shape());
    const auto [lateral, from_above, merge] = levels_[i];
    const Tensor own = resized_like((*lateral)(maps.size() > 1 ? concat(maps) : maps.front()), level);
    merged = (*merge)(merged ? ops::map(own + resized_like((*from_above)(merged), level)) : own);
  }
  return {{"output", merged}};
}

}  // namespace tarn
