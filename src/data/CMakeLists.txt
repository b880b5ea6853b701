tarn_sources(tarn .)
