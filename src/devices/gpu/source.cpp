#include "devices/gpu/source.hpp"

#include <map>
#include <utility>

#include "tensor/fail.hpp"

namespace tarn::gpu {

std::string_view kernel_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> files{
#include "kernel_files.inc"
  };
  const auto file = files.find(name);
  if (file == files.end()) fail("there is no kernel file {}.cl", name);
  return file->second;
}

Source make_source(Dialect dialect, std::string name, size_t threads, const Constants& constants,
                   std::string_view body) {
  std::string text = fmt::format("#define THREADS {}\n#define KERNEL_{}\n", threads, name);
  for (const Constant& constant : constants) text += fmt::format("#define {} {}\n", constant.name, constant.value);
  text += kernel_file(dialect == Dialect::Cuda ? "dialect_cuda" : "dialect_opencl");
  text += body;
  return {std::move(name), std::move(text), threads};
}

}  // namespace tarn::gpu
