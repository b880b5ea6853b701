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
  return fmt::format(R"(<figure style="max-width: {}vh">{}<figcaption>{}</figcaption></figure>)",
                     20 + 60 * picture.width / picture.height, drawing(picture, is_signal, clips, kCaseSide), caption);
}

/// The middle of a large example. Of a target that is a picture, a part at full size shows more than the whole in
/// small.
Example shown_part(const Job& job, const Example& whole) {
  if (job.spec.type.sizing != Sizing::Crop) return whole;
  const int axes = job.spec.input.rank() - 1;
  const SpatialSize source = whole.input()->size();
  const int64_t scale = std::max<int64_t>(spatial_size(job.spec.output)[2] / spatial_size(job.spec.input)[2], 1);
  const int64_t side = job.classes.count == 0 ? ceil_div<int64_t>(256, scale)
                                              : (axes == 3   ? 1
                                                 : axes == 2 ? 4
                                                             : 32) *
                                                    kCaseSide;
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
    const Image& input = *wanted.input();
    const auto add = [&](const char* caption, const Image& picture) {
      if (picture.pixels.empty()) return;
      figures +=
          picture_figure(picture, caption, job.spec.input.rank() == 2,
                         input.type != PixelType::Float && (target == nullptr || target->type != PixelType::Float));
    };
    if (target != nullptr) add("input", input);
    const AnyValue truth = first_target(wanted);
    add("target", truth.kind().drawn(truth, input, job.classes));
    for (const auto& [name, value] : inference.predict(data, index, wanted).values) {
      add("prediction", value.kind().drawn(value, input, job.classes));
      if (&value.kind() == &truth.kind())
        add("errors: orange is missed, pink is extra or of another class",
            value.kind().drawn_errors(truth, value, input, job.classes));
    }
    cards += fmt::format(R"(<div class="card case"><p><b>{} {}</b> <span class="note">{}</span><div{}>{}</div></div>)"
                         "\n",
                         escaped(capitalized(metric.title)), metric.is_share ? percent(score) : rounded(score),
                         escaped(data.place_of(index)), job.spec.input.rank() == 2 ? R"( class="rows")" : "", figures);
  }
  return cards;
}

}  // namespace

std::string mistakes_section(const Job& job, const Data& data, const Evaluation& scores) {
  constexpr int64_t kSide = 128;  // larger samples are reduced, which bounds the size of the page
  if (scores.mistakes.empty() || data.test == nullptr) return {};
  const Dataset& samples = *data.test;
  // The rows of a table are flat, and a model may take images flattened, so the shape with more axes counts.
  const Shape shape = std::max(samples.sample_shape(), job.network.sample_shape(), [](const Shape& a, const Shape& b) {
    return a.rank() < b.rank() && a.elements() == b.elements();
  });
  std::vector<float> values(to_size(samples.sample_shape().elements()));
  // Each window takes a run of the model.
  const bool is_large = job.network.count_weights().all > 1'000'000 || shape.elements() > 20'000;
  const bool has_places =
      shape.rank() > 1 && shape.sample().elements() >= 64 && (shape.rank() == 2 || shape[0] == 1 || shape[0] == 3);
  int64_t explained = !has_places ? 0 : is_large ? 6 : std::ssize(scores.mistakes);
  Inference inference(job, samples.sample_shape());
  std::string figures;
  for (const Mistake& mistake : scores.mistakes) {
    samples.read(mistake.index, values);
    std::string picture = drawing(values, shape, kSide);
    if (explained-- > 0) {
      picture = fmt::format(
          R"(<div class="looked">{}{}</div>)", picture,
          image(saliency(job, inference, values, shape, mistake, is_large ? 4 : 8), "Where the model looked"));
    }
    figures +=
        fmt::format(R"(<figure class="card">{}<figcaption><p>is <b>{}</b><p>taken for <b class="wrong">{}</b> ({}))"
                    "<p class=\"place\">{}</figcaption></figure>\n",
                    picture, class_name(data, mistake.label), class_name(data, mistake.prediction),
                    percent(mistake.confidence), escaped(samples.place_of(mistake.index)));
  }
  return fmt::format(R"(<h2>Worst mistakes</h2><p class="note">The worst first, with the probability that the model )"
                     R"(gave its prediction. Wrong labels tend to show up here.{}{}</p><div class="gallery">{}</div>)",
                     !has_places ? ""
                                 : fmt::format(" {} is veiled but for where the model looked: covering that part takes "
                                               "most from its mistake. Point at it to lift the veil.",
                                               explained < 0 ? "Each of the first few" : "Each"),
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
