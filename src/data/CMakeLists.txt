tarn_sources(tarn . csv images layout media pairs splits values)

# Builds a part from a folder and libraries, or else from the folder's absent.cpp. Tests link to the libraries' target
# too, to write such files, and it tells them that the part is there.
function(tarn_reader part folder libraries)
  if(NOT TARN_HAS_${part})
    target_sources(tarn PRIVATE ${folder}/absent.cpp)
    return()
  endif()
  add_library(${libraries} INTERFACE)
  target_link_libraries(${libraries} INTERFACE ${ARGN})
  target_compile_definitions(${libraries} INTERFACE TARN_HAS_${part})
  tarn_sources(tarn ${folder})
  tarn_link(${libraries})
endfunction()

if(TARN_WITH_IMAGES)
  find_package(JPEG QUIET)
  find_package(PNG QUIET)
  find_package(TIFF 4.5 QUIET)
  find_library(WEBP_LIBRARY webp)
endif()
tarn_decide(IMAGES "libjpeg, libpng, libtiff 4.5 and libwebp" JPEG_FOUND PNG_FOUND TIFF_FOUND WEBP_LIBRARY)
tarn_reader(IMAGES images/codecs tarn_image_libraries ${JPEG_LIBRARIES} ${PNG_LIBRARIES} ${TIFF_LIBRARIES}
            ${WEBP_LIBRARY})
if(TARN_HAS_IMAGES)
  target_include_directories(tarn_image_libraries SYSTEM INTERFACE ${JPEG_INCLUDE_DIRS} ${PNG_INCLUDE_DIRS}
                                                                   ${TIFF_INCLUDE_DIRS})
endif()

if(TARN_WITH_AUDIO)
  find_library(SNDFILE_LIBRARY sndfile)
  find_library(SOXR_LIBRARY soxr)
endif()
tarn_decide(AUDIO "libsndfile and libsoxr" SNDFILE_LIBRARY SOXR_LIBRARY)
tarn_reader(AUDIO media/codecs tarn_audio_libraries ${SNDFILE_LIBRARY} ${SOXR_LIBRARY})

if(TARN_WITH_BOXES)
  find_library(PUGIXML_LIBRARY pugixml)
  find_library(YAML_LIBRARY yaml-cpp)
endif()
tarn_decide(BOXES "pugixml and yaml-cpp" PUGIXML_LIBRARY YAML_LIBRARY)
tarn_reader(BOXES boxes tarn_box_libraries ${PUGIXML_LIBRARY} ${YAML_LIBRARY})
