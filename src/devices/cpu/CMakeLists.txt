if(TARN_WITH_CPU)
  find_path(HWY_INCLUDE_DIR hwy/highway.h) # Tarn needs only its headers
endif()
tarn_decide(CPU "Highway" HWY_INCLUDE_DIR)
if(NOT TARN_HAS_CPU)
  target_sources(tarn PRIVATE absent.cpp)
  return()
endif()

add_library(tarn_cpu_simd OBJECT)
tarn_sources(tarn_cpu_simd simd)
# Highway makes each file include itself once for each instruction set.
set_target_properties(tarn_cpu_simd PROPERTIES UNITY_BUILD OFF)
set_target_properties(tarn_cpu_simd PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF) # the same loops as in other builds
target_include_directories(tarn_cpu_simd SYSTEM PRIVATE ${HWY_INCLUDE_DIR})
target_link_libraries(tarn_cpu_simd PRIVATE tarn_internal)
# The kernels keep arrays of vectors, so they need a fixed width of four lanes or more.
target_compile_definitions(tarn_cpu_simd PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(tarn_cpu_simd PRIVATE -mssse3)
endif()
if(TARN_SANITIZE) # here the time to run counts, and not the time to compile
  target_compile_options(tarn_cpu_simd PRIVATE -O1
                         $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=7000>)
elseif(TARN_SANITIZE_THREADS) # clang's ThreadSanitizer does not see vectors of more than 16 bytes
  target_compile_options(tarn_cpu_simd PRIVATE -O1)
  target_compile_definitions(tarn_cpu_simd PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

tarn_sources(tarn .) # apart from the kernels, so that a slim build makes the scheduler small
add_library(tarn_cpu OBJECT)
tarn_sources(tarn_cpu kernels)
target_link_libraries(tarn_cpu PRIVATE tarn_internal)
if(TARN_SLIM) # with these made small like the rest, a step takes up to a tenth longer
  set_property(TARGET tarn_cpu tarn_cpu_simd APPEND PROPERTY COMPILE_OPTIONS -O2 -falign-functions=1
               "$<$<CXX_COMPILER_ID:GNU>:-falign-jumps=1;-fno-reorder-blocks-and-partition>")
endif()

if(TARN_WITH_ONEDNN)
  # oneDNN's own package file asks for OpenCL, which Tarn does not need of it.
  find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
  find_library(DNNL_LIBRARY dnnl)
endif()
tarn_decide(ONEDNN "oneDNN" DNNL_INCLUDE_DIR DNNL_LIBRARY)
if(TARN_HAS_ONEDNN)
  tarn_sources(tarn_cpu onednn)
  target_include_directories(tarn_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  # Tarn has no OpenMP code, but tells oneDNN's runtime to stay on the calling thread.
  target_link_libraries(tarn_cpu PRIVATE ${DNNL_LIBRARY} gomp)
else()
  target_sources(tarn_cpu PRIVATE onednn/absent.cpp)
endif()

tarn_link(tarn_cpu tarn_cpu_simd)
