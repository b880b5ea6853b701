#include "values.hpp"

#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <map>

#include "tarn/error.hpp"
#include "tarn/registry.hpp"

namespace tarn::python {
namespace {

constexpr std::array kArrayTypes{std::pair(DType::Float32, nb::dtype<float>()),
                                 std::pair(DType::Int64, nb::dtype<int64_t>()),
                                 std::pair(DType::UInt8, nb::dtype<uint8_t>())};
constexpr std::array kPixelTypes{std::pair(PixelType::Bits8, nb::dtype<uint8_t>()),
                                 std::pair(PixelType::Bits16, nb::dtype<uint16_t>()),
                                 std::pair(PixelType::Float, nb::dtype<float>())};

auto own_type(const auto& types, const HostArray& array) {
  for (const auto& [own, theirs] : types) {
    if (theirs == array.dtype()) return own;
  }
  throw Error("the array's element type is not supported");
}

nb::dlpack::dtype their_type(const auto& types, auto type) {
  return std::ranges::find_if(types, [&](const auto& pair) { return pair.first == type; })->second;
}

/// The result keeps `owned` alive.
template <class T>
nb::object view_of(std::unique_ptr<T> owned, void* data, const Shape& shape, nb::dlpack::dtype dtype) {
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  const nb::capsule owner(owned.release(), [](void* pointer) noexcept { delete static_cast<T*>(pointer); });
  return nb::cast(nb::ndarray<nb::numpy>(data, sizes.size(), sizes.data(), owner, nullptr, dtype));
}

Setting nested_setting(nb::handle value, int depth) {
  if (depth > 16) throw Error("the settings are nested past the limit of 16 levels");
  if (value.is_none()) return {};
  if (nb::isinstance<nb::bool_>(value)) return Setting(nb::cast<bool>(value));
  if (int64_t whole = 0; nb::isinstance<nb::int_>(value) && nb::try_cast(value, whole)) return Setting(whole);
  if (nb::isinstance<nb::float_>(value)) return Setting(nb::cast<double>(value));
  if (std::filesystem::path text; nb::try_cast(value, text)) return Setting(text.string());
  if (nb::isinstance<nb::dict>(value)) {
    Setting table{Setting::Table()};
    for (const auto& [key, item] : nb::borrow<nb::dict>(value)) {
      if (!item.is_none()) table.set(nb::str(key).c_str(), nested_setting(item, depth + 1));
    }
    return table;
  }
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
    Setting::List items;
    for (const nb::handle item : value) items.push_back(nested_setting(item, depth + 1));
    return Setting(std::move(items));
  }
  if (nb::hasattr(value, "tolist")) return nested_setting(value.attr("tolist")(), depth + 1);
  throw Error(fmt::format("a setting cannot be {:.80}", nb::repr(value).c_str()));
}

BorrowedArray borrowed(nb::handle array, nb::handle scale) {
  using Sizes = std::vector<int64_t>;
  return {{std::shared_ptr<void>(), pointer_at(nb::cast<uintptr_t>(array.attr("ctypes").attr("data")))},
          nb::cast<std::string>(array.attr("dtype").attr("str")),
          nb::cast<Sizes>(array.attr("shape")),
          nb::cast<Sizes>(array.attr("strides")),
          nb::cast<float>(scale)};
}

}  // namespace

Setting setting_of(nb::handle value) { return nested_setting(value, 0); }

std::unique_ptr<Network> network_of(const nb::list& layers) {
  using Entry = std::tuple<std::string, std::vector<std::string>, nb::dict, std::string>;
  auto network = std::make_unique<Network>();
  std::map<std::string, std::shared_ptr<Layer>> made;
  for (const auto& [name, inputs, options, owner] : nb::cast<std::vector<Entry>>(layers)) {
    if (name == owner) made[name] = make_layer(setting_of(options), name);
    network->add(made.at(owner), {name, inputs});
  }
  return network;
}

std::shared_ptr<const Dataset> dataset_of(const nb::tuple& labelled) {
  return make_dataset(borrowed(labelled.attr("x"), labelled.attr("x_scale")),
                      borrowed(labelled.attr("y"), labelled.attr("y_scale")),
                      !nb::cast<bool>(labelled.attr("has_classes")), "y");
}

Array array_of(const HostArray& array) {
  return {Shape(std::span(array.shape_ptr(), array.ndim())),
          own_type(kArrayTypes, array),
          {static_cast<const std::byte*>(array.data()), array.nbytes()}};
}

nb::object numpy_of(Array array) {
  auto owned = std::make_unique<Array>(std::move(array));
  Array& kept = *owned;
  return view_of(std::move(owned), kept.bytes().data(), kept.shape(), their_type(kArrayTypes, kept.dtype()));
}

Image image_of(const HostArray& array) {
  if (array.ndim() != 4) throw Error("an image has the axes [height, width], or [height, width, channels]");
  const int64_t* const sizes = array.shape_ptr();
  Image image = Image::blank({sizes[0], sizes[1], sizes[2]}, sizes[3], own_type(kPixelTypes, array));
  std::copy_n(static_cast<const uint8_t*>(array.data()), image.pixels.size(), image.pixels.data());
  return image;
}

nb::object numpy_of(Image image) {
  auto owned = std::make_unique<Image>(std::move(image));
  Image& kept = *owned;
  return view_of(std::move(owned), kept.pixels.data(), {kept.planes, kept.height, kept.width, kept.channels},
                 their_type(kPixelTypes, kept.type));
}

nb::str text_of(std::string_view bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

}  // namespace tarn::python
