tarn_test_program(opencl .)
target_link_libraries(opencl_tests PRIVATE tarn_gpu)
set_target_properties(opencl_tests PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(opencl_tests tarn_cli)

tarn_device_test(opencl-cpu-tiles device.backend=opencl device.tiles=cpu)
tarn_device_test(opencl-gpu-tiles device.backend=opencl device.tiles=gpu)
tarn_device_test(opencl-vendor device.backend=opencl device.tiles=cpu device.kernels=vendor)
# All but its matrix products are then in the cache.
set_tests_properties(devices/opencl-vendor PROPERTIES DEPENDS devices/opencl-cpu-tiles)

add_test(NAME opencl/backend COMMAND opencl_tests --set=device.backend=opencl)
set_tests_properties(opencl/backend PROPERTIES SKIP_RETURN_CODE 77)

# Tests leave the user's own cache alone.
set_tests_properties(devices/opencl-cpu-tiles devices/opencl-gpu-tiles devices/opencl-vendor opencl/backend
                     PROPERTIES ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache)
# PoCL would compile each kernel again for every size of work group, which doubles the time.
set_property(TEST devices/opencl-cpu-tiles devices/opencl-gpu-tiles devices/opencl-vendor
             APPEND PROPERTY ENVIRONMENT POCL_WORK_GROUP_SPECIALIZATION=0)

add_test(NAME opencl/no-driver COMMAND tarn_cli train configs/fashion_mnist.toml configs/devices/opencl.toml
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(opencl/no-driver PROPERTIES ENVIRONMENT OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}
                                                 PASS_REGULAR_EXPRESSION "there is no OpenCL driver")

find_program(TARN_OCLGRIND oclgrind)
if(NOT TARN_OCLGRIND)
  message(STATUS "Tarn: no race check of the OpenCL kernels (it needs oclgrind)")
  return()
endif()
foreach(tiles cpu gpu)
  # Oclgrind cannot run all the instructions that its own optimiser and inliner emit.
  add_test(NAME opencl/oclgrind-${tiles}-tiles
           COMMAND ${TARN_OCLGRIND} --data-races --uniform-writes --uninitialized
                   --build-options "-cl-opt-disable -Dalways_inline=noinline"
                   --log ${CMAKE_CURRENT_BINARY_DIR}/oclgrind-${tiles}.log
                   $<TARGET_FILE:opencl_tests> --no-skip --test-suite=oclgrind
                   --set=device.backend=opencl --set=device.tiles=${tiles})
  set_tests_properties(opencl/oclgrind-${tiles}-tiles
                       PROPERTIES ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache/oclgrind)
endforeach()
