# ONNX export and import. Only protobuf.cpp needs the ONNX library.

if(TARN_WITH_ONNX)
  find_package(Protobuf QUIET)
endif()
if(TARN_WITH_ONNX AND Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()
tarn_decide(ONNX "ONNX and protobuf" Protobuf_FOUND ONNX_FOUND)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(TARN_HAS_ONNX)
  list(FILTER sources EXCLUDE REGEX "/absent\\.cpp$")
  tarn_link(onnx_proto)
else()
  list(FILTER sources EXCLUDE REGEX "/protobuf\\.cpp$")
endif()
target_sources(tarn PRIVATE ${sources})
# This code runs once per file, so its size matters more than its speed.
set_source_files_properties(${sources} TARGET_DIRECTORY tarn PROPERTIES COMPILE_OPTIONS -Os)
