#include "data/media/sound.hpp"

#include <algorithm>
#include <cmath>

#include "data/normalization.hpp"
#include "data/readers.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

bool has_sound_extension(const std::filesystem::path& path) {
  return has_extension(path, {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".mp3"});
}

std::vector<float> fit_sound(std::span<const float> samples, int64_t length) {
  std::vector<float> fitted(to_size(length));
  size_t best = 0;
  double gain = 0;
  double most = 0;
  for (size_t end = fitted.size(); end < samples.size(); ++end) {
    gain += double{samples[end]} * samples[end] - double{samples[end - fitted.size()]} * samples[end - fitted.size()];
    if (gain > most) std::tie(most, best) = std::pair(gain, end + 1 - fitted.size());
  }
  samples = samples.subspan(best, std::min(samples.size(), fitted.size()));
  std::ranges::copy(samples, fitted.begin() + (length - std::ssize(samples)) / 2);
  return fitted;
}

int64_t usual_length(const std::filesystem::path& folder, int64_t rate) {
  require_sound_decoders();
  if (!is_folder(folder)) fail("{}: is no folder of recordings", folder.string());
  std::vector<std::string> files;
  for_each_file(folder, [&](const std::filesystem::path& file) {
    if (has_sound_extension(file)) files.push_back(file);
  });
  if (files.empty()) fail("{}: holds no {} recordings", folder.string(), kSoundFormats);
  const int64_t looks = std::min<int64_t>(std::ssize(files), 256);
  std::vector<double> seconds;
  for (int64_t look = 0; look < looks; ++look) {
    try {
      const Sound sound = read_sound(files[to_size(spread_index(look, looks, std::ssize(files)))]);
      seconds.push_back(static_cast<double>(sound.samples.size()) / static_cast<double>(sound.rate));
    } catch (const Error&) {
      seconds.push_back(0);  // reading the data reports it
    }
  }
  std::ranges::sort(seconds);
  const double tenths = std::clamp(std::ceil(10 * seconds[seconds.size() * 95 / 100] - 0.01), 2.0, 100.0);
  return std::llround(tenths * static_cast<double>(rate) / 10);
}

}  // namespace tarn
