// The Fourier transform is a strided convolution, and the mel filters are another. Every device and ONNX have those.

#include <cmath>
#include <numbers>

#include "layers/spatial.hpp"

namespace tarn {
namespace {

/// Slaney's scale is linear up to 1 kHz, which is 15 mels, and then has 27 mels for each factor of 6.4.
double mels_of(double hertz, bool slaney) {
  if (!slaney) return 2595 * std::log10(1 + hertz / 700);
  return hertz < 1000 ? hertz * 0.015 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

double hertz_of(double mels, bool slaney) {
  if (!slaney) return 700 * (std::pow(10, mels / 2595) - 1);
  return mels < 15 ? mels / 0.015 : 1000 * std::pow(6.4, (mels - 15) / 27);
}

/// For each frequency, a cosine from `phase` on, under the window.
Array windowed_waves(const MelSpectrogramOptions& options, double phase) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const int64_t length = options.win_length.value_or(options.n_fft);
  std::vector<double> window(static_cast<size_t>(options.n_fft));
  double energy = 0;
  for (int64_t at = 0; at < length; ++at) {
    const double height = 0.5 - 0.5 * std::cos(kTurn * static_cast<double>(at) / static_cast<double>(length));
    window[static_cast<size_t>((options.n_fft - length) / 2 + at)] = height;
    energy += height * height;
  }
  const double scale = options.normalized ? 1 / std::sqrt(energy) : 1;
  std::vector<float> waves;
  for (size_t bin = 0; bin <= window.size() / 2; ++bin) {
    for (size_t at = 0; at < window.size(); ++at) {
      const double angle = kTurn * static_cast<double>(bin * at) / static_cast<double>(window.size());
      waves.push_back(static_cast<float>(scale * window[at] * std::cos(angle + phase)));
    }
  }
  return {{options.n_fft / 2 + 1, 1, 1, options.n_fft}, waves};
}

/// Triangles that reach from one neighbour's peak to the other's.
Array mel_filters(const MelSpectrogramOptions& options) {
  const bool slaney = options.mel_scale == "slaney";
  const double highest = std::floor(static_cast<double>(options.sample_rate) / 2);
  const double top = options.f_max.value_or(highest);
  if (options.f_min >= top) fail("f_min = {} must be below f_max = {}", options.f_min, top);
  const auto peak = [&](int64_t number) {
    const double share = static_cast<double>(number) / static_cast<double>(options.n_mels + 1);
    return hertz_of(std::lerp(mels_of(options.f_min, slaney), mels_of(top, slaney), share), slaney);
  };
  const int64_t last_bin = options.n_fft / 2;
  std::vector<float> filters;
  for (int64_t mel = 0; mel < options.n_mels; ++mel) {
    const double low = peak(mel);
    const double middle = peak(mel + 1);
    const double high = peak(mel + 2);
    for (int64_t bin = 0; bin <= last_bin; ++bin) {
      const double hertz = highest * static_cast<double>(bin) / static_cast<double>(last_bin);
      const double height = std::max(0.0, std::min((hertz - low) / (middle - low), (high - hertz) / (high - middle)));
      filters.push_back(static_cast<float>(options.norm == "slaney" ? height * 2 / (high - low) : height));
    }
  }
  return {{options.n_mels, last_bin + 1, 1, 1}, filters};
}

}  // namespace

void MelSpectrogramOptions::declare(Schema& schema) {
  constexpr double kLongestWindow = 4096;
  schema.add("sample_rate", sample_rate, "Of the input, in Hz").at_least(2).at_most(1e9);
  schema.add("n_fft", n_fft, "The samples in a frame").at_least(2).at_most(kLongestWindow);
  schema.add("win_length", win_length, "Those under Hann's window; n_fft by default").at_least(2);
  schema.add("hop_length", hop_length, "The step between frames; half the window by default").at_least(1);
  schema.add("f_min", f_min, "The lowest frequency").at_least(0);
  schema.add("f_max", f_max, "The highest; half the sample rate by default").above(0).at_most(1e9);
  schema.add("pad", pad, "Zeros to add at both ends").at_least(0).at_most(1e6);
  schema.add("n_mels", n_mels, "The bands").at_least(1).at_most(1024);
  schema.add("power", power, "The exponent of the magnitude").above(0);
  schema.add("normalized", normalized, "Whether to divide by the window's L2 norm");
  schema.add("center", center, "Whether to pad so that a frame's middle is at its time");
  schema.add("pad_mode", pad_mode, "What that padding holds").one_of({"reflect", "constant", "replicate", "circular"});
  schema.add("norm", norm, "With slaney, every band has the same area").one_of({"none", "slaney"});
  schema.add("mel_scale", mel_scale, "The formula for mels").one_of({"htk", "slaney"});
}

void MelSpectrogram::on_build(const Shapes& inputs) {
  if (inputs.front().rank() != 3) fail("takes [batch, channels, samples], got {}", inputs.front().str());
  if (options().win_length > options().n_fft) fail("win_length cannot be above n_fft = {}", options().n_fft);
  filters_ = Tensor(device(), mel_filters(options()));
  cosines_ = Tensor(device(), windowed_waves(options(), 0));
  sines_ = Tensor(device(), windowed_waves(options(), std::numbers::pi / 2));
}

Tensor MelSpectrogram::on_forward(const Tensor& x, Frame& /*frame*/) {
  const MelSpectrogramOptions& given = options();
  Tensor signal = given.pad > 0 ? padded(x, given.pad, "constant") : x;
  if (given.center) signal = padded(signal, given.n_fft / 2, given.pad_mode);
  // The channels become rows, so that each is transformed alone.
  const Tensor rows = ops::reshape(signal, {x.shape()[0], 1, x.shape()[1], signal.shape()[2]});
  const int64_t hop = given.hop_length.value_or(given.win_length.value_or(given.n_fft) / 2);
  const Window frames = convolution_window({.kernel_size = {1, given.n_fft}, .stride = {1, hop}}, rows.shape());
  const Tensor real = ops::conv(rows, cosines_, {}, frames);
  const Tensor imaginary = ops::conv(rows, sines_, {}, frames);
  const Expr square = real * real + imaginary * imaginary;
  const Tensor power = ops::map(given.power == 2 ? square : pow(maximum(square, 1e-30), given.power / 2));
  const Tensor mels = ops::conv(power, filters_, {}, convolution_window({.kernel_size = 1}, power.shape()));
  return ops::permute(mels, {0, 2, 1, 3});
}

}  // namespace tarn
