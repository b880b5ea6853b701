# The module libtarn_cuda.so. It is host code only: NVRTC compiles the kernels when they are first used.
if(TARN_WITH_CUDA)
  find_package(CUDAToolkit 13 QUIET GLOBAL)
endif()

# A toolkit may lack any of these libraries. Each is then looked for under <NAME>_ROOT, and among NVIDIA's pip wheels.
set(found_parts CUDAToolkit_FOUND)
set(missing "")
function(tarn_find_cuda_library name header file)
  string(TOUPPER ${name} key)
  find_path(${key}_INCLUDE_DIR ${header} HINTS ${${key}_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS} PATHS ${wheels}
            PATH_SUFFIXES include)
  find_library(${key}_LIBRARY ${file} HINTS ${${key}_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR} PATHS ${wheels}
               PATH_SUFFIXES lib)
  set(found_parts ${found_parts} ${key}_INCLUDE_DIR ${key}_LIBRARY PARENT_SCOPE)
  if(NOT ${key}_INCLUDE_DIR OR NOT ${key}_LIBRARY)
    set(missing "${missing} - ${name} is missing" PARENT_SCOPE)
  endif()
endfunction()
if(CUDAToolkit_FOUND)
  execute_process(COMMAND python3 -c "import nvidia; print(*nvidia.__path__, sep='/*;', end='/*')"
                  OUTPUT_VARIABLE wheels ERROR_QUIET)
  file(GLOB wheels ${wheels})
  tarn_find_cuda_library(cuDNN cudnn_graph.h libcudnn.so.9)
  tarn_find_cuda_library(cuBLAS cublas_v2.h libcublas.so.13)
  tarn_find_cuda_library(NVRTC nvrtc.h libnvrtc.so.13)
endif()
tarn_decide(CUDA "the CUDA toolkit 13, cuDNN 9, cuBLAS and NVRTC${missing}" ${found_parts})
if(NOT TARN_HAS_CUDA)
  return()
endif()

add_library(tarn_cuda_libraries INTERFACE)
target_include_directories(tarn_cuda_libraries SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR}
                                                                ${CUBLAS_INCLUDE_DIR} ${NVRTC_INCLUDE_DIR})
target_link_libraries(tarn_cuda_libraries INTERFACE CUDA::cudart ${NVRTC_LIBRARY} ${CUBLAS_LIBRARY} ${CUDNN_LIBRARY})
# NVRTC opens its builtins by name, and the copy in a pip wheel does not look beside itself. So they are loaded first.
cmake_path(GET NVRTC_LIBRARY PARENT_PATH nvrtc_folder)
file(GLOB nvrtc_builtins ${nvrtc_folder}/libnvrtc-builtins.so.13.*)
target_link_libraries(tarn_cuda_libraries INTERFACE -Wl,--push-state,--no-as-needed ${nvrtc_builtins} -Wl,--pop-state)

# The tests link these too.
add_library(tarn_cuda_parts OBJECT)
tarn_sources(tarn_cuda_parts .)
tarn_embed_files(tarn_cuda_parts kernels/*.cu kernel_files.inc)
target_link_libraries(tarn_cuda_parts PUBLIC tarn_gpu tarn_cuda_libraries)

tarn_module(cuda tarn_cuda_parts tarn_gpu)
