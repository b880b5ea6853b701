#pragma once

#include <fmt/core.h>

#include <utility>

#include "tarn/error.hpp"

namespace tarn {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tarn
