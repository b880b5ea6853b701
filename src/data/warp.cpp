#include "data/warp.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/images/pixels.hpp"
#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

enum class DrawFor : uint8_t { Geometry = 64, Tone, Color, Noise, Area, Chance };

/// The numbers that one key gives for one purpose.
class Draws {
 public:
  Draws(uint64_t key, DrawFor purpose) : key_(random::derive(key, static_cast<uint64_t>(purpose))) {}

  uint64_t bits() { return random::derive(key_, count_++); }
  int64_t below(int64_t end) { return static_cast<int64_t>(bits() % to_size(end)); }
  double between(double low, double high) { return std::lerp(low, high, static_cast<double>(bits() >> 11) * 0x1p-53); }
  double within(double most) { return between(-most, most); }
  /// -1 half of the time, if `may_flip`.
  double sign(bool may_flip) { return below(2) == 1 && may_flip ? -1 : 1; }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
};

int64_t floor_of(double x) {
  const auto cut = static_cast<int64_t>(x);
  return x < static_cast<double>(cut) ? cut - 1 : cut;
}

int64_t mirrored(int64_t pixel, int64_t size) {
  if (pixel >= 0 && pixel < size) return pixel;
  pixel = (pixel < 0 ? -1 - pixel : pixel) % (2 * size);
  return pixel < size ? pixel : 2 * size - 1 - pixel;
}

double real(int64_t number) { return static_cast<double>(number); }

void check_range(const std::vector<double>& range, std::string_view key, std::string_view example) {
  if (!range.empty() && (range.size() != 2 || range[0] > range[1]))
    fail("augment.{} must be the least and the most, such as {}", key, example);
}

/// The steps in the source, down and to the right, of a crop with a share of its area and nearly its own aspect.
std::array<double, 2> draw_area(const SpatialSize& source, const SpatialSize& crop, const std::vector<double>& shares,
                                Draws draws) {
  const double most_down = real(source[1]) / real(crop[1]);
  const double most_right = real(source[2]) / real(crop[2]);
  const double step = std::sqrt(draws.between(shares[0], shares[1]) * most_down * most_right);
  const double stretch = std::pow(4.0 / 3, draws.within(0.5));
  const double fit = std::min({1.0, most_down * stretch / step, most_right / stretch / step});
  return {fit * step / stretch, fit * step * stretch};
}

}  // namespace

Warp::Warp(const SpatialSize& source, const SpatialSize& crop, const SpatialSize& corner, Border border)
    : source_(source), crop_(crop), border_(border) {
  for (size_t axis = 0; axis < 3; ++axis) middle_[axis] = real(corner[axis]) + real(crop[axis]) / 2;
}

Warp::Warp(const SpatialSize& source, const Shape& sample, const Augmentation& options, uint64_t key,
           const Normalization* normalization, Border border)
    : Warp(source, spatial_size(sample), {}, border) {
  std::tie(key_, normalization_, channels_, color_) = std::tuple(key, normalization, sample.batch(), options.color);
  Draws chance(key, DrawFor::Chance);
  const bool resamples = chance.between(0, 1) < options.probability;
  if (border == Border::Mirror || options.is_geometric()) draw_geometry(sample.rank() - 1, options, resamples);
  Draws draws(key, DrawFor::Tone);
  brightness_ = draws.within(options.brightness);
  contrast_ = 1 + draws.within(options.contrast);
  noise_ = chance.between(0, 1) < options.probability ? draws.between(0, options.noise) : 0;
}

