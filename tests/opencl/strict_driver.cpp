// Stands between the module and the driver in all of this program's tests, and does what other drivers do: it lists
// very many extensions, and refuses more than the guaranteed 1024 bytes of arguments.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#define REAL_OPENCL(name) (reinterpret_cast<decltype(&(name))>(next_definition(#name)))

namespace {

/// Oclgrind is preloaded; otherwise only the module has opened the loader.
void* next_definition(const char* name) {
  void* preloaded = dlsym(RTLD_NEXT, name);
  return preloaded != nullptr ? preloaded : dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), name);
}

}  // namespace

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value, size_t* size) {
  constexpr size_t kExtensionBytes = 3000;
  if (name == CL_DEVICE_EXTENSIONS && value != nullptr && room < kExtensionBytes) return CL_INVALID_VALUE;
  return REAL_OPENCL(clGetDeviceInfo)(device, name, room, value, size);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  thread_local size_t bytes = 0;
  bytes = index == 0 ? size : bytes + size;
  return bytes > 1024 ? CL_OUT_OF_RESOURCES : REAL_OPENCL(clSetKernelArg)(kernel, index, size, value);
}
