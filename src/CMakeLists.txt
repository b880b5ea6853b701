if(TARN_STATIC)
  add_library(tarn STATIC)
else()
  add_library(tarn SHARED)
  tarn_limit_exports(tarn)
endif()
add_library(tarn::tarn ALIAS tarn)
set_target_properties(tarn PROPERTIES VERSION ${PROJECT_VERSION}
                                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                                      DEFINE_SYMBOL "") # both kinds then compile alike, and share a compiler cache
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
tarn_sources(tarn tensor system system/${system} config graph devices devices/reference layers layers/backbones formats
             predict train c)
file(GLOB tasks CONFIGURE_DEPENDS tasks/*.cpp tasks/*/*.cpp) # a new task's folder needs no entry
target_sources(tarn PRIVATE tasks/catalog.cpp ${tasks}) # its declarations go before what they declare
set_source_files_properties(${tasks} PROPERTIES UNITY_GROUP src_tasks)
set_source_files_properties(config/version.cpp PROPERTIES COMPILE_DEFINITIONS TARN_VERSION="${PROJECT_VERSION}")
tarn_embed_files(tarn ${PROJECT_SOURCE_DIR}/configs/tasks/*.toml recipes.inc)
target_compile_features(tarn PUBLIC cxx_std_20)
target_include_directories(tarn PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# What code inside the project needs beyond the public headers.
add_library(tarn_internal INTERFACE)
target_include_directories(tarn_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tarn_internal INTERFACE ${tarn_fmt} Eigen3::Eigen Threads::Threads)

tarn_link(tarn_internal tarn_utf8proc ${tarn_spdlog} ${tarn_toml} nlohmann_json::nlohmann_json ZLIB::ZLIB
          ${CMAKE_DL_LIBS})

# This code runs once for a command, so its size matters more than its speed.
add_library(tarn_rare OBJECT)
tarn_sources(tarn_rare data/survey devices/check formats/tracing train/report)
target_link_libraries(tarn_rare PRIVATE tarn_internal nlohmann_json::nlohmann_json)
target_compile_options(tarn_rare PRIVATE ${tarn_small_code})
tarn_link(tarn_rare)

# The Python package has the commands too.
add_library(tarn_commands OBJECT)
tarn_sources(tarn_commands cli)
target_include_directories(tarn_commands PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tarn_commands PUBLIC tarn ${tarn_fmt} PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(tarn_commands PRIVATE ${tarn_small_code}) # the argument parser is slow to optimise

add_executable(tarn_cli cli/program/main.cpp)
set_target_properties(tarn_cli PROPERTIES OUTPUT_NAME tarn)
target_link_libraries(tarn_cli PRIVATE tarn_commands)

if(WIN32)
  include(system/windows/Programs.cmake)
endif()

add_subdirectory(devices/cpu)
add_subdirectory(devices/gpu)
add_subdirectory(devices/opencl)
add_subdirectory(devices/cuda)
add_subdirectory(data)
add_subdirectory(formats/onnx)
add_subdirectory(train/mpi)

if(TARN_WITH_NPZ)
  # The CMake package for libzip fails unless its programs are installed too.
  find_path(ZIP_INCLUDE_DIR zip.h)
  find_library(ZIP_LIBRARY zip)
endif()
tarn_decide(NPZ "libzip" ZIP_INCLUDE_DIR ZIP_LIBRARY)
if(TARN_HAS_NPZ)
  target_sources(tarn PRIVATE formats/npz/archive.cpp)
  target_include_directories(tarn_internal SYSTEM INTERFACE ${ZIP_INCLUDE_DIR})
  target_link_libraries(tarn_internal INTERFACE ${ZIP_LIBRARY}) # tests write archives
  tarn_note_libraries(${ZIP_LIBRARY})
else()
  target_sources(tarn PRIVATE formats/npz/absent.cpp)
endif()

if(TARN_FUZZ)
  target_compile_options(tarn PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(tarn_onnx PRIVATE -fsanitize=fuzzer-no-link)
endif()

if(TARN_STATIC)
  get_property(modules GLOBAL PROPERTY TARN_MODULES)
  foreach(name IN LISTS modules)
    string(APPEND module_declarations "extern \"C\" const void* tarn_${name}_entry();\n")
    string(APPEND module_choices "  if (name == \"${name}\") return tarn_${name}_entry();\n")
  endforeach()
  configure_file(system/linked_modules.cpp.in linked_modules.cpp @ONLY)
  target_sources(tarn PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/linked_modules.cpp)
  set_source_files_properties(system/linux/modules.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
