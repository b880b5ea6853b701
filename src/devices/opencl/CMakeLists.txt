if(NOT TARN_WITH_OPENCL)
  message(STATUS "Tarn: no opencl backend (TARN_WITH_OPENCL is off)")
  return()
endif()

find_package(OpenCL QUIET)
find_path(TARN_VIENNACL_INCLUDE_DIR viennacl/ocl/context.hpp)
if(NOT OpenCL_FOUND OR NOT TARN_VIENNACL_INCLUDE_DIR)
  message(STATUS "Tarn: no opencl backend (it needs ocl-icd-opencl-dev and libviennacl-dev)")
  return()
endif()
message(STATUS "Tarn: building the opencl backend")

add_library(tarn_opencl MODULE)
tarn_sources(tarn_opencl .)
target_include_directories(tarn_opencl SYSTEM PRIVATE ${TARN_VIENNACL_INCLUDE_DIR})
target_compile_definitions(tarn_opencl PRIVATE VIENNACL_WITH_OPENCL CL_TARGET_OPENCL_VERSION=120
                                               CL_USE_DEPRECATED_OPENCL_1_2_APIS)
target_link_libraries(tarn_opencl PRIVATE tarn_gpu OpenCL::OpenCL)
# This file holds ViennaCL's kernel generator, which is slow to optimise and does little at run time.
set_source_files_properties(vendor_product.cpp PROPERTIES COMPILE_OPTIONS -O1)
