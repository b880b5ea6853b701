// Recordings, through libsndfile and libsoxr.
#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>

#include "config/files.hpp"
#include "data/bad_items.hpp"
#include "data/media/sound.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

constexpr int64_t kLowestRate = 100;
constexpr int64_t kHighestRate = 768000;
/// A program that writes a WAV to a pipe claims some huge length. A true one of this size is hours long.
constexpr size_t kPlaceholderBytes = 1'000'000'000;

/// The first bytes of a file, which hold its header.
std::string header_of(const std::filesystem::path& path) {
  std::string start(4096, 0);
  start.resize(to_size(open_input(path).stream.read(start.data(), std::ssize(start)).gcount()));
  return start;
}

/// libsndfile says of a FLAC file of an odd depth only that its format is not implemented.
void check_flac_depth(std::string_view header) {
  if (!header.starts_with("fLaC") || header.size() < 22) return;
  const int bits = ((header[20] & 1) << 4 | static_cast<uint8_t>(header[21]) >> 4) + 1;
  if (bits != 8 && bits != 16 && bits != 24)
    fail("a FLAC file of {} bits is not read. Convert it to a depth of 16 or 24 bits, or to WAV.", bits);
}

SoundFile open_sound(const std::filesystem::path& path, SF_INFO& info) {
  static std::mutex mutex;  // the library keeps the cause of a failure in a global
  const std::lock_guard lock(mutex);
  SoundFile file(sf_open_fd(OpenFile(path, OpenFile::For::Reading).release(), SFM_READ, &info, SF_TRUE), sf_close);
  if (file != nullptr) return file;
  check_flac_depth(header_of(path));
  fail("not a {} recording: {}", kSoundFormats, sf_strerror(nullptr));
}

/// A recorder that wrote to a pipe, or was stopped, may leave the length in a WAV's header at zero. The samples then
/// start where that header says the file ends.
void reopen_unfinished_wav(const std::filesystem::path& path, SoundFile& file, SF_INFO& info) {
  constexpr std::string_view kNoData{"data\0\0\0\0", 8};
  const std::string header = header_of(path);
  const size_t at = header.find(kNoData);
  if (!header.starts_with("RIFF") || at == std::string::npos) return;
  size_t claimed = 0;
  for (size_t i = 8; i-- > 4;) claimed = claimed << 8 | static_cast<uint8_t>(header[i]);
  if (claimed > at && claimed < kPlaceholderBytes) return;
  info.format = SF_FORMAT_RAW | SF_ENDIAN_LITTLE | (info.format & SF_FORMAT_SUBMASK);
  file = open_sound(path, info);
  auto start = static_cast<sf_count_t>(at + kNoData.size());
  sf_command(file.get(), SFC_SET_RAW_START_OFFSET, &start, sizeof(start));
  sf_seek(file.get(), 0, SEEK_SET);
  info.frames = SF_COUNT_MAX;
}

/// The library reads what there is of a WAV file, also if its header claims more.
bool lacks_its_end(SNDFILE* file, uint64_t size) {
  SF_CHUNK_INFO chunk{.id = "data", .id_size = 4, .datalen = 0, .data = nullptr};
  SF_CHUNK_ITERATOR* const found = sf_get_chunk_iterator(file, &chunk);
  return found != nullptr && sf_get_chunk_size(found, &chunk) == 0 && chunk.datalen > size &&
         chunk.datalen < kPlaceholderBytes;
}

