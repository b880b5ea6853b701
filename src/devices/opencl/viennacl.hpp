#pragma once

// Comes before any other header of ViennaCL, which reads a device's extensions into 2048 bytes and fails on a longer
// list. It looks there only for float64, which Tarn does not use, so it is told of none.

#include <CL/cl.h>

namespace tarn::opencl {

inline cl_int info_without_extensions(cl_device_id device, cl_device_info name, size_t room, void* value,
                                      size_t* size) {
  if (name != CL_DEVICE_EXTENSIONS) return clGetDeviceInfo(device, name, room, value, size);
  *static_cast<char*>(value) = '\0';
  return CL_SUCCESS;
}

}  // namespace tarn::opencl

#define clGetDeviceInfo tarn::opencl::info_without_extensions
#include <viennacl/ocl/backend.hpp>
#undef clGetDeviceInfo
