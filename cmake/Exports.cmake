# The shared library exports only the names that the public headers declare, and those that backend modules build on.

function(tarn_limit_exports target)
  file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/tarn/*.hpp tensor/*.hpp system/*.hpp graph/*.hpp
       config/files.hpp config/launch.hpp devices/*.hpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  # Mangled names: the C API, operators, and the namespaces of operations.
  set(patterns "tarn_*" "_ZN4tarn[a-z]*" "_ZN4tarn3ops*" "_ZN4tarn2op*")
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    string(REGEX REPLACE "//[^\n]*|\n +[^\n]*" "" text "${text}") # comments and members
    string(REGEX MATCHALL "[A-Z][A-Za-z0-9]+|[a-z][a-z_0-9]*\\(" found "${text}")
    list(APPEND names ${found})
  endforeach()
  list(REMOVE_DUPLICATES names)
  foreach(name IN LISTS names)
    string(REPLACE "(" "" word ${name})
    string(LENGTH ${word} length)
    list(APPEND patterns "_ZN4tarn${length}${word}*")
    if(word STREQUAL name) # a type, with its const members and its tables
      list(APPEND patterns "_ZNK4tarn${length}${word}*" "_ZT?N4tarn${length}${word}*")
    endif()
  endforeach()
  list(JOIN patterns ";\n" lines)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{\nglobal:\n@lines@;\nlocal: *;\n};\n" @ONLY)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# Tests reach inside, so they get tarn_open: the same objects with nothing hidden. It has the library's own name, which
# makes it serve the modules too.
function(tarn_add_open_library folder)
  if(TARN_STATIC)
    add_library(tarn_open ALIAS tarn)
    return()
  endif()
  add_library(tarn_open SHARED $<TARGET_OBJECTS:tarn>)
  get_target_property(libraries tarn LINK_LIBRARIES)
  get_target_property(version tarn SOVERSION)
  target_link_libraries(tarn_open PRIVATE ${libraries})
  set_target_properties(tarn_open PROPERTIES OUTPUT_NAME tarn SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${folder}
                                             LINKER_LANGUAGE CXX)
  get_property(modules GLOBAL PROPERTY TARN_MODULES)
  foreach(name IN LISTS modules)
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/libtarn_${name}.so ${folder}/libtarn_${name}.so SYMBOLIC)
  endforeach()
endfunction()
