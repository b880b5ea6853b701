// Recordings, through libsndfile and libsoxr.
#include <sndfile.h>
#include <soxr.h>

#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>

#include "config/files.hpp"
#include "data/media/sound.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

constexpr int64_t kLowestRate = 100;
constexpr int64_t kHighestRate = 768000;

SoundFile open_sound(const std::filesystem::path& path, SF_INFO& info) {
  static std::mutex mutex;  // the library keeps the cause of a failure in a global
  const std::lock_guard lock(mutex);
  SoundFile file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  if (file == nullptr) fail("{}: not a {} recording: {}", path.string(), kSoundFormats, sf_strerror(nullptr));
  return file;
}

/// The library reads what there is of a WAV file. One that was written to a pipe claims a size near a power of two.
bool lacks_its_end(SNDFILE* file, uint64_t size) {
  SF_CHUNK_INFO chunk{.id = "data", .id_size = 4, .datalen = 0, .data = nullptr};
  SF_CHUNK_ITERATOR* const found = sf_get_chunk_iterator(file, &chunk);
  return found != nullptr && sf_get_chunk_size(found, &chunk) == 0 && chunk.datalen > size &&
         chunk.datalen < 0x7ff00000;
}

}  // namespace

void require_sound_decoders() {}

Sound read_sound(const std::filesystem::path& path) {
  const uint64_t size = open_input(path).size;
  const auto refuse = [&](std::string_view cause) { fail("{}: {}", path.string(), cause); };
  const auto check_length = [&](int64_t samples) {
    if (samples > Sound::kMaxSamples) refuse("the recording is past the limit of 128 million samples");
  };
  if (size == 0) refuse("the file is empty");
  SF_INFO info{};
  const SoundFile file = open_sound(path, info);
  if (info.samplerate < kLowestRate || info.samplerate > kHighestRate)
    refuse(fmt::format("its rate, {} Hz, is not from {} to {}", info.samplerate, kLowestRate, kHighestRate));
  const bool knows_length = info.frames != SF_COUNT_MAX && (info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  if (knows_length) check_length(info.frames);
  Sound sound{.rate = info.samplerate};
  const int64_t channels = info.channels;
  std::vector<float> block(to_size(1024 * channels));
  while (const sf_count_t frames = sf_readf_float(file.get(), block.data(), 1024)) {
    check_length(std::ssize(sound.samples) + frames);
    for (const float* frame = block.data(); frame < block.data() + frames * channels; frame += channels) {
      sound.samples.push_back(std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels));
      if (!std::isfinite(sound.samples.back())) refuse("it holds NaN or infinity");
    }
  }
  if (sf_error(file.get()) != 0) refuse(fmt::format("it is damaged: {}", sf_strerror(file.get())));
  if ((knows_length && std::ssize(sound.samples) < info.frames) || lacks_its_end(file.get(), size))
    refuse("the file ends before its recording does");
  if (sound.samples.empty()) refuse("it holds no samples");
  return sound;
}

Sound resample(Sound sound, int64_t rate) {
  if (rate == sound.rate) return sound;
  if (std::min(rate, sound.rate) < kLowestRate || std::max(rate, sound.rate) > kHighestRate)
    fail("cannot resample from {} to {} Hz: a rate must be from {} to {}", sound.rate, rate, kLowestRate, kHighestRate);
  const int64_t length = ceil_div(std::ssize(sound.samples) * rate, sound.rate);
  if (length > Sound::kMaxSamples) fail("at {} Hz, a recording is past the limit of 128 million samples", rate);
  Sound result{std::vector<float>(to_size(length)), rate};
  if (length == 0) return result;
  const soxr_error_t problem = soxr_oneshot(static_cast<double>(sound.rate), static_cast<double>(rate), 1,
                                            sound.samples.data(), sound.samples.size(), nullptr, result.samples.data(),
                                            result.samples.size(), nullptr, nullptr, nullptr, nullptr);
  if (problem != nullptr) fail("cannot resample from {} to {} Hz: {}", sound.rate, rate, problem);
  return result;
}

}  // namespace tarn
