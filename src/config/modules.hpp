#pragma once

#include <string>

namespace tarn {

/// Loads `libtarn_NAME.so` from beside the library, and returns the address of its `tarn_NAME_entry`. Throws an Error
/// if this build has no such module, or the machine lacks its libraries.
const void* load_module(const std::string& name);

}  // namespace tarn
