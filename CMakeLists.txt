cmake_minimum_required(VERSION 3.25)
project(tarn LANGUAGES CXX)

option(TARN_BUILD_TESTS "Build the test suite" ${PROJECT_IS_TOP_LEVEL})
option(TARN_BUILD_EXAMPLES "Build the example programs and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TARN_WITH_CPU "Build the cpu backend if oneDNN and Highway are found" ON)
option(TARN_WITH_OPENCL "Build the opencl backend if OpenCL and ViennaCL are found" ON)
option(TARN_WITH_CUDA "Build the cuda backend if the CUDA toolkit and cuDNN are found" ON)
option(TARN_WERROR "Treat warnings as errors" OFF)
option(TARN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)

if(TARN_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(TARN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
