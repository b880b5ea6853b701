// Recordings and their spectrograms.

#include "data/files.hpp"
#include "support/tones.hpp"

namespace tarn::test {

TEST_CASE("a mel spectrogram is librosa's") {
  std::vector<float> chirp(40);
  for (size_t at = 0; at < chirp.size(); ++at)
    chirp[at] = static_cast<float>(std::sin(0.04 * static_cast<double>(at * at)));
  const auto mels = [&](const MelSpectrogramOptions& options) {
    MelSpectrogram layer(options);
    layer.build({1, 1, 40}, device());
    return layer.forward(Tensor(device(), Array({1, 1, 40}, chirp)), Mode::Inference).read();
  };
  CHECK(relative_error(mels({.sample_rate = 8000, .n_fft = 32, .n_mels = 3}),
                       Array({1, 1, 3, 3}, std::vector<double>{22.7297, 4.88039, 0.00081863, 14.1836, 45.334, 0.211333,
                                                               0.400328, 44.4236, 42.5876})) < 1e-4);
  CHECK(relative_error(mels({.sample_rate = 8000,
                             .n_fft = 32,
                             .win_length = 20,
                             .hop_length = 8,
                             .f_min = 200,
                             .n_mels = 3,
                             .power = 1,
                             .center = false,
                             .norm = "slaney",
                             .mel_scale = "slaney"}),
                       Array({1, 1, 3, 2}, std::vector<double>{0.0047573, 0.000508704, 0.0128397, 0.00387527,
                                                               0.00584803, 0.0107972})) < 1e-4);
}

#ifdef TARN_HAS_AUDIO

TEST_CASE("a recording gives the same samples in any format, at any rate and with any channels") {
  const DataFolder folder;
  write_sound(folder / "s/a/0.wav", tone(440, 8000));
  write_sound(folder / "s/a/1.FLAC", tone(440, 44100), SF_FORMAT_FLAC | SF_FORMAT_PCM_24, 2);
  write_sound(folder / "s/a/2.wav", tone(440, 11025), SF_FORMAT_WAV | SF_FORMAT_FLOAT, 6);
  write_sound(folder / "s/a/3.ogg", tone(440, 48000), SF_FORMAT_OGG | SF_FORMAT_VORBIS, 2);
  Sound late = tone(440, 8000);
  late.samples.insert(late.samples.begin(), 5000, 0);
  late.samples.front() = 0.001F;
  write_sound(folder / "s/b/long.wav", late);
  write_sound(folder / "s/b/short.wav", tone(440, 8000, 0.1));
  const Data data = folder.load("path = 's'\nsample_rate = 8000\nshape = [1, 1600]");
  CHECK(data.class_names == Names{"a", "b"});
  const auto middle = [](const Floats& samples) { return Array({1400}, Floats(&samples[100], &samples[1500])); };
  for (int64_t i = 0; i < 5; ++i)
    CHECK(relative_error(middle(sample_of(*data.train, i)), middle(tone(440, 8000).samples)) < (i == 3 ? 0.05 : 1e-3));
  const Floats padded = sample_of(*data.train, 5);
  CHECK(padded[399] == 0);
  CHECK(padded[401] == doctest::Approx(tone(440, 8000).samples[1]).epsilon(1e-3));
}

TEST_CASE("resampling keeps high tones, except at the low quality") {
  const auto peak = [](Resampling quality) {
    const Floats samples = resample(tone(7000, 44100), 16000, quality).samples;
    return *std::max_element(&samples[1000], &samples[2000]);
  };
  CHECK(peak(Resampling::High) == doctest::Approx(0.4).epsilon(0.01));
  CHECK(peak(Resampling::Low) < 0.2);
}

TEST_CASE("channels that are silent or inverted do not weaken a recording") {
  const DataFolder folder;
  const Floats sound = tone(440, 8000).samples;
  const auto mixed = [&](const Floats& gains) {
    SF_INFO info{0, 8000, static_cast<int>(gains.size()), SF_FORMAT_WAV | SF_FORMAT_FLOAT, 0, 0};
    SNDFILE* const file = sf_open(path_text(folder / "a.wav").c_str(), SFM_WRITE, &info);
    Floats frames;
    for (size_t at = 0; at < sound.size() * gains.size(); ++at)
      frames.push_back(sound[at / gains.size()] * gains[at % gains.size()]);
    sf_writef_float(file, frames.data(), std::ssize(sound));
    sf_close(file);
    return read_sound(folder / "a.wav").samples;
  };
  for (const Floats& gains : {Floats{1, 1}, Floats{1, -1}, Floats{-0.5, 1}, Floats{0, 1}, Floats{1, 0, 0, 1}})
    CHECK(mixed(gains) == sound);
  CHECK(mixed({0, 0}) == Floats(sound.size()));
}

TEST_CASE("a streamed WAV is read to its end, whatever length stands in its header") {
  const DataFolder folder;
  write_sound(folder / "whole.wav", tone(440, 8000));
  for (const uint32_t length : {0U, 1U << 30, 2'000'000'000U, 0xffffffdbU}) {
    std::string file = read_file(folder / "whole.wav");
    file.replace(4, 4, bytes_of({length + 36})).replace(40, 4, bytes_of({length}));
    CHECK(read_sound(folder.write("a.wav", file)).samples == read_sound(folder / "whole.wav").samples);
  }
}

TEST_CASE("a bad recording is named, with the cause") {
  const DataFolder folder;
  write_sound(folder / "whole.wav", tone(440, 8000));
  CHECK_FAILS("cut.wav: the file ends before",
              read_sound(folder.write("cut.wav", read_file(folder / "whole.wav").substr(0, 999))));
  CHECK_FAILS("text.wav: not a WAV, FLAC or Ogg recording", read_sound(folder.write("text.wav", "not a sound at all")));
  CHECK_FAILS("empty.wav: the file is empty", read_sound(folder.write("empty.wav", "")));
  write_sound(folder / "nan.wav", {{0, NAN}, 8000}, SF_FORMAT_WAV | SF_FORMAT_FLOAT);
  CHECK_FAILS("nan.wav: it holds NaN", read_sound(folder / "nan.wav"));
  write_sound(folder / "a.flac", tone(440, 8000), SF_FORMAT_FLAC | SF_FORMAT_PCM_24);
  std::string flac = read_file(folder / "a.flac");
  flac[21] = 0x30;
  CHECK_FAILS("a.flac: a FLAC file of 20 bits", read_sound(folder.write("a.flac", flac)));
  CHECK_FAILS("past the limit", resample(tone(1, 100, 200), 768000));
}

#endif

}  // namespace tarn::test
