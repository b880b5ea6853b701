#pragma once

#include <span>
#include <string_view>

#include "data/preprocessing.hpp"
#include "tarn/sound.hpp"

namespace tarn {

constexpr std::string_view kSoundFormats = "WAV, FLAC or Ogg";

bool has_sound_extension(const std::filesystem::path& path);

/// Throws if this build cannot decode recordings.
void require_sound_decoders();

/// The samples at `options.sample_rate`.
std::vector<float> at_model_rate(Sound sound, const Preprocessing& options);

/// The loudest stretch of a longer recording, or a shorter one in the middle of silence.
std::vector<float> fit_sound(std::span<const float> samples, int64_t length);

/// Windows of `length`, one after the other, that cover a recording. One that is less than twice as long is fitted.
/// `lead` gets the samples of silence that are put before a longer one.
std::vector<float> sound_windows(std::span<const float> samples, int64_t length, int64_t* lead = nullptr);

/// How much a window counts among those of its recording, so that silence does not.
double energy_of(std::span<const float> window);
/// The one window that stands for a labelled recording, by `options.excerpt`.
std::vector<float> excerpt_of(std::span<const float> samples, const Preprocessing& options);

/// The samples at `rate` that hold nearly all of the recordings below a folder whole, but at most ten seconds.
int64_t usual_length(const std::filesystem::path& folder, int64_t rate);

}  // namespace tarn
