#pragma once

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

/// For the layers that treat each spatial axis alike.
namespace tarn {

/// An option's entry for one of the spatial axes of `x`, numbered as in its shape.
template <class T>
const T& entry_for(const std::vector<T>& entries, std::string_view option, const Shape& x, int axis) {
  if (entries.size() != 1 && std::ssize(entries) != x.rank() - 2) {
    fail("{} has {} entries for the shape {}. Give one number, or one entry per spatial axis.", option, entries.size(),
         x.str());
  }
  return entries[entries.size() == 1 ? 0 : static_cast<size_t>(axis - 2)];
}

/// The spatial axes. Throws unless there are 1 to 3.
ops::Axes spatial_axes(const Tensor& x);

/// Interpolates `x` linearly to the spatial size of `like`.
Tensor resized_like(Tensor x, const Shape& like);

/// The mode that the layer `pad` has this name for.
ops::PadMode pad_mode(const std::string& name);
inline constexpr std::array kPadModes{"constant", "reflect", "replicate", "circular"};

/// The window of the convolution that would lead from a transposed one's output back to `input`.
Window window_back_to(const Shape& input, const ConvTransposeOptions& options);

/// Pads every spatial axis, in a mode named as for the layer `pad`.
Tensor padded(Tensor x, const Padding& padding, const std::string& mode, double value = 0);

}  // namespace tarn
