target_sources(tarn PRIVATE absent.cpp)
