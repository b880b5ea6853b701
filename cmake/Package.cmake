# Installation, the files for find_package and pkg-config, and the Debian packages.

include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tarn)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tarn)

set(static_libraries "")
if(TARN_STATIC)
  get_property(static_libraries GLOBAL PROPERTY TARN_LIBRARIES)
  list(REMOVE_DUPLICATES static_libraries)
  target_link_libraries(tarn INTERFACE "$<INSTALL_INTERFACE:${static_libraries}>")
endif()

install(TARGETS tarn EXPORT tarn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tarn_cli)
install(DIRECTORY include/tarn TYPE INCLUDE)
install(DIRECTORY configs DESTINATION ${CMAKE_INSTALL_DATADIR}/tarn)
install(DIRECTORY docs examples TYPE DOC)
install(FILES README.md TYPE DOC)
install(FILES ${PROJECT_BINARY_DIR}/NOTICES.txt TYPE DOC OPTIONAL) # from scripts/release

install(EXPORT tarn NAMESPACE tarn:: FILE tarnConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(tarnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tarnConfigVersion.cmake DESTINATION ${config_folder})

# The paths are relative to the file, so that an installed tree can move.
file(RELATIVE_PATH include_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_libraries " " static_libraries)
configure_file(cmake/tarn.pc.in tarn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tarn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# Each module is a package of its own, so that the main one depends on no GPU or MPI library.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Tarn project" CACHE STRING "The Maintainer field of the Debian packages")
set(CPACK_PACKAGE_DESCRIPTION "A library and a program that train on the CPU, OpenCL or CUDA.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR})
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_TARN_PACKAGE_NAME tarn)
set(CPACK_DEBIAN_TARN_PACKAGE_SUGGESTS "libeigen3-dev, tarn-mpi, tarn-opencl")
set(CPACK_DEBIAN_MPI_PACKAGE_RECOMMENDS openmpi-bin)
set(CPACK_DEBIAN_OPENCL_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd")
include(CPack)
get_property(modules GLOBAL PROPERTY TARN_MODULES)
if(NOT TARN_STATIC)
  foreach(module IN LISTS modules)
    cpack_add_component(${module} DESCRIPTION "The ${module} module of Tarn." DEPENDS tarn)
  endforeach()
endif()
