#pragma once

#include <cudnn.h>

#include <array>
#include <bit>
#include <functional>
#include <nlohmann/json.hpp>
#include <vector>

namespace stand_in {

using Name = cudnnBackendAttributeName_t;
using Sizes = std::array<int64_t, 3>;

/// What was set in one of cuDNN's descriptors, with copies of the descriptors that it refers to.
struct Record {
  nlohmann::json attributes;

  static std::string key(Name name) { return std::to_string(name); }

  cudnnBackendDescriptorType_t type() const { return attributes.at("type"); }
  bool has(Name name) const { return attributes.contains(key(name)); }
  /// Numbers, enumerators and pointers alike.
  std::vector<int64_t> numbers(Name name) const { return attributes.at(key(name)); }
  int64_t number(Name name) const { return numbers(name).at(0); }
  void* pointer(Name name, size_t index = 0) const { return std::bit_cast<void*>(numbers(name).at(index)); }
  Record child(Name name) const { return {attributes.at(key(name))}; }
  /// The values for depth, height and width, with `absent` for the depth of an image.
  Sizes spatial(Name name, int64_t absent, size_t skipped = 0) const {
    const std::vector<int64_t> all = numbers(name);
    return {all.size() - skipped == 3 ? all[skipped] : absent, all[all.size() - 2], all.back()};
  }
};

/// The work of a convolution or a resampling on the memory of a variant pack; empty if cuDNN would refuse it. A
/// convolution's results are too large by the share `error`.
std::function<void()> work_of(const Record& operation, const Record& pack, double error);

}  // namespace stand_in
