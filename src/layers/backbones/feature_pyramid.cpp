// Lin and others, "Feature Pyramid Networks for Object Detection".
#include "tarn/backbones.hpp"
#include "tensor/fail.hpp"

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
    const Shape own_size = first->shape();
    const auto resized = [&](Tensor x, bool to_level) {
      for (const int axis : ops::cell_axes(x)) {
        const int64_t least = to_level ? inputs.front().shape()[axis] / (options().stride << i) : 0;
        const int64_t size = std::max(own_size[axis], least);
        if (size != x.shape()[axis]) x = ops::resize(x, axis, size, {.linear = true});
      }
      return x;
    };
    for (Tensor& map : maps) map = resized(map, false);
    const auto [lateral, from_above, merge] = levels_[i];
    const Tensor own = resized((*lateral)(maps.size() > 1 ? concat(maps) : maps.front()), true);
    merged = (*merge)(merged ? ops::map(own + resized((*from_above)(merged), true)) : own);
  }
  return {{"output", merged}};
}

}  // namespace tarn
