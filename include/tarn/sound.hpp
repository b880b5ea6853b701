#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace tarn {

/// A recording of one channel, from -1 to 1.
struct Sound {
  /// Before and after resampling. That is 48 minutes at 44.1 kHz.
  static constexpr int64_t kMaxSamples = 128'000'000;

  std::vector<float> samples{};
  /// In Hz.
  int64_t rate = 0;
};

/// Reads a WAV, FLAC or Ogg file, or another that libsndfile knows, as the mean of its channels.
Sound read_sound(const std::filesystem::path& path);

Sound resample(Sound sound, int64_t rate);

}  // namespace tarn
