# What every Windows program needs, and tarn.dll, which has the C API alone: C++ has no common interface there.

# Linux gives 8 MB of stack, and Windows 1 or 2. The wrapped calls are in long_paths.cpp and utf8_paths.cpp.
set(wrapped CreateFileW DeleteFileW RemoveDirectoryW _wmkdir _wstat64 _wfopen)
list(TRANSFORM wrapped PREPEND __imp_)
list(APPEND wrapped _wopendir _wreaddir _wclosedir _ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(tarn INTERFACE ${wrapped} LINKER:--stack,8388608)

find_library(ZSTD_LIBRARY zstd) # for the static libtiff
tarn_link($<$<BOOL:${ZSTD_LIBRARY}>:${ZSTD_LIBRARY}>)

file(READ ${PROJECT_SOURCE_DIR}/include/tarn/tarn.h header)
string(REGEX MATCHALL "tarn_[a-z_]+\\(" functions "${header}")
list(JOIN functions "\n" functions)
string(REPLACE "(" "" functions "${functions}")
file(CONFIGURE OUTPUT tarn.def CONTENT "EXPORTS\n@functions@\n")
add_library(tarn_dll SHARED ${CMAKE_CURRENT_BINARY_DIR}/tarn.def)
set_target_properties(tarn_dll PROPERTIES OUTPUT_NAME tarn PREFIX "" LINKER_LANGUAGE CXX)
target_link_libraries(tarn_dll PRIVATE tarn)