void Warp::draw_geometry(int axes, Augmentation options, bool resamples) {
  check_range(options.scale, "scale", "[0.8, 1.25]");
  check_range(options.resized_crop, "resized_crop", "[0.3, 1]");
  const bool resizes = !options.resized_crop.empty();
  if (axes < 2 && (options.flip_vertical || options.quarter_turns || options.rotate > 0 || resizes))
    fail("augment.flip_vertical, quarter_turns, rotate and resized_crop need samples with two or three axes");
  if (!resamples) std::tie(options.rotate, options.scale, options.elastic) = std::tuple(0, std::vector<double>(), 0);
  const auto [tall, wide] =
      resizes ? draw_area(source_, crop_, options.resized_crop, {key_, DrawFor::Area}) : std::array{1.0, 1.0};
  Draws draws(key_, DrawFor::Geometry);
  const double step =
      options.scale.empty() ? 1 : std::exp(-draws.between(std::log(options.scale[0]), std::log(options.scale[1])));
  const int64_t turns = options.quarter_turns ? draws.below(4) : 0;
  plane_step_ = draws.sign(options.flip_vertical && axes == 3);
  const double angle = draws.within(options.rotate) * std::numbers::pi / 180;
  const double down = draws.sign(options.flip_vertical) * (axes < 2 ? 1 : step * tall);
  const double right = draws.sign(options.flip) * step * wide;
  steps_ = {{{down * std::cos(angle), -down * std::sin(angle)}, {right * std::sin(angle), right * std::cos(angle)}}};
  for (int64_t turn = 0; turn < turns; ++turn) steps_ = {steps_[1], {-steps_[0][0], -steps_[0][1]}};
  is_exact_ = step == 1 && angle == 0 && options.elastic == 0 && !resizes;

  // The crop lies within the source before it is rotated, or covers it if it is the larger.
  std::array covered{real(crop_[0]), real(crop_[1]) * std::abs(down), real(crop_[2]) * std::abs(right)};
  if (turns % 2 == 1) std::swap(covered[1], covered[2]);
  for (int axis = 0; axis < 3; ++axis) {
    const size_t at = to_size(axis);
    const int64_t slack = std::llround(real(source_[at]) - covered[at]);
    const int64_t shift = axis < 3 - axes ? 0 : std::min(options.shift, crop_[at] - 1);
    middle_[at] =
        real(std::min<int64_t>(slack, 0) - shift + draws.below(std::abs(slack) + 2 * shift + 1)) + covered[at] / 2;
  }

  if (options.elastic == 0) return;
  // Nodes this far apart bend the image without folding it.
  node_spacing_ = std::max(6 * options.elastic, 4.0);
  nodes_across_ = floor_of(real(crop_[2]) / node_spacing_) + 2;
  nodes_.resize(to_size(nodes_across_ * (floor_of(real(crop_[1]) / node_spacing_) + 2)));
  for (Point& node : nodes_) node = {draws.within(axes < 2 ? 0 : options.elastic), draws.within(options.elastic)};
}

Warp::Point Warp::elastic_shift(Point point) const {
  for (size_t i = 0; i < 2; ++i)
    point[i] = std::clamp(point[i] + real(crop_[i + 1]) / 2, 0.0, real(crop_[i + 1])) / node_spacing_;
  const auto eased = [](double x) { return x * x * (3 - 2 * x); };
  const double down = eased(point[0] - real(floor_of(point[0])));
  const double right = eased(point[1] - real(floor_of(point[1])));
  const Point* const above = nodes_.data() + floor_of(point[0]) * nodes_across_ + floor_of(point[1]);
  const Point* const below = above + nodes_across_;
  for (size_t i = 0; i < 2; ++i) {
    point[i] = (1 - down) * ((1 - right) * above[0][i] + right * above[1][i]) +
               down * ((1 - right) * below[0][i] + right * below[1][i]);
  }
  return point;
}

inline Warp::Point Warp::source_of(Point point) const {
  if (!nodes_.empty()) {
    const Point shift = elastic_shift(point);
    point = {point[0] + shift[0], point[1] + shift[1]};
  }
  return {middle_[1] + point[0] * steps_[0][0] + point[1] * steps_[1][0],
          middle_[2] + point[0] * steps_[0][1] + point[1] * steps_[1][1]};
}

Warp::Point Warp::move(const Point& point) const {
  constexpr int kRounds = 12;  // the warp has no formula for its reverse, but each round about halves the error
  const double y = point[0] - middle_[1];
  const double x = point[1] - middle_[2];
  const Point warped{(y * steps_[1][1] - x * steps_[1][0]) / determinant(),
                     (x * steps_[0][0] - y * steps_[0][1]) / determinant()};
  Point guess = warped;
  for (int round = 0; round < kRounds && !nodes_.empty(); ++round) {
    const Point shift = elastic_shift(guess);
    guess = {warped[0] - shift[0], warped[1] - shift[1]};
  }
  return {guess[0] + real(crop_[1]) / 2, guess[1] + real(crop_[2]) / 2};
}

Box Warp::move(Box box) const {
  constexpr std::array kShares{0.0, 0.25, 0.5, 0.75, 1.0};
  Point least{HUGE_VAL, HUGE_VAL};
  Point most{-HUGE_VAL, -HUGE_VAL};
  for (const double share : kShares) {
    const double y = std::lerp(box.top, box.bottom, share);
    const double x = std::lerp(box.left, box.right, share);
    for (const Point& edge : {Point{y, box.left}, Point{y, box.right}, Point{box.top, x}, Point{box.bottom, x}}) {
      const Point at = move(edge);
      least = {std::min(least[0], at[0]), std::min(least[1], at[1])};
      most = {std::max(most[0], at[0]), std::max(most[1], at[1])};
    }
  }
  std::tie(box.top, box.left, box.bottom, box.right) = std::tuple(least[0], least[1], most[0], most[1]);
  return box;
}

SpatialSize Warp::size_in(const Image& image) const {
  const auto along = [&](size_t axis) {
    return std::max<int64_t>(crop_[axis] * image.size()[axis] / source_[axis], 1);
  };
  return {along(0), along(1), along(2)};
}

