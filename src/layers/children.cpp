// The layers inside a layer.

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include "config/text.hpp"
#include "layers/built_in.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

Layer* find_inside(const Layer& layer, std::string_view name) {
  for (Layer* child : layer.children()) {
    if (name == child->name()) return child;
    if (!name.starts_with(child->name() + ".")) continue;
    if (Layer* found = find_inside(*child, name.substr(child->name().size() + 1))) return found;
  }
  return nullptr;
}

void list_names(const Layer& layer, const std::string& prefix, std::vector<std::string>& names) {
  for (const Layer* child : layer.children())
    list_names(*child, names.emplace_back(prefix + child->name()) + ".", names);
}

void print_layer(std::ostream& out, Layer& layer, const std::string& indent) {
  out << indent << (layer.name().empty() ? "" : layer.name() + ": ") << layer.type();
  if (const auto options = chosen_options(layer); !options.empty())
    out << fmt::format("({})", fmt::join(options, ", "));
  if (layer.is_built()) out << " -> " << layer.output_shape().sample();
  if (const int64_t weights = layer.count_weights().all; weights > 0) out << ", " << weights << " weights";
  out << '\n';
  for (Layer* child : layer.children()) print_layer(out, *child, indent + "  ");
}

}  // namespace

Layer& Layer::add(const std::string& name, std::shared_ptr<Layer> layer) {
  if (name.empty() || name == "input" || find_inside(*this, name) != nullptr)
    fail("a layer inside another needs a name of its own, got \"{}\"", name);
  hold(std::move(layer), children_.size());
  Layer& added = *children_.back();
  if (added.name().empty()) added.set_name(name);
  return added;
}

void Layer::hold(std::shared_ptr<Layer> layer, uint64_t position) {
  if (layer == nullptr || layer.get() == this || std::ranges::count(layer->descendants(), this) > 0)
    fail("a layer takes in another layer, not null, itself or one that it is part of");
  if (!layer->built_ || layer->parent_.expired()) {
    layer->parent_ = self_;
    layer->position_ = position;
  }
  if (!device_) device_ = layer->device_;
  children_.push_back(std::move(layer));
}

std::vector<Layer*> Layer::children() const {
  std::vector<Layer*> layers(children_.size());
  std::ranges::transform(children_, layers.begin(), &std::shared_ptr<Layer>::get);
  return layers;
}

std::vector<Layer*> Layer::descendants() const {
  std::vector<Layer*> found;
  for (Layer* child : children()) {
    found.push_back(child);
    for (Layer* inner : child->descendants()) found.push_back(inner);
  }
  return found;
}

Layer& Layer::operator[](const std::string& name) const {
  if (Layer* found = find_inside(*this, name)) return *found;
  std::vector<std::string> names;
  list_names(*this, "", names);
  fail("no layer is named \"{}\". {}", name, suggest(name, names));
}

void Layer::set_mode(std::optional<Mode> mode) {
  mode_ = mode;
  for (Layer* child : children()) child->set_mode(mode);
}

std::ostream& operator<<(std::ostream& out, Layer& layer) {
  print_layer(out, layer, "");
  return out;
}

}  // namespace tarn
