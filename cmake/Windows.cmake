# Cross-compiles for Windows on x86-64, with Debian's MinGW. It takes clang, since GCC does not align the stack for AVX
# there. scripts/check-windows installs both.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(triple x86_64-w64-mingw32)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_C_COMPILER_TARGET ${triple})
set(CMAKE_CXX_COMPILER_TARGET ${triple})
set(CMAKE_RC_COMPILER ${triple}-windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)

# Debian has two runtimes side by side, and only this one has threads.
set(runtime /usr/lib/gcc/${triple}/12-posix)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${runtime}/include/c++ ${runtime}/include/c++/${triple})
set(CMAKE_CXX_FLAGS_INIT -nostdinc++)
foreach(kind EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -L${runtime} -static -pthread")
endforeach()

# scripts/build-libraries fills it.
get_filename_component(CMAKE_FIND_ROOT_PATH ${CMAKE_CURRENT_LIST_DIR}/../build-libraries/windows ABSOLUTE)
list(APPEND CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${CMAKE_FIND_ROOT_PATH}/include)
set(CMAKE_SYSTEM_PREFIX_PATH /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
