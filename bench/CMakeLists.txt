if(NOT TARN_HAS_CPU)
  return()
endif()

add_executable(pooling_bench pooling.cpp)
target_include_directories(pooling_bench SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(pooling_bench PRIVATE tarn ${DNNL_LIBRARY})

add_executable(threads_bench threads.cpp)
target_link_libraries(threads_bench PRIVATE tarn tarn_internal)
