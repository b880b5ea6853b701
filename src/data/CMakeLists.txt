tarn_sources(tarn . csv images pairs)
tarn_link(tarn_utf8proc tarn_zip)
target_link_libraries(tarn_internal INTERFACE tarn_zip) # tests write archives

if(TARN_WITH_IMAGES)
  find_package(JPEG QUIET)
  find_package(PNG QUIET)
  find_package(TIFF 4.5 QUIET)
  find_library(WEBP_LIBRARY webp)
endif()
tarn_decide(IMAGES "libjpeg, libpng, libtiff 4.5 and libwebp" JPEG_FOUND PNG_FOUND TIFF_FOUND WEBP_LIBRARY)
if(TARN_HAS_IMAGES)
  # Tests link to this target too, to write images; its absence tells them that there are no decoders.
  add_library(tarn_image_libraries INTERFACE)
  target_link_libraries(tarn_image_libraries INTERFACE ${JPEG_LIBRARIES} ${PNG_LIBRARIES} ${TIFF_LIBRARIES}
                                                       ${WEBP_LIBRARY})
  target_include_directories(tarn_image_libraries SYSTEM INTERFACE ${JPEG_INCLUDE_DIRS} ${PNG_INCLUDE_DIRS}
                                                                   ${TIFF_INCLUDE_DIRS})
  target_compile_definitions(tarn_image_libraries INTERFACE TARN_HAS_IMAGES)
  add_library(tarn_image_codecs OBJECT images/codecs/jpeg.cpp images/codecs/png.cpp images/codecs/tiff.cpp
                                       images/codecs/webp.cpp)
  target_link_libraries(tarn_image_codecs PRIVATE tarn_internal tarn_image_libraries)
  tarn_link(tarn_image_codecs)
else()
  target_sources(tarn PRIVATE images/codecs/absent.cpp)
endif()
