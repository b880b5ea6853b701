# The libraries that every build needs. Each backend finds its own.

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

# Debian has no CMake package for utf8proc, and the one for libzip fails unless its programs are installed too.
foreach(library IN ITEMS utf8proc zip)
  find_path(${library}_INCLUDE_DIR ${library}.h REQUIRED)
  find_library(${library}_LIBRARY ${library} REQUIRED)
  add_library(tarn_${library} UNKNOWN IMPORTED)
  set_target_properties(tarn_${library} PROPERTIES IMPORTED_LOCATION ${${library}_LIBRARY}
                                                   INTERFACE_INCLUDE_DIRECTORIES ${${library}_INCLUDE_DIR})
endforeach()
