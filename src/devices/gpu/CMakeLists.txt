# The kernels that the opencl and cuda modules share. They need neither OpenCL nor CUDA to build.
add_library(tarn_gpu STATIC EXCLUDE_FROM_ALL)
tarn_sources(tarn_gpu .)
target_link_libraries(tarn_gpu PUBLIC tarn tarn_internal)
target_include_directories(tarn_gpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Embeds each kernels/NAME.cl as a pair of strings.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(entries "")
foreach(path IN LISTS kernel_files)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"cl(${text})cl\"},\n")
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.new "${entries}")
file(COPY_FILE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.new ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.inc
     ONLY_IF_DIFFERENT)
