// A layer's parameters and its random state.

#include <algorithm>
#include <unordered_set>

#include "config/text.hpp"
#include "graph/random.hpp"
#include "tarn/layers.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// The full names of the layers that come before the identity of this name, in the layer that holds it.
std::vector<std::string> layers_before(const std::string& name, const Layer& outer, const std::string& prefix) {
  std::vector<std::string> before;
  for (const Layer* child : outer.children()) {
    const std::string path = prefix + child->name();
    if (path == name && child->type() == Identity::kType) return before;
    if (path != name && is_within(name, path)) return layers_before(name, *child, path + ".");
    before.push_back(path);
  }
  return {};
}

}  // namespace

std::vector<NamedParameter> Layer::parameters() {
  std::vector<NamedParameter> found;
  found.reserve(parameters_.size());
  for (Parameter& parameter : parameters_) found.push_back({parameter.name, &parameter});
  std::unordered_set<const Parameter*> seen;
  for (Layer* child : children()) {
    for (const auto& [name, parameter] : child->parameters()) {
      if (seen.insert(parameter).second)
        found.push_back({name.empty() ? child->name_ : child->name_ + "." + name, parameter});
    }
  }
  return found;
}

std::vector<NamedParameter> Layer::parameters(const std::string& name) {
  const auto within = [&](const std::vector<std::string>& layers) {
    std::vector<NamedParameter> all = parameters();
    std::erase_if(all, [&](const NamedParameter& named) {
      return std::ranges::none_of(layers, std::bind_front(is_within, named.name));
    });
    return all;
  };
  std::vector<NamedParameter> own = within({name});
  return own.empty() ? within(layers_before(name, *this, "")) : own;
}

WeightCount Layer::count_weights() {
  WeightCount count;
  for (const auto& [name, parameter] : parameters()) {
    if (parameter->role != Parameter::Role::Weight) continue;
    count.all += parameter->value.shape().elements();
    if (parameter->frozen) count.frozen += parameter->value.shape().elements();
  }
  return count;
}

void Layer::clear_grads() {
  for (const NamedParameter& named : parameters()) named.parameter->grad = {};
}

void Layer::copy_weights(Layer& source, double share) {
  const auto floats_of = [](Layer& model) {
    std::vector<NamedParameter> all = model.parameters();
    std::erase_if(all, [](const NamedParameter& named) { return !is_floating(named.parameter->value.dtype()); });
    return all;
  };
  const std::vector<NamedParameter> own = floats_of(*this);
  const std::vector<NamedParameter> others = floats_of(source);
  const auto is_alike = [](const NamedParameter& a, const NamedParameter& b) {
    return a.name == b.name && a.parameter->value.shape() == b.parameter->value.shape();
  };
  if (own.empty() || !std::ranges::equal(own, others, is_alike))
    fail("{}: copy_weights needs two models of one form, which have both been called or built", title());
  for (size_t i = 0; i < own.size(); ++i) {
    const Tensor& weight = own[i].parameter->value;
    const Tensor& wanted = others[i].parameter->value;
    assign(weight, share == 1 ? Expr(wanted) : weight + (wanted - weight) * share);
  }
}

void Layer::freeze(const std::string& prefix, bool frozen) {
  if (!device_) fail("{}: call build() before freeze()", title());
  const std::vector<NamedParameter> chosen = prefix.empty() ? parameters() : parameters(prefix);
  for (const NamedParameter& named : chosen) named.parameter->frozen = frozen;
  if (prefix.empty() || !chosen.empty()) return;
  std::vector<std::string> owners;
  for (const auto& [name, parameter] : parameters()) {
    if (std::string owner = name.substr(0, name.rfind('.')); owners.empty() || owners.back() != owner)
      owners.push_back(std::move(owner));
  }
  fail("cannot freeze \"{}\": no layer with weights has that name. {}", prefix, suggest(prefix, owners));
}

Parameter& Layer::add_parameter(std::string name, const Shape& shape, double value, Parameter::Role role, DType dtype) {
  if (!device_) fail("parameters need a device, so add them in on_build()");
  Parameter& parameter =
      parameters_.emplace_back(Parameter{std::move(name), role, Tensor::full(device_, shape, value, dtype), {}});
  parameter.value.storage().parameter = &parameter;
  return parameter;
}

void Layer::drop_parameters() {
  for (const Parameter& parameter : parameters_) {
    if (parameter.value) parameter.value.storage().parameter = nullptr;
  }
  parameters_.clear();
  random_calls_ = nullptr;
}

uint64_t Layer::seed() {
  if (given_seed_) return *given_seed_;
  const std::shared_ptr<Layer> parent = parent_.lock();
  if (parent != nullptr) return random::derive(parent->seed(), position_);
  return given_seed_.emplace(random::derive(UINT64_MAX, device_.memory().unseeded_models++));
}

Parameter& Layer::add_random_parameter(std::string name, const Shape& shape, double bound) {
  Parameter& parameter = add_parameter(std::move(name), shape, 0);
  const random::Stream stream = random::stream(random::derive(seed(), parameters_.size() - 1), 0, 0);
  if (!device_.memory().holds_values()) return parameter;
  std::vector<float> values(to_size(shape.elements()));
  for (uint32_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>((2 * random::uniform(stream, i) - 1) * bound);
  parameter.value.write<float>(values);
  return parameter;
}

std::pair<Tensor, Tensor> Layer::add_weight_and_bias(int64_t channels) {
  return {add_parameter("weight", {channels}, 1).value, add_parameter("bias", {channels}, 0).value};
}

Random Layer::random() {
  if (random_calls_ == nullptr)
    random_calls_ = &add_parameter("random_calls", {}, 0, Parameter::Role::Counter, DType::Int64);
  return {random_calls_->value, seed()};
}

}  // namespace tarn
