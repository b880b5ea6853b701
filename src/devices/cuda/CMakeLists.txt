# The module libtarn_cuda.so. It is host code only: NVRTC compiles the kernels when they are first used.
if(TARN_WITH_CUDA)
  find_package(CUDAToolkit 13 QUIET GLOBAL)
  # CUDNN_ROOT may name a folder with include/ and lib/, such as that of the pip wheel.
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY libcudnn.so.9 HINTS ${CUDNN_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})
endif()
tarn_decide(CUDA "the CUDA toolkit 13 and cuDNN 9" CUDAToolkit_FOUND CUDNN_INCLUDE_DIR CUDNN_LIBRARY)
if(NOT TARN_HAS_CUDA)
  return()
endif()

add_library(tarn_cuda_libraries INTERFACE)
target_include_directories(tarn_cuda_libraries SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
# The target CUDA::nvrtc would add the driver, which the module must be able to miss.
target_link_libraries(tarn_cuda_libraries INTERFACE CUDA::cudart ${CUDA_nvrtc_LIBRARY} CUDA::cublas ${CUDNN_LIBRARY})

# The tests link these too.
add_library(tarn_cuda_parts OBJECT)
tarn_sources(tarn_cuda_parts .)
tarn_embed_kernels(tarn_cuda_parts kernels/*.cu)
target_link_libraries(tarn_cuda_parts PUBLIC tarn_gpu tarn_cuda_libraries)

tarn_module(cuda tarn_cuda_parts tarn_gpu)
