#pragma once

#include <functional>
#include <memory>
#include <string>
#include <typeinfo>
#include <vector>

#include "tarn/layer.hpp"

namespace tarn {

/// A kind of layer that configurations can name.
struct LayerType {
  std::string name;
  std::string help;
  /// Makes a layer from its table; errors name `subject`.
  std::function<std::shared_ptr<Layer>(const Setting& table, std::string_view subject)> make;
  /// Shows the options, at their defaults, to `use`.
  std::function<void(const std::function<void(const Schema&)>& use)> show_options;
  const std::type_info* cpp_type = nullptr;
};

/// The registry's entry for a class derived from `LayerWith`.
template <class L>
LayerType layer_type(std::string help) {
  using Options = typename L::Options;
  return {L::kType, std::move(help),
          [](const Setting& table, std::string_view subject) {
            return std::make_shared<L>(read_options<Options>(table, subject, {"type", "name", "inputs"}));
          },
          [](const auto& use) {
            Options defaults;
            use(Schema::of(defaults));
          },
          &typeid(L)};
}

/// Adds a kind of layer. It takes the place of a built-in one of that name, and throws if the program has taken it.
void register_layer(LayerType type);

/// Lets configurations and model files use `L` under `L::kType`.
template <class L>
void register_layer(std::string help) {
  register_layer(layer_type<L>(std::move(help)));
}

/// Every registered kind of layer, the built-in ones first.
std::vector<LayerType> layer_types();

/// Makes the layer that a table such as `{ type = "conv", ... }` describes.
std::shared_ptr<Layer> make_layer(const Setting& table, const std::string& name);

}  // namespace tarn
