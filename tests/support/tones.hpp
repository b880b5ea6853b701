#pragma once

#ifdef TARN_HAS_AUDIO

#include <sndfile.h>

#include <cmath>
#include <numbers>

#include "support/helpers.hpp"

namespace tarn::test {

inline Sound tone(double hertz, int64_t rate, double seconds = 0.2) {
  Sound sound{.rate = rate};
  for (double time = 0; time < seconds - 1e-9; time += 1 / static_cast<double>(rate))
    sound.samples.push_back(static_cast<float>(0.4 * std::sin(2 * std::numbers::pi * hertz * time)));
  return sound;
}

/// The mean of the channels is the sound.
inline void write_sound(const std::filesystem::path& path, const Sound& sound,
                        int format = SF_FORMAT_WAV | SF_FORMAT_PCM_16, int channels = 1) {
  std::filesystem::create_directories(path.parent_path());
  SF_INFO info{};
  info.samplerate = static_cast<int>(sound.rate);
  info.channels = channels;
  info.format = format;
  SNDFILE* const file = sf_open(path_text(path).c_str(), SFM_WRITE, &info);
  REQUIRE(file != nullptr);
  for (const float sample : sound.samples) {
    std::vector<float> frame(static_cast<size_t>(channels), sample);
    frame.front() += sample / 2;
    frame.back() -= sample / 2;
    sf_writef_float(file, frame.data(), 1);
  }
  sf_close(file);
}

}  // namespace tarn::test

#endif
