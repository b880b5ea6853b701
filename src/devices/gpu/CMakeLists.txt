# The kernels that the opencl and cuda modules share. They need neither OpenCL nor CUDA to build.
add_library(tarn_gpu OBJECT EXCLUDE_FROM_ALL)
tarn_sources(tarn_gpu .)
target_link_libraries(tarn_gpu PUBLIC tarn_internal)
tarn_embed_files(tarn_gpu kernels/*.cl kernel_files.inc)
