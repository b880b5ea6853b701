find_package(doctest REQUIRED)
tarn_add_open_library(${PROJECT_BINARY_DIR}/tests)

add_library(tarn_test_support OBJECT)
tarn_sources(tarn_test_support support)
target_include_directories(tarn_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tarn_test_support PUBLIC tarn_open tarn_internal doctest::doctest)
target_compile_definitions(tarn_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                    TARN_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                    $<$<BOOL:${TARN_SANITIZE}>:TARN_SANITIZE>)
# Test code is not where the time goes, and it compiles three times as fast unoptimised.
target_compile_options(tarn_test_support PUBLIC -O0)
# UBSan's checks of pointers would take two fifths of that time. The library has them, and ASan watches the tests too.
if(TARN_SANITIZE)
  target_compile_options(tarn_test_support PUBLIC -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
endif()

# One program for each folder. It exits with 77 if the device it is given is absent.
function(tarn_test_program name)
  add_executable(${name}_tests)
  tarn_sources(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE tarn_test_support)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# Runs the tests that hold for every device with the given settings, such as device.backend=opencl.
function(tarn_device_test name)
  list(TRANSFORM ARGN PREPEND "--set=")
  add_test(NAME devices/${name} COMMAND devices_tests ${ARGN})
  set_tests_properties(devices/${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

function(tarn_test_folders)
  foreach(folder IN LISTS ARGN)
    tarn_test_program(${folder} ${folder})
    add_test(NAME ${folder} COMMAND ${folder}_tests)
    set_tests_properties(${folder} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

tarn_test_folders(tensor system config graph layers formats data tasks train c threads)
target_link_libraries(layers_tests PRIVATE ZLIB::ZLIB)
target_link_libraries(train_tests PRIVATE ZLIB::ZLIB ${tarn_spdlog})
target_link_libraries(data_tests PRIVATE ZLIB::ZLIB $<TARGET_NAME_IF_EXISTS:tarn_image_libraries>)
set(readers $<TARGET_NAME_IF_EXISTS:tarn_image_libraries> $<TARGET_NAME_IF_EXISTS:tarn_audio_libraries>
            $<TARGET_NAME_IF_EXISTS:tarn_box_libraries>)
target_link_libraries(tasks_tests PRIVATE ${readers})

tarn_test_program(devices devices)
add_dependencies(devices_tests tarn_cli) # which brings the modules
tarn_device_test(reference device.backend=reference)
tarn_device_test(cpu device.threads=2)
if(TARN_HAS_ONEDNN)
  tarn_device_test(cpu-vendor device.kernels=vendor)
endif()
tarn_device_test(cpu-avx2-3-threads device.isa=avx2 device.threads=3)
add_test(NAME devices/cpu-int16 COMMAND devices_tests --set=device.precision=int16 "--test-case=the operation table*")
tarn_device_test(cpu-baseline-1-thread device.isa=baseline device.threads=1)

if(TARN_HAS_CPU)
  tarn_test_folders(cpu)
endif()
if(TARN_HAS_ONEDNN)
  tarn_sources(cpu_tests cpu/onednn)
  target_link_libraries(cpu_tests PRIVATE gomp)
endif()
add_subdirectory(onnx)

# The rest needs Linux. scripts/check-windows points the tests of the command line at tarn.exe.
if(WIN32)
  return()
endif()
tarn_sources(system_tests system/linux)
tarn_test_folders(cli fuzz)
target_link_libraries(cli_tests PRIVATE ${readers})
target_link_libraries(fuzz_tests PRIVATE ${readers})
target_compile_definitions(fuzz_tests PRIVATE $<$<BOOL:${TARN_HAS_ONNX}>:TARN_HAS_ONNX> $<$<BOOL:${TARN_FUZZ}>:TARN_FUZZ>)
if(TARN_FUZZ)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
                  OUTPUT_VARIABLE fuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_libraries(fuzz_tests PRIVATE ${fuzzer})
endif()
target_compile_definitions(cli_tests PRIVATE TARN_BINARY_DIR="${PROJECT_BINARY_DIR}" $<$<BOOL:${TARN_HAS_ONNX}>:TARN_HAS_ONNX>)
target_link_libraries(cli_tests PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(cli_tests tarn_cli)
if(TARN_HAS_MPI AND MPIEXEC_EXECUTABLE)
  target_compile_definitions(cli_tests PRIVATE TARN_MPIEXEC="${MPIEXEC_EXECUTABLE}")
endif()
if(TARN_BUILD_EXAMPLES)
  target_compile_definitions(cli_tests PRIVATE TARN_HAS_EXAMPLES)
  add_dependencies(cli_tests train_cnn custom_layer segment adapt_speaker resnet gan vae siamese autoencoder grad_cam
                   policy_value outlines)
endif()

if(TARN_HAS_MPI AND NOT TARN_SANITIZE) # Open MPI leaks
  tarn_test_program(mpi mpi)
  target_link_libraries(mpi_tests PRIVATE MPI::MPI_CXX)
  add_dependencies(mpi_tests tarn_cli)
  add_test(NAME mpi COMMAND mpi_tests --set=device.backend=reference)
endif()

add_subdirectory(docs)

# A program outside the project would have to bring the sanitizers itself.
if(TARN_HAS_CPU AND NOT TARN_SANITIZE)
  add_test(NAME package/installed COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-package --build ${PROJECT_BINARY_DIR} installed)
  set_tests_properties(package/installed PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endif()
add_test(NAME folder-order COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-folders)

if(TARN_HAS_CUDA)
  add_subdirectory(cuda)
endif()

if(TARN_HAS_OPENCL)
  add_subdirectory(opencl)
endif()
