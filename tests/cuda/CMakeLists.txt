tarn_device_test(cuda device.backend=cuda)
tarn_device_test(cuda-vendor device.backend=cuda device.kernels=vendor)

tarn_test_program(cuda .)
target_link_libraries(cuda_tests PRIVATE tarn_cuda_parts tarn_gpu)
add_dependencies(cuda_tests tarn_cli)
add_test(NAME cuda/host COMMAND cuda_tests --test-suite=host --set=device.backend=reference)

# Never installed: only LD_PRELOAD brings it into a program.
add_library(cuda_stand_in SHARED)
tarn_sources(cuda_stand_in stand_in)
set_target_properties(cuda_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(cuda_stand_in SYSTEM
                           PRIVATE $<TARGET_PROPERTY:tarn_cuda_libraries,INTERFACE_INCLUDE_DIRECTORIES>)
# A fortified _longjmp refuses to change stacks.
target_compile_options(cuda_stand_in PRIVATE -U_FORTIFY_SOURCE)
string(JOIN " " compile LD_PRELOAD= '${CMAKE_CXX_COMPILER}' -std=c++20 -Og -w -pipe -shared -fPIC -fno-strict-aliasing
       -fsanitize=alignment -fsanitize-undefined-trap-on-error -nodefaultlibs
       -include '${CMAKE_CURRENT_SOURCE_DIR}/stand_in/cuda_on_host.inc' -x c++)
target_compile_definitions(cuda_stand_in PRIVATE STAND_IN_COMPILE="${compile}")

# Each run starts with no compiled kernels, so that every one goes through NVRTC.
set(cache ${CMAKE_CURRENT_BINARY_DIR}/cache)
add_test(NAME cuda/stand-in/empty-cache COMMAND ${CMAKE_COMMAND} -E rm -rf ${cache})
set_tests_properties(cuda/stand-in/empty-cache PROPERTIES FIXTURES_SETUP cuda_cache)

foreach(kernels auto vendor)
  set(settings --set=device.backend=cuda --set=device.kernels=${kernels})
  add_test(NAME cuda/gpu/${kernels} COMMAND cuda_tests --test-suite=gpu ${settings})
  set_tests_properties(cuda/gpu/${kernels} PROPERTIES SKIP_RETURN_CODE 77)

  add_test(NAME cuda/stand-in/backend-${kernels} COMMAND cuda_tests --test-suite=gpu ${settings})
  add_test(NAME cuda/stand-in/table-${kernels} COMMAND devices_tests "--test-case=the operation table*" ${settings})
  set_tests_properties(cuda/stand-in/backend-${kernels} cuda/stand-in/table-${kernels} PROPERTIES
                       ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:cuda_stand_in>;XDG_CACHE_HOME=${cache}"
                       FIXTURES_REQUIRED cuda_cache)
endforeach()

add_test(NAME cuda/absent COMMAND sh -c [["$0" bench zoo/lenet5.toml devices/cuda.toml 2>&1; echo "status $?"]]
                                  $<TARGET_FILE:tarn_cli> WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/configs)
set_tests_properties(cuda/absent PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
                     PASS_REGULAR_EXPRESSION "found no (NVIDIA driver|GPU).*status 2")
