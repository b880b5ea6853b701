# The libraries that every build needs. Each backend finds its own.

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

if(TARN_SLIM OR WIN32)
  # Debian has these three only as shared libraries for Linux, but their headers are enough.
  add_compile_definitions(FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
else()
  find_package(fmt REQUIRED)
  find_package(spdlog REQUIRED)
  find_package(tomlplusplus REQUIRED)
  set(tarn_fmt fmt::fmt)
  set(tarn_spdlog spdlog::spdlog)
  set(tarn_toml tomlplusplus::tomlplusplus)
endif()

# Debian has no CMake package for utf8proc.
find_path(utf8proc_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(utf8proc_LIBRARY utf8proc REQUIRED)
add_library(tarn_utf8proc UNKNOWN IMPORTED)
set_target_properties(tarn_utf8proc PROPERTIES IMPORTED_LOCATION ${utf8proc_LIBRARY}
                                               INTERFACE_INCLUDE_DIRECTORIES ${utf8proc_INCLUDE_DIR})
