if(TARN_WITH_OPENCL)
  find_package(OpenCL QUIET)
  find_path(TARN_VIENNACL_INCLUDE_DIR viennacl/ocl/context.hpp)
endif()
tarn_decide(OPENCL "OpenCL and ViennaCL" OpenCL_FOUND TARN_VIENNACL_INCLUDE_DIR)
if(NOT TARN_HAS_OPENCL)
  return()
endif()

add_library(tarn_opencl_parts OBJECT)
tarn_sources(tarn_opencl_parts .)
target_include_directories(tarn_opencl_parts SYSTEM PRIVATE ${TARN_VIENNACL_INCLUDE_DIR})
target_compile_definitions(tarn_opencl_parts PRIVATE VIENNACL_WITH_OPENCL CL_TARGET_OPENCL_VERSION=120
                                                     CL_USE_DEPRECATED_OPENCL_1_2_APIS)
target_link_libraries(tarn_opencl_parts PRIVATE tarn_gpu OpenCL::OpenCL)
# This file holds ViennaCL's kernel generator, which is slow to optimise and does little at run time.
set_source_files_properties(vendor_product.cpp PROPERTIES COMPILE_OPTIONS -O1)

tarn_module(opencl tarn_opencl_parts tarn_gpu)
