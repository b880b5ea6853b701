#pragma once

#include <span>

#include "tarn/learner.hpp"
#include "tarn/tarn.h"

struct tarn_sample : tarn::LabelledSample {};

/// Keeps exceptions and null pointers from crossing into and out of C.
namespace tarn::c {

/// Turns the exception that is being handled into a status, and a message that names `function`.
tarn_status report_exception(const char* function) noexcept;

tarn_status guarded(const char* function, const auto& action) noexcept {
  try {
    action();
    return TARN_OK;
  } catch (...) {
    return report_exception(function);
  }
}

[[noreturn]] void refuse(const char* argument, const char* cause);

template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(name, "is null");
  return pointer;
}

template <class T>
std::span<const T> given(const T* items, size_t count, const char* name) {
  if (count == 0 || count > Shape::kMaxElements) refuse(name, "must have from 1 to 2,147,483,647 items");
  return {given(items, name), count};
}

/// The result is null unless `make` succeeds.
template <class T>
tarn_status create(const char* function, T** result, const auto& make) noexcept {
  return guarded(function, [&] {
    *given(result, "the place for the result") = nullptr;
    *result = make();
  });
}

}  // namespace tarn::c
