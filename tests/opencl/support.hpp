#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

#include "devices/gpu/source.hpp"
#include "graph/backend.hpp"
#include "support/devices.hpp"

namespace tarn::test {

inline gpu::Compiler& compiler() { return dynamic_cast<gpu::Compiler&>(backend_of(device())); }

/// A kernel whose `statements` see the floats `x` and `y`.
inline gpu::Source probe(const std::string& statements, size_t threads = 1) {
  return gpu::make_source(gpu::Dialect::OpenCl, "probe", threads, {{"LANES", 1}},
                          "KERNEL probe(IN(float, x), OUT(float, y)) { BIND(x); BIND(y); " + statements + " }");
}

inline void launch(const gpu::Source& source, Address x, Address y) {
  compiler().compile(source)->launch({1, 1, 1}, std::array<gpu::Argument, 2>{x, y});
  device().synchronize();
}

inline std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

}  // namespace tarn::test
