#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "tarn/array.hpp"

namespace tarn {

/// Calls `function` with a zero of the C++ type that `dtype` stands for.
template <class Function>
auto with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::Float64: return function(double{});
    case DType::Float16: return function(Eigen::half{0.0F});
    case DType::BFloat16: return function(Eigen::bfloat16{0.0F});
    case DType::Int64: return function(int64_t{});
    case DType::Int32: return function(int32_t{});
    case DType::Int8: return function(int8_t{});
    case DType::UInt8: return function(uint8_t{});
    default: return function(float{});
  }
}

/// The nearest `T`, with ties to even. Integers saturate, and take NaN as zero.
template <class T>
T round_to(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return static_cast<T>(std::nearbyint(std::max(value, static_cast<double>(Limits::lowest()))));
  } else {
    return static_cast<T>(value);
  }
}

}  // namespace tarn
