#include "system/modules.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "tensor/fail.hpp"

namespace tarn {

// Modules stay loaded: drivers keep threads and exit handlers that point into them.
const void* load_module(const std::string& name) {
  static const char in_this_library = 0;
  Dl_info library{};
  dladdr(&in_this_library, &library);
  const auto path = std::filesystem::path(library.dli_fname).replace_filename("libtarn_" + name + ".so");
  if (!std::filesystem::exists(path)) fail(kNoSuchModule, name);
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, ("tarn_" + name + "_entry").c_str()) : nullptr;
  if (entry == nullptr) fail("the {} module cannot be loaded: {}", name, dlerror());
  return reinterpret_cast<const void* (*)()>(entry)();
}

}  // namespace tarn
