if(NOT TARN_HAS_ONNX)
  return()
endif()

tarn_test_program(onnx .)
target_compile_definitions(onnx_tests PRIVATE TARN_BINARY_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(onnx_tests tarn_cli)
add_test(NAME onnx/files COMMAND onnx_tests --test-suite-exclude=testdata)
set_tests_properties(onnx/files PROPERTIES SKIP_RETURN_CODE 77)

find_path(TARN_ONNX_TESTDATA node/test_maxpool_1d_default/model.onnx PATH_SUFFIXES share/libonnx-testdata/data
          PATHS /usr NO_CMAKE_FIND_ROOT_PATH)
target_compile_definitions(onnx_tests PRIVATE TARN_ONNX_TESTDATA="${TARN_ONNX_TESTDATA}")
if(NOT TARN_ONNX_TESTDATA)
  message(STATUS "tarn: ONNX's own test cases off: they need libonnx-testdata")
  return()
endif()

add_test(NAME onnx/cpu COMMAND onnx_tests --test-suite=testdata)
add_test(NAME onnx/reference COMMAND onnx_tests --test-suite=testdata --set=device.backend=reference)
set_tests_properties(onnx/cpu PROPERTIES SKIP_RETURN_CODE 77)
if(TARN_HAS_ONEDNN)
  add_test(NAME onnx/cpu-vendor COMMAND onnx_tests --test-suite=testdata --set=device.kernels=vendor)
endif()
