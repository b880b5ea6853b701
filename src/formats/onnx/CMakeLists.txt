# ONNX export and import. Only protobuf.cpp needs the ONNX library.

if(TARN_WITH_ONNX)
  find_package(Protobuf QUIET)
endif()
if(TARN_WITH_ONNX AND Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()
tarn_decide(ONNX "ONNX and protobuf" Protobuf_FOUND ONNX_FOUND)

add_library(tarn_onnx OBJECT)
tarn_sources(tarn_onnx .)
target_link_libraries(tarn_onnx PRIVATE tarn_internal)
# This code runs once per file, so its size matters more than its speed.
target_compile_options(tarn_onnx PRIVATE ${tarn_small_code})
if(TARN_HAS_ONNX)
  target_link_libraries(tarn_onnx PRIVATE onnx_proto)
else()
  target_sources(tarn_onnx PRIVATE absent.cpp)
  set_source_files_properties(protobuf.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
tarn_link(tarn_onnx)
