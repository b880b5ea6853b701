#include "tarn/augmentation.hpp"

namespace tarn {

void Augmentation::declare(Schema& schema) {
  schema.add("flip", flip, "Mirror half of the samples along their last axis");
  schema.add("shift", shift, "Pad each axis by this many pixels on both sides, and crop at random")
      .at_least(0)
      .at_most(1e6);
  schema.add("cutout", cutout, "Zero a square with this side in half of the samples").at_least(0).at_most(1e6);
  schema.add("mixup", mixup, "Blend pairs of samples by a share from Beta(mixup, mixup)").at_least(0).at_most(4);
  schema.add("flip_vertical", flip_vertical, "Mirror half of them along each other axis");
  schema.add("quarter_turns", quarter_turns, "Turn by a multiple of 90 degrees");
  schema.add("scale", scale, "Magnify by a factor between these two, and crop at random").at_least(0.01).at_most(100);
  schema.add("resized_crop", resized_crop, "Crop a share of the area between these two, and stretch it to the input")
      .at_least(1e-4)
      .at_most(1);
  const auto add_strength = [&](const char* name, double& member, double most, const char* help) {
    schema.add(name, member, help).at_least(0).at_most(most);
  };
  add_strength("rotate", rotate, 180, "Turn by up to this many degrees");
  add_strength("elastic", elastic, 1e4, "Warp smoothly by up to this many pixels");
  add_strength("brightness", brightness, 100, "Add or subtract up to this many deviations of the data");
  add_strength("contrast", contrast, 1, "Change the contrast by up to this share");
  add_strength("color", color, 1, "Change the saturation by up to this share, and tint by half as many deviations");
  add_strength("noise", noise, 100, "Add Gaussian noise of up to this many deviations of the data");
  add_strength("probability", probability, 1, "The share of samples that rotate, scale, elastic and noise change");
}

bool Augmentation::is_geometric() const {
  return flip || shift > 0 || flip_vertical || quarter_turns || rotate > 0 || !scale.empty() || elastic > 0 ||
         !resized_crop.empty();
}

}  // namespace tarn
