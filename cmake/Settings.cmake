# Compiler settings and output folders for every target of the project.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

# A project that includes Tarn and names no build type would get kernels that are many times too slow.
add_compile_options($<$<CONFIG:>:-O2>)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# The library finds the backend modules beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
file(RELATIVE_PATH library_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${library_from_program})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_compile_options(-Wall -Wextra -Wconversion $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
# GCC 12 reports overlapping copies inside std::string that cannot happen.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# On Arm it also remarks on a difference from GCC 9's calling convention.
add_compile_options($<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>:-Wno-psabi>)
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00 UTF8PROC_STATIC ZIP_STATIC
                          YAML_CPP_STATIC_DEFINE)
  add_compile_options(-Wno-deprecated-declarations) # clang 22 finds one within std::stable_sort of libstdc++ 12
endif()
if(TARN_WERROR)
  add_compile_options(-Werror)
endif()
if(TARN_SLIM)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  set(ZLIB_USE_STATIC_LIBS ON)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  set(CMAKE_SKIP_RPATH ON)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
  # At this level, GCC 12 takes the value of a checked std::optional for unset.
  set(small -Oz -ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables
            $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_compile_options(${small})
  add_link_options(${small} -static -s -Wl,--gc-sections,-O2 $<$<CXX_COMPILER_ID:GNU>:-flto-partition=1to1>)
  # The program catches all exceptions, so it needs no demangler to name one that it does not.
  add_link_options(-Wl,--defsym=_ZN9__gnu_cxx27__verbose_terminate_handlerEv=abort)
  # Equal constants and functions become one, so no code may tell such by their addresses.
  add_link_options(-fmerge-all-constants)
  include(CheckLinkerFlag)
  check_linker_flag(CXX "-fuse-ld=gold;-Wl,--icf=all" TARN_FOLDS_FUNCTIONS)
  # In a static program for Arm, gold leaves the unwind tables out of reach, and every exception aborts.
  if(TARN_FOLDS_FUNCTIONS AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_link_options(-fuse-ld=gold -Wl,--icf=all,--icf-iterations=8)
  endif()
endif()
if(TARN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  # The checks are the same as calls, and compile much faster than inline.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
elseif(TARN_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
else()
  set(tarn_small_code -Os)
endif()

# Adds every source file in the given folders to a target. A folder's files are compiled as one, so that they share
# the templates that they instantiate.
function(tarn_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TARN_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/absent\\.cpp$")
    target_sources(${target} PRIVATE ${sources})
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Gives a target a file to include, with each matching file's stem and text as a pair of strings.
function(tarn_embed_files target pattern file_name)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(path IN LISTS files)
    cmake_path(GET path STEM name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"cl(${text})cl\"},\n")
  endforeach()
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/${file_name}.new "${entries}")
  file(COPY_FILE ${CMAKE_CURRENT_BINARY_DIR}/${file_name}.new ${CMAKE_CURRENT_BINARY_DIR}/${file_name}
       ONLY_IF_DIFFERENT)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
