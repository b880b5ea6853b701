#include "data/media/sound.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "config/text.hpp"
#include "data/normalization.hpp"
#include "data/readers.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

bool has_sound_extension(const std::filesystem::path& path) {
  return has_extension(path, {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".mp3"});
}

namespace {

size_t loudest_start(std::span<const float> samples, size_t length) {
  size_t best = 0;
  double gain = 0;
  double most = 0;
  for (size_t end = length; end < samples.size(); ++end) {
    gain += double{samples[end]} * samples[end] - double{samples[end - length]} * samples[end - length];
    if (gain > most) std::tie(most, best) = std::pair(gain, end + 1 - length);
  }
  return best;
}

}  // namespace

std::vector<float> at_model_rate(Sound sound, const Preprocessing& options) {
  if (options.sample_rate == 0) fail("the model was not trained on recordings: it has no data.sample_rate");
  const Resampling quality = options.resampling == "low" ? Resampling::Low : Resampling::High;
  return resample(std::move(sound), options.sample_rate, quality).samples;
}

std::vector<float> fit_sound(std::span<const float> samples, int64_t length) {
  std::vector<float> fitted(to_size(length));
  samples = samples.subspan(loudest_start(samples, fitted.size()), std::min(samples.size(), fitted.size()));
  std::ranges::copy(samples, fitted.begin() + (length - std::ssize(samples)) / 2);
  return fitted;
}

// One window is the loudest stretch, so that a single word is not cut in two.
std::vector<float> sound_windows(std::span<const float> samples, int64_t length, int64_t* lead) {
  if (std::ssize(samples) < 2 * length) return fit_sound(samples, length);
  const size_t size = to_size(length);
  std::vector<float> windows((size - loudest_start(samples, size) % size) % size);
  if (lead != nullptr) *lead = std::ssize(windows);
  windows.insert(windows.end(), samples.begin(), samples.end());
  windows.resize(round_up(windows.size(), size));
  return windows;
}

double energy_of(std::span<const float> window) {
  return std::inner_product(window.begin(), window.end(), window.begin(), 1e-20);
}

// The typical window is the median one, when each counts by its energy.
std::vector<float> excerpt_of(std::span<const float> samples, const Preprocessing& options) {
  const int64_t length = Shape(options.shape).elements();
  if (options.excerpt == "loudest") return fit_sound(samples, length);
  const std::vector<float> all = sound_windows(samples, length);
  std::vector<std::pair<double, const float*>> windows;
  for (size_t start = 0; start < all.size(); start += to_size(length))
    windows.emplace_back(energy_of({&all[start], to_size(length)}), &all[start]);
  std::ranges::sort(windows);
  auto typical = windows.begin();
  for (double rest = energy_of(all) / 2; typical + 1 < windows.end() && (rest -= typical->first) > 0;) ++typical;
  return {typical->second, typical->second + length};
}

int64_t usual_length(const std::filesystem::path& folder, int64_t rate) {
  require_sound_decoders();
  if (!is_folder(folder)) fail("{}: is no folder of recordings", path_text(folder));
  std::vector<std::string> files;
  for_each_file(folder, [&](const std::filesystem::path& file) {
    if (has_sound_extension(file)) files.push_back(path_text(file));
  });
  if (files.empty()) fail("{}: holds no {} recordings", path_text(folder), kSoundFormats);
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