/// Makes each sample from a frame, which has a number for each channel.
Sound read_frames(const std::filesystem::path& path, uint64_t size, const auto& sample_of) {
  const auto check_length = [](int64_t samples) {
    if (samples > Sound::kMaxSamples) fail("the recording is past the limit of 128 million samples");
  };
  SF_INFO info{};
  SoundFile file = open_sound(path, info);
  if (info.samplerate < kLowestRate || info.samplerate > kHighestRate)
    fail("its rate, {} Hz, is not from {} to {}", info.samplerate, kLowestRate, kHighestRate);
  if (info.frames == 0) reopen_unfinished_wav(path, file, info);
  const bool knows_length = info.frames != SF_COUNT_MAX && (info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  if (knows_length) check_length(info.frames);
  Sound sound{.rate = info.samplerate};
  const size_t channels = to_size(info.channels);
  std::vector<float> block(1024 * channels);
  while (const sf_count_t frames = sf_readf_float(file.get(), block.data(), 1024)) {
    check_length(std::ssize(sound.samples) + frames);
    for (size_t frame = 0; frame < to_size(frames); ++frame) {
      sound.samples.push_back(sample_of(std::span<const float>(&block[frame * channels], channels)));
      if (!std::isfinite(sound.samples.back())) fail("it holds NaN or infinity");
    }
  }
  if (sf_error(file.get()) != 0) fail("it is damaged: {}", sf_strerror(file.get()));
  if ((knows_length && std::ssize(sound.samples) < info.frames) || lacks_its_end(file.get(), size))
    fail("the file ends before its recording does");
  if (sound.samples.empty()) fail("it holds no samples");
  return sound;
}

/// The energy of a signal without its constant part.
class SignalEnergy {
 public:
  void add(double sample) {
    ++count_;
    sum_ += sample;
    squares_ += sample * sample;
  }
  double value() const { return squares_ - sum_ * sum_ / count_; }

 private:
  double count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

Sound mixed_down(const std::filesystem::path& path, uint64_t size) {
  constexpr double kSilent = 1e-6;  // 60 dB below the loudest channel
  std::vector<SignalEnergy> channels;
  SignalEnergy together;
  Sound sound = read_frames(path, size, [&](std::span<const float> frame) {
    channels.resize(frame.size());
    for (size_t c = 0; c < frame.size(); ++c) channels[c].add(frame[c]);
    const float sum = std::accumulate(frame.begin(), frame.end(), 0.0F);
    together.add(sum);
    return sum / static_cast<float>(frame.size());
  });
  const auto loudest = std::ranges::max_element(channels, {}, &SignalEnergy::value);
  if (channels.size() == 1 || loudest->value() <= 0) return sound;
  double apart = 0;
  size_t heard = 0;
  for (const SignalEnergy& channel : channels) {
    apart += channel.value();
    heard += channel.value() > kSilent * loudest->value() ? 1 : 0;
  }
  // The energies of unrelated channels add up, so a sum with much less means that they cancel.
  if (together.value() < apart / 2) {
    sound = {};
    const size_t chosen = to_size(loudest - channels.begin());
    return read_frames(path, size, [&](std::span<const float> frame) { return frame[chosen % frame.size()]; });
  }
  for (float& sample : sound.samples) sample *= static_cast<float>(channels.size()) / static_cast<float>(heard);
  return sound;
}

}  // namespace

void require_sound_decoders() {}

Sound read_sound(const std::filesystem::path& path) {
  const uint64_t size = open_input(path).size;
  return with_place(path_text(path), [&] {
    if (size == 0) fail("the file is empty");
    return mixed_down(path, size);
  });
}

Sound resample(Sound sound, int64_t rate, Resampling quality) {
  if (rate == sound.rate) return sound;
  if (std::min(rate, sound.rate) < kLowestRate || std::max(rate, sound.rate) > kHighestRate)
    fail("cannot resample from {} to {} Hz: a rate must be from {} to {}", sound.rate, rate, kLowestRate, kHighestRate);
  const int64_t length = ceil_div(std::ssize(sound.samples) * rate, sound.rate);
  if (length > Sound::kMaxSamples) fail("at {} Hz, a recording is past the limit of 128 million samples", rate);
  Sound result{std::vector<float>(to_size(length)), rate};
  if (length == 0) return result;
  const soxr_quality_spec_t filter = soxr_quality_spec(quality == Resampling::High ? SOXR_HQ : SOXR_LQ, 0);
  const soxr_error_t problem = soxr_oneshot(static_cast<double>(sound.rate), static_cast<double>(rate), 1,
                                            sound.samples.data(), sound.samples.size(), nullptr, result.samples.data(),
                                            result.samples.size(), nullptr, nullptr, &filter, nullptr);
  if (problem != nullptr) fail("cannot resample from {} to {} Hz: {}", sound.rate, rate, problem);
  return result;
}

}  // namespace tarn
