find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# With its backend as a package of its own, nanobind can use the stable ABI from before Python 3.12.
nanobind_add_module(_core NB_SUPPRESS_WARNINGS BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend)
tarn_sources(_core core)
target_link_libraries(_core PRIVATE tarn_commands)
# Only the module's entry is exported, so no symbol can meet one of another package's.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/exports "{ global: PyInit__core; local: *; };")
target_link_options(_core PRIVATE -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports)

install(TARGETS _core LIBRARY DESTINATION tarn)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs DESTINATION tarn)
