find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS)
tarn_sources(_core core)
target_link_libraries(_core PRIVATE tarn_commands)
target_compile_options(nanobind-static PRIVATE -w)
# Only the module's entry is exported, so no symbol can meet one of another package's.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/exports "{ global: PyInit__core; local: *; };")
target_link_options(_core PRIVATE -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports)

install(TARGETS _core LIBRARY DESTINATION tarn)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs DESTINATION tarn)
