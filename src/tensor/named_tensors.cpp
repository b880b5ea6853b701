#include "tarn/named_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tensor/fail.hpp"

namespace tarn {

NamedTensors::NamedTensors(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) add(name, tensor);
}

void NamedTensors::add(std::string name, Tensor tensor) {
  if (contains(name)) fail("two tensors are named \"{}\"", name);
  entries_.emplace_back(std::move(name), std::move(tensor));
}

const Tensor& NamedTensors::at(const std::string& name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == end()) fail("no tensor is named \"{}\". There are: {}.", name, fmt::join(names(), ", "));
  return found->second;
}

bool NamedTensors::contains(const std::string& name) const {
  return std::ranges::count(entries_, name, &Entry::first) > 0;
}

std::vector<std::string> NamedTensors::names() const {
  std::vector<std::string> all(size());
  std::ranges::transform(entries_, all.begin(), &Entry::first);
  return all;
}

Tensors NamedTensors::tensors() const {
  Tensors all(size());
  std::ranges::transform(entries_, all.begin(), &Entry::second);
  return all;
}

}  // namespace tarn