void Warp::move(const Image& image, Filter filter, float factor, std::span<float> sample) const {
  const SpatialSize sides = size_in(image);
  const int64_t pixels = sides[0] * sides[1] * sides[2];
  if (std::ssize(sample) != pixels * image.channels)
    fail("a crop of {} with {} channels does not have {} values", size_text(sides), image.channels, sample.size());
  std::array<double, 3> step{};
  std::array<double, 3> ratio{};
  for (size_t axis = 0; axis < 3; ++axis) {
    step[axis] = real(crop_[axis]) / real(sides[axis]);
    ratio[axis] = real(image.size()[axis]) / real(source_[axis]);
  }
  const auto from_middle = [&](size_t axis, int64_t pixel) {
    return (real(2 * pixel + 1 - sides[axis]) / 2) * step[axis];
  };
  const bool blends = filter != Filter::Nearest && !is_exact_;
  with_numbers(image, [&, channels = image.channels, width = image.width, height = image.height](auto numbers) {
    float* target = sample.data();
    for (int64_t row = 0; row < sides[0] * sides[1]; ++row) {
      const int64_t z = floor_of((middle_[0] + plane_step_ * from_middle(0, row / sides[1])) * ratio[0]);
      const auto* const plane = numbers.data() + mirrored(z, image.planes) * height * width * channels;
      const auto numbers_at = [&](int64_t y, int64_t x) {
        return plane + (mirrored(y, height) * width + mirrored(x, width)) * channels;
      };
      const double row_at = from_middle(1, row % sides[1]);
      for (int64_t column = 0; column < sides[2]; ++column, ++target) {
        const Point at = source_of({row_at, from_middle(2, column)});
        if (border_ == Border::Black &&
            (at[0] < 0 || at[0] >= real(source_[1]) || at[1] < 0 || at[1] >= real(source_[2]))) {
          for (int64_t c = 0; c < channels; ++c) target[c * pixels] = 0;
          continue;
        }
        const double y = at[0] * ratio[1] - (blends ? 0.5 : 0);
        const double x = at[1] * ratio[2] - (blends ? 0.5 : 0);
        const int64_t top = floor_of(y);
        const int64_t left = floor_of(x);
        const auto* const first = numbers_at(top, left);
        if (!blends) {
          for (int64_t c = 0; c < channels; ++c) target[c * pixels] = static_cast<float>(first[c]) * factor;
          continue;
        }
        const std::array others{numbers_at(top, left + 1), numbers_at(top + 1, left), numbers_at(top + 1, left + 1)};
        const auto blend = [](float from, float to, double share) {
          return from + (to - from) * static_cast<float>(share);
        };
        for (int64_t c = 0; c < channels; ++c) {
          target[c * pixels] = factor * blend(blend(first[c], others[0][c], x - real(left)),
                                              blend(others[1][c], others[2][c], x - real(left)), y - real(top));
        }
      }
    }
  });
}

void Warp::recolor(std::span<float> sample, int64_t channels) const {
  if (channels != channels_ || (brightness_ == 0 && contrast_ == 1 && color_ == 0)) return;
  const size_t pixels = sample.size() / to_size(channels);
  Draws draws(key_, DrawFor::Color);
  const auto saturation = static_cast<float>(1 + draws.within(color_));
  for (size_t pixel = 0; channels == 3 && color_ > 0 && pixel < pixels; ++pixel) {
    const float grey = (sample[pixel] + sample[pixels + pixel] + sample[2 * pixels + pixel]) / 3;
    for (size_t at = pixel; at < sample.size(); at += pixels) sample[at] = grey + (sample[at] - grey) * saturation;
  }
  for (size_t c = 0; c < to_size(channels); ++c) {
    const auto own = [&](const std::vector<double>& values) { return values[c % values.size()]; };
    const double tint = channels > 1 ? draws.within(color_ / 2) : 0;
    const auto offset = static_cast<float>(own(normalization_->mean) * (1 - contrast_) +
                                           own(normalization_->std) * (brightness_ + tint));
    for (float& value : sample.subspan(c * pixels, pixels)) value = value * static_cast<float>(contrast_) + offset;
  }
}

// By the method of Box and Muller, since the standard library's distributions differ between implementations.
void add_gaussian_noise(std::span<float> values, double deviation, uint64_t key) {
  for (size_t at = 0; deviation > 0 && at < values.size(); at += 2) {
    const uint64_t bits = random::derive(key, at);
    const float radius =
        static_cast<float>(deviation) * std::sqrt(-2 * std::log(static_cast<float>((bits >> 40) + 1) * 0x1p-24F));
    const float angle = static_cast<float>(bits & 0xffffff) * 0x1p-23F * std::numbers::pi_v<float>;
    const float sine = std::sin(angle);
    values[at] += radius * std::cos(angle);
    if (at + 1 < values.size()) values[at + 1] += radius * sine;
  }
}

void Warp::add_noise(std::span<float> sample) const {
  add_gaussian_noise(sample, noise_, Draws(key_, DrawFor::Noise).bits());
}

}  // namespace tarn
