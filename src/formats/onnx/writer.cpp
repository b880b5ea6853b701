#include "formats/onnx/writer.hpp"

#include <algorithm>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {

std::string Writer::add(const std::string& op, std::vector<std::string> inputs, Attributes attributes) {
  std::string name = fmt::format("{}/{}_{}", layer_, op, nodes_.size());
  nodes_.push_back({op, name, std::move(inputs), {name}, std::move(attributes), {}});
  return name;
}

std::string Writer::along(int axis, int rank, const std::vector<float>& values) {
  Ints sizes(to_size(rank - axis), 1);
  sizes.front() = std::ssize(values);
  return constant(Array(Shape(sizes), values));
}

Attributes window_attributes(const Window& window, Attributes attributes) {
  const auto each = [&](int64_t WindowAxis::*member) {
    Ints values;
    for (const WindowAxis& axis : axes_of(window)) values.push_back(axis.*member);
    return values;
  };
  Ints pads = each(&WindowAxis::before);
  for (const int64_t after : each(&WindowAxis::after)) pads.push_back(after);
  attributes.insert(
      {{"kernel_shape", each(&WindowAxis::kernel)}, {"strides", each(&WindowAxis::stride)}, {"pads", pads}});
  if (std::ranges::max(each(&WindowAxis::dilation)) > 1) attributes["dilations"] = each(&WindowAxis::dilation);
  return attributes;
}

Attributes resize_attributes(bool linear, bool align_corners) {
  using namespace std::string_literals;
  if (!linear) return {{"coordinate_transformation_mode", "asymmetric"s}, {"nearest_mode", "floor"s}};
  return {{"mode", "linear"s}, {"coordinate_transformation_mode", align_corners ? "align_corners"s : "half_pixel"s}};
}

std::vector<Node> normalization_nodes(const std::string& input, const Shape& sample, const Normalization& by) {
  Writer writer("tarn/normalize");
  const auto per_channel = [&](const std::vector<double>& values) {
    // A model on flattened samples has several features for each channel of the data.
    if (values.empty() || to_size(sample[0]) % values.size() != 0) {
      fail("a mean or deviation of {} entries does not fit the input {}", values.size(), sample.str());
    }
    const size_t repeats = values.size() == 1 ? 1 : to_size(sample[0]) / values.size();
    std::vector<float> spread;
    for (const double value : values) spread.insert(spread.end(), repeats, static_cast<float>(value));
    return writer.along(0, sample.rank(), spread);
  };
  const std::string centred = writer.add("Sub", {input, per_channel(by.mean)});
  writer.add("Div", {centred, per_channel(by.std)});
  return std::move(writer.nodes());
}

}  // namespace tarn::onnx
