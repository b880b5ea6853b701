#pragma once

#include <string>

namespace tarn {

constexpr const char* kNoSuchModule =
    "this build has no {} support. docs/reference/building.md names the package, or the libraries to build with.";

/// Loads `libtarn_NAME.so` from beside the library, and returns what its function `tarn_NAME_entry` does. Throws an
/// Error if this build has no such module, or the machine lacks its libraries.
const void* load_module(const std::string& name);

}  // namespace tarn
