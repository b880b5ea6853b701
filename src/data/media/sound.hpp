#pragma once

#include <span>
#include <string_view>

#include "tarn/sound.hpp"

namespace tarn {

constexpr std::string_view kSoundFormats = "WAV, FLAC or Ogg";

bool has_sound_extension(const std::filesystem::path& path);

/// Throws if this build cannot decode recordings.
void require_sound_decoders();

/// The loudest stretch of a longer recording, or a shorter one in the middle of silence.
std::vector<float> fit_sound(std::span<const float> samples, int64_t length);

/// The samples at `rate` that hold nearly all of the recordings below a folder whole, but at most ten seconds.
int64_t usual_length(const std::filesystem::path& folder, int64_t rate);

}  // namespace tarn
