# The C++ of each page is compiled and linked as the program docs_PAGE, which the suite does not run.
include(PageCode.cmake)

file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(APPEND pages ${PROJECT_SOURCE_DIR}/README.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  tarn_page_code(${page} code)
  if(code STREQUAL "")
    continue()
  endif()
  cmake_path(GET page STEM name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@code@" @ONLY)
  add_executable(docs_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  set_target_properties(docs_${name} PROPERTIES EXCLUDE_FROM_ALL ${TARN_SANITIZE}) # a sanitizer sees only what runs
  target_link_libraries(docs_${name} PRIVATE tarn Threads::Threads)
  # An example names results that it does not use, and casts would bury its point.
  target_compile_options(docs_${name} PRIVATE -O0 -Wno-unused -Wno-unused-parameter -Wno-conversion)
  set_target_properties(docs_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
# The one page that shows code from inside the library. The others see the public headers alone.
target_link_libraries(docs_extending PRIVATE tarn_internal)

tarn_test_program(docs .)
add_test(NAME docs COMMAND docs_tests --set=device.backend=reference)
