// The samples that the model gets most wrong.

#include <fmt/format.h>

#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {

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

}  // namespace tarn::html
