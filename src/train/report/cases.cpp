// Test samples to look at: the worst mistakes of a classifier, or cases with target and prediction side by side.

#include <fmt/format.h>

#include <algorithm>

#include "data/images/pixels.hpp"
#include "predict/inference.hpp"
#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

/// The most pixels that show a case.
constexpr int64_t kCaseSide = 384;

std::string picture_figure(const Image& picture, const char* caption, bool is_signal, bool clips) {
  Image shown = middle_of(picture, {1, is_signal ? 1 : picture.height, picture.width});
  const bool is_mask = !shown.palette.empty();
  if (is_mask) shown = without_palette(shown);
  std::vector<float> values = sample_of(shown);
  for (float& value : values) value = clips ? std::clamp(value, 0.0F, 1.0F) : value;
  const Shape shape =
      is_signal && !is_mask ? Shape{shown.channels, shown.width} : Shape{shown.channels, shown.height, shown.width};
  return fmt::format(R"(<figure style="max-width: {}vh">{}<figcaption>{}</figcaption></figure>)",
                     20 + 60 * shown.width / shown.height, drawing(values, shape, kCaseSide), caption);
}

/// The middle of a large example. Of a target that is a picture, a part at full size shows more than the whole in
/// small.
Example shown_part(const Job& job, const Example& whole) {
  if (job.spec.type.sizing != Sizing::Crop) return whole;
  const int axes = job.spec.input.rank() - 1;
  const SpatialSize source = whole.input()->size();
  const int64_t scale = std::max<int64_t>(spatial_size(job.spec.output)[2] / spatial_size(job.spec.input)[2], 1);
  const int64_t side = job.classes.count == 0 ? ceil_div<int64_t>(256, scale) : (axes == 3 ? 1 : 4) * kCaseSide;
  SpatialSize size{spatial_size(job.spec.input)[0], axes == 1 ? 1 : side, side};
  SpatialSize corner{};
  for (size_t axis = 0; axis < 3; ++axis)
    corner[axis] = (source[axis] - (size[axis] = std::min(size[axis], source[axis]))) / 2;
  Example part = warped_targets(whole, {source, size, corner});
  part.set("input", middle_of(*whole.input(), size));
  part.noise = whole.noise;
  return part;
}

std::string case_cards(const Job& job, const Dataset& data, const std::vector<Case>& cases, const Metric& metric,
                       Inference& inference) {
  std::string cards;
  for (const auto& [index, score] : cases) {
    const Example whole = job.example(data, index);
    const Image* const target = target_image(whole);
    const Example wanted = with_noise(shown_part(job, whole), to_size(index));
    std::string figures;
    const auto add = [&](const char* caption, const AnyValue& value) {
      if (const Image picture = value.kind().drawn(value, *wanted.input(), job.classes); !picture.pixels.empty())
        figures += picture_figure(
            picture, caption, job.spec.input.rank() == 2,
            whole.input()->type != PixelType::Float && (target == nullptr || target->type != PixelType::Float));
    };
    if (target != nullptr) add("input", wanted["input"]);
    add("target", first_target(wanted));
    for (const auto& [name, value] : inference.predict(data, index, wanted).values) add("prediction", value);
    cards += fmt::format(R"(<div class="card case"><p><b>{} {}</b> <span class="note">{}</span><div>{}</div></div>)"
                         "\n",
                         escaped(capitalized(metric.title)), metric.is_share ? percent(score) : rounded(score),
                         escaped(data.place_of(index)), figures);
  }
  return cards;
}

}  // namespace

std::string mistakes_section(const Report& report, const Evaluation& scores) {
  constexpr int64_t kSide = 128;  // larger samples are reduced, which bounds the size of the page
  if (scores.mistakes.empty() || report.data.test == nullptr) return {};
  const Dataset& samples = *report.data.test;
  // The rows of a table are flat, and a model may take images flattened, so the shape with more axes counts.
  const Shape shape =
      std::max(samples.sample_shape(), report.network.sample_shape(),
               [](const Shape& a, const Shape& b) { return a.rank() < b.rank() && a.elements() == b.elements(); });
  std::vector<float> values(to_size(samples.sample_shape().elements()));
  std::string figures;
  for (const Mistake& mistake : scores.mistakes) {
    samples.read(mistake.index, values);
    figures +=
        fmt::format(R"(<figure class="card">{}<figcaption><p>is <b>{}</b><p>taken for <b class="wrong">{}</b> ({}))"
                    "<p class=\"place\">{}</figcaption></figure>\n",
                    drawing(values, shape, kSide), class_name(report.data, mistake.label),
                    class_name(report.data, mistake.prediction), percent(mistake.confidence),
                    escaped(samples.place_of(mistake.index)));
  }
  return fmt::format(R"(<h2>Worst mistakes</h2><p class="note">The worst first, with the probability that the model )"
                     R"(gave its prediction. Wrong labels tend to show up here.{}</p><div class="gallery">{}</div>)",
                     about_drawings(shape), figures);
}

std::string cases_section(const Job& job, const Data& data, const Evaluation& scores) {
  if (job.spec.type.sizing == Sizing::Resize || scores.worst.empty() || data.test == nullptr) return {};
  Inference inference(job, job.spec.input);
  const Metric metric = scores.case_title.empty() ? job.spec.type.metrics.front() : Metric{{}, scores.case_title};
  std::string text =
      fmt::format(R"(<h2>Worst cases</h2><p class="note">A score is that of the whole file, and a picture shows the )"
                  "middle of a large one. Wrong targets tend to show up here.{}</p>{}",
                  about_drawings(job.spec.input), case_cards(job, *data.test, scores.worst, metric, inference));
  if (!scores.typical.empty())
    text += "<h2>Typical cases</h2>" + case_cards(job, *data.test, scores.typical, metric, inference);
  return text;
}

}  // namespace tarn::html
