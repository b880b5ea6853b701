# ONNX export and import. Only protobuf.cpp needs the ONNX library.

if(TARN_WITH_ONNX)
  find_package(Protobuf QUIET)
endif()
if(TARN_WITH_ONNX AND Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(TARN_WITH_ONNX AND ONNX_FOUND)
  list(FILTER sources EXCLUDE REGEX "/absent\\.cpp$")
  target_link_libraries(tarn PRIVATE onnx_proto)
  set(TARN_HAS_ONNX ON CACHE INTERNAL "")
else()
  message(STATUS "tarn: ONNX off: it needs TARN_WITH_ONNX, libonnx-dev and libprotobuf-dev")
  list(FILTER sources EXCLUDE REGEX "/protobuf\\.cpp$")
  set(TARN_HAS_ONNX OFF CACHE INTERNAL "")
endif()
target_sources(tarn PRIVATE ${sources})
# This code runs once per file, so its size matters more than its speed.
set_source_files_properties(${sources} TARGET_DIRECTORY tarn PROPERTIES COMPILE_OPTIONS -Os)
