// A class for each pixel.
#include "data/images/pixels.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// For each class: its pixels in the targets, in the predictions, and in both.
class Overlaps {
 public:
  explicit Overlaps(int64_t classes) : counts_(to_size(3 * classes)) {}

  void add(int64_t label, int64_t prediction) {
    ++counts_[to_size(3 * label)];
    ++counts_[to_size(3 * prediction + 1)];
    if (label == prediction) ++counts_[to_size(3 * label + 2)];
  }
  void add(const Overlaps& other) { std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus()); }
  void merge(ProcessGroup& processes) { processes.sum(counts_); }

  /// A figure for each class that the targets hold.
  std::vector<double> each(double (*figure)(double wanted, double given, double both)) const {
    std::vector<double> figures;
    for (size_t at = 0; at < counts_.size(); at += 3)
      figures.push_back(counts_[at] > 0 ? figure(counts_[at], counts_[at + 1], counts_[at + 2]) : NAN);
    return figures;
  }
  std::vector<double> iou() const {
    return each([](double wanted, double given, double both) { return both / (wanted + given - both); });
  }
  double accuracy() const {
    return mean_of(each([](double, double, double both) { return both; })) /
           mean_of(each([](double wanted, double, double) { return wanted; }));
  }

 private:
  std::vector<double> counts_;
};

/// The class of each pixel, as the loss counts them.
std::vector<int32_t> labels_of(const Mask& mask, const OutputSpec& spec) {
  const auto count = static_cast<float>(classes_of(spec));
  const float blank = mask.type == PixelType::Float ? NAN : mask.white();
  std::vector<int32_t> labels(to_size(mask.pixel_count()));
  const auto label_of = [&](float value) {
    if (value >= 0 && value < count && value == static_cast<float>(static_cast<int32_t>(value)))
      return static_cast<int32_t>(value);
    if (spec.ignored && (value == blank || value == static_cast<float>(*spec.ignored)))
      return static_cast<int32_t>(*spec.ignored);
    fail(
        "has a pixel with the class {}, but the model's outputs stand for 0 to {}. To leave such pixels out, set "
        "loss.ignore_index.",
        value, count - 1);
  };
  with_numbers(mask, [&](auto values) { std::ranges::transform(values, labels.begin(), label_of); });
  return labels;
}

Timeline timeline_of(const Mask& mask) {
  Timeline timeline;
  for (int64_t row = 0; row < mask.width; ++row)
    timeline.add(std::llround(mask.at(row)), static_cast<double>(row), static_cast<double>(row + 1));
  return timeline;
}

class OverlapMeter : public Meter {
 public:
  OverlapMeter(const OutputSpec& spec, int64_t samples)
      : spec_(spec), all_(classes_of(spec)), own_(all_), scores_(to_size(samples)) {}

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    if (std::exchange(index_, index) != index) all_.add(std::exchange(own_, Overlaps(classes_of(spec_))));
    const std::vector<int32_t> labels = labels_of(wanted.get<Mask>("mask"), spec_);
    const float* const outputs = tile.output().values<float>().data();
    double counted = 0;
    for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
      if (labels[pixel] == spec_.ignored) continue;
      own_.add(labels[pixel], likeliest_class(spec_, outputs + pixel, std::ssize(labels)));
      ++counted;
    }
    scores_[to_size(index)] = mean_of(own_.iou());
    return counted;
  }

  Evaluation finish(ProcessGroup& processes) override {
    all_.add(own_);
    all_.merge(processes);
    processes.sum(scores_);
    Evaluation scores{.accuracy = all_.accuracy(), .other_metrics = {{"mean_iou", mean_of(all_.iou())}}};
    scores.per_class["iou"] = all_.iou();
    scores.per_class["dice"] =
        all_.each([](double wanted, double given, double both) { return 2 * both / (wanted + given); });
    pick_cases(scores_, scores);
    return scores;
  }

 private:
  const OutputSpec& spec_;
  /// Of the samples before `index_`, and of that one.
  Overlaps all_;
  Overlaps own_;
  int64_t index_ = -1;
  std::vector<double> scores_;
};

class Segment : public Task {
 public:
  using Task::Task;

  int64_t classes() const override { return classes_of(spec); }

  void check() const override {
    if (classes() < 2)
      fail(R"(the model has one output. Give it one for each class, or set loss.type = "bce_with_logits".)");
  }

  void encode(const Example& example, const BatchItem& item) const override {
    check_covers_output(spec, example.get<Mask>("mask"), 1, item);
    add_classes(spec, labels_of(example.get<Mask>("mask"), spec), item);
  }

  void decode(const Tile& tile, Example& prediction) const override {
    const Region& region = tile.output_region();
    auto& mask = prediction.edit<Mask>("mask");
    if (mask.pixels.empty())
      mask = {Image::blank(region.whole, 1, classes() <= 256 ? PixelType::Bits8 : PixelType::Bits16)};
    const float* const outputs = tile.output().values<float>().data();
    with_numbers(mask, [&, pixels = Shape(region.size).elements()]<class T>(std::span<T> labels) {
      region.for_each_pixel([&](int64_t own, int64_t pixel) {
        labels[to_size(pixel)] = static_cast<T>(likeliest_class(spec, outputs + own, pixels));
      });
    });
    if (spec.input.rank() == 2 && mask.pixel_count() == mask.width && tile.region.is_last())
      prediction.set("timeline", timeline_of(mask));
  }

  Tensor mirrored(const Tensor& output) const override { return output; }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return std::make_unique<OverlapMeter>(spec, data.size());
  }
};

}  // namespace

TaskType segment_task() {
  return task_type<Segment>({.name = "segment",
                             .fields = {field<Mask>("mask")},
                             .sizing = Sizing::Crop,
                             .metrics = {{"mean_iou", "mean IoU", true}, {"accuracy", "accuracy", true}},
                             .loss = CrossEntropy{}});
}

}  // namespace tarn
