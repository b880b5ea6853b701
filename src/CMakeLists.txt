add_library(tarn SHARED)
add_library(tarn::tarn ALIAS tarn)
tarn_sources(tarn tensor config graph devices devices/reference devices/check layers formats train)
target_compile_features(tarn PUBLIC cxx_std_20)
target_include_directories(tarn PUBLIC ${PROJECT_SOURCE_DIR}/include)

# What code inside the project needs beyond the public headers.
add_library(tarn_internal INTERFACE)
target_include_directories(tarn_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tarn_internal INTERFACE fmt::fmt Eigen3::Eigen Threads::Threads)

target_link_libraries(tarn PRIVATE tarn_internal spdlog::spdlog tomlplusplus::tomlplusplus
                                   nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})

add_executable(tarn_cli)
tarn_sources(tarn_cli cli)
set_target_properties(tarn_cli PROPERTIES OUTPUT_NAME tarn)
target_include_directories(tarn_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tarn_cli PRIVATE tarn fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -Os) # the argument parser is slow to optimise

add_subdirectory(data)
add_subdirectory(formats/onnx)
add_subdirectory(devices/cpu)
add_subdirectory(devices/gpu)
add_subdirectory(devices/opencl)
add_subdirectory(devices/cuda)
add_subdirectory(train/mpi)

# The program loads the modules at run time, so building it builds them.
foreach(module tarn_opencl tarn_cuda tarn_mpi)
  if(TARGET ${module})
    add_dependencies(tarn_cli ${module})
  endif()
endforeach()
