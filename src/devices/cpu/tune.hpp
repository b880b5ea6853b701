#pragma once
#include <cstdint>
#include <cstdlib>
#define TUNE(name, value)                                                                          \
  ([] {                                                                                            \
    static const int64_t v = std::getenv(#name) ? std::atoll(std::getenv(#name)) : int64_t{value}; \
    return v;                                                                                      \
  }())
