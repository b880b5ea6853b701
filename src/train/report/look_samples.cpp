// The classes of a data set, some samples with their labels, and what augmentation makes of them.
#include <fmt/format.h>

#include <cmath>

#include "data/classes.hpp"
#include "data/images/pixels.hpp"
#include "data/normalization.hpp"
#include "train/report/look.hpp"

namespace tarn::html {
namespace {

constexpr int64_t kSampleSide = 320;

/// In the order of the classes. From the readers, which know of all files, or else from the samples that were read.
std::vector<double> counts_in(const Dataset& samples, const Glance::Part& part, Classes& classes) {
  std::vector<double> counts(to_size(classes.count));
  const ClassNames names(classes.names);
  for (const auto& [name, count] : part.counts) {
    if (const auto label = names.position_of(name)) counts[to_size(*label)] += static_cast<double>(count);
  }
  for (int64_t index = 0; index < samples.size() && part.counts.empty(); ++index) {
    for (const auto& [label, count] : classes_in(samples.example(index), classes.count)) {
      if (label < 0 || to_size(label) >= kMaxClasses) continue;
      counts.resize(std::max(counts.size(), to_size(label + 1)));
      counts[to_size(label)] += count;
    }
  }
  return counts;
}

/// With its input as an image.
Example whole_example(const Dataset& samples, int64_t index) {
  Example example = samples.example(index);
  if (example.input() != nullptr) return example;
  const Shape shape = samples.sample_shape();
  std::vector<float> values(to_size(shape.elements()));
  samples.read(index, values);
  example.set("input", shape.rank() > 1 ? image_of(values, shape[0], spatial_size(shape))
                                        : image_of(values, 1, {1, 1, shape[0]}));
  return example;
}

std::string labelled_card(Example example, const Glimpse& glimpse, std::string_view place) {
  constexpr size_t kMostNamed = 4;
  const bool is_signal = glimpse.options.shape.size() <= 2;
  const SpatialSize size = example.input()->size();
  const AnyValue given = first_target(example);
  std::vector<std::string> words;
  for (const auto& [label, count] : classes_in(example, glimpse.classes.count))
    words.push_back(glimpse.classes.name(label));
  if (words.empty() && glimpse.classes.count == 0) given.kind().describe(given, glimpse.classes, words);
  if (glimpse.classes.count == 0 && given.kind().traits.is_spatial && !words.empty())
    words = {fmt::format("{}: {}", given.kind().traits.noun, words.front())};
  if (words.size() > kMostNamed) {
    words.resize(kMostNamed);
    words.emplace_back("...");
  }
  // Lines are drawn after shrinking, or they would vanish.
  if (size[0] == 1 && !is_signal && std::max(size[1], size[2]) > kSampleSide)
    example = letterboxed(example, {example.input()->channels, kSampleSide, kSampleSide}, Filter::Bilinear);
  const Image& input = *example.input();
  const AnyValue target = first_target(example);
  const Image drawn = target.kind().drawn(target, input, glimpse.classes);
  const bool shows_input =
      drawn.pixels.empty() || is_signal || (target.kind().traits.is_image && !target.kind().traits.has_classes);
  const bool clips = glimpse.options.units == std::vector<std::string>{"8-bit"};
  return card(
      (shows_input ? drawing(input, is_signal, clips, drawn.pixels.empty() ? kSampleSide / 2 : kSampleSide) : "") +
          (drawn.pixels.empty() ? "" : drawing(drawn, is_signal, clips, kSampleSide)),
      "<b>" + escaped(fmt::format("{}", fmt::join(words, ", "))) + "</b>", place);
}

std::string gallery(const Glimpse& glimpse, const std::string& cards) {
  return fmt::format(R"(<div class="gallery{}">{}</div>)", glimpse.sizing != Sizing::Resize ? " wide" : "", cards);
}

}  // namespace

std::string card(const std::string& picture, const std::string& caption, std::string_view place) {
  return fmt::format("<figure class=\"card\">{}<figcaption><p>{}<p class=\"place\">{}</figcaption></figure>\n", picture,
                     caption, escaped(place));
}

std::string counts_section(const Glimpse& glimpse, double held_out) {
  constexpr size_t kMostRows = 1000;
  const auto& [train, test] = glimpse.glance.parts;
  const Data& data = glimpse.data;
  Classes classes = glimpse.classes;
  const auto size_of = [](const Glance::Part& part, const Dataset& read) {
    return part.files.empty() ? read.size() : std::ssize(part.files);
  };
  const int64_t samples = size_of(train, *data.train);
  const auto held = [&](double count) { return std::llround(held_out * count); };
  const int64_t tested = data.test != nullptr ? size_of(test, *data.test) : held(static_cast<double>(samples));
  std::string text = fmt::format(R"(<dl class="figures">{}{}{}</dl>)",
                                 headline(held_out > 0 ? "Samples" : "For training", grouped(samples)),
                                 headline(held_out > 0 ? "Of those held out, about" : "For testing", grouped(tested)),
                                 classes.count > 0 ? headline("Classes", grouped(classes.count)) : "");
  const std::vector<double> trained = counts_in(*data.train, train, classes);
  std::vector<double> others = data.test != nullptr ? counts_in(*data.test, test, classes) : std::vector<double>();
  if (trained.empty()) return text;
  others.resize(trained.size());
  const double most = std::ranges::max(trained);
  std::string rows;
  for (size_t label = 0; label < std::min(trained.size(), kMostRows); ++label) {
    rows += "\n<tr><td class=\"text\">";
    if (label < classes.colors.size()) rows += swatch(classes.colors[label]);
    rows += escaped(classes.name(static_cast<int64_t>(label)));
    if (most > 0) {
      rows += fmt::format(R"(<td class="bar" style="--share:{}">{}<td>{})", percent(trained[label] / most),
                          grouped(std::llround(trained[label])),
                          grouped(data.test != nullptr ? std::llround(others[label]) : held(trained[label])));
    }
  }
  const bool is_partial = train.counts.empty() && glimpse.glance.pair_stride > 1;
  const char* const unit = glimpse.sizing == Sizing::Crop ? (glimpse.options.shape.size() == 2 ? "rows" : "pixels")
                           : glimpse.sizing == Sizing::Letterbox ? "objects"
                                                                 : "samples";
  return text +
         fmt::format(
             R"(<h2>Classes</h2><figure class="card"><div class="scroll"><table><tr><th class="text">Class{}{}</table></div><figcaption>{}{}</figcaption></figure>)",
             most == 0      ? ""
             : held_out > 0 ? "<th>All<th>Held out, about"
                            : "<th>Training<th>Test",
             rows,
             most == 0
                 ? ""
                 : fmt::format("The counts are of {}{}.", unit, is_partial ? ", in the files that were read" : ""),
             trained.size() > kMostRows ? fmt::format(" These are the first {}.", kMostRows) : "");
}

std::string samples_section(const Glimpse& glimpse) {
  std::string text;
  for (const auto& [title, samples, most] : {std::tuple("Training samples", glimpse.data.train.get(), int64_t{12}),
                                             {"Test samples", glimpse.data.test.get(), 6}}) {
    if (samples == nullptr) continue;
    std::string cards;
    for (int64_t shown = 0, count = std::min(most, samples->size()); shown < count; ++shown) {
      const int64_t index = spread_index(shown, count, samples->size());
      cards +=
          labelled_card(with_noise(whole_example(*samples, index), to_size(index)), glimpse, samples->place_of(index));
    }
    text += fmt::format(R"(<h2>{}</h2>{})", title, gallery(glimpse, cards));
  }
  return text;
}

std::string augmentation_section(const Glimpse& glimpse) {
  constexpr int64_t kSamples = 2;
  constexpr uint64_t kDraws = 6;
  const Augmentation& options = glimpse.augmentation;
  if (!options.is_geometric() && !options.changes_tone() && glimpse.sizing != Sizing::Crop)
    return R"(<h2>Augmentation</h2><p class="note">This recipe trains on the samples as they are shown above.</p>)";
  const Dataset& samples = *glimpse.data.train;
  const Shape shape = samples.sample_shape();
  if (shape.rank() < 2) return {};
  std::string cards;
  for (uint64_t draw = 0; draw < kSamples * kDraws; ++draw) {
    const int64_t index =
        spread_index(static_cast<int64_t>(draw / kDraws), kSamples, std::max(samples.size(), kSamples)) %
        samples.size();
    const Example whole = whole_example(samples, index);
    const Warp warp(whole.input()->size(), shape, options, draw, &glimpse.data.normalization,
                    border_of(glimpse.sizing));
    Example crop = warped_targets(whole, warp);
    crop.set("input", kind_of<Image>().warped(whole["input"], warp));
    crop.noise = whole.noise;
    cards += labelled_card(with_noise(std::move(crop), draw), glimpse, samples.place_of(index));
  }
  return fmt::format(
      R"(<h2>Augmentation</h2><p class="note">Two samples as the model gets them, six times each, but without )"
      "augment.noise, cutout and mixup. The labels should still be true of what is shown.</p>{}",
      gallery(glimpse, cards));
}

}  // namespace tarn::html
