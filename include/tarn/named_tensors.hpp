#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tarn/tensor.hpp"

namespace tarn {

/// Tensors with names, in order: a batch, or a model's outputs.
class NamedTensors {
 public:
  using Entry = std::pair<std::string, Tensor>;

  NamedTensors() = default;
  NamedTensors(std::initializer_list<Entry> entries);

  /// Throws if the name is taken.
  void add(std::string name, Tensor tensor);

  /// These throw, with the names that there are, if that is none of them.
  const Tensor& operator[](const std::string& name) const { return at(name); }
  const Tensor& at(const std::string& name) const;
  bool contains(const std::string& name) const;

  std::vector<std::string> names() const;
  Tensors tensors() const;
  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace tarn
