// A class for each sample.
#include <map>
#include <utility>

#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr size_t kMistakesKept = 24;

/// In double, so that the most confident mistakes still differ.
double confidence_in(int64_t prediction, std::span<const float> outputs, Activation activation) {
  const double largest = std::ranges::max(outputs);
  if (activation == Activation::Softmax) {
    double total = 0;
    for (const float output : outputs) total += std::exp(output - largest);
    return 1 / total;
  }
  const double yes = activation == Activation::None ? std::clamp(largest, 0.0, 1.0) : 1 / (1 + std::exp(-largest));
  return outputs.size() == 1 && prediction == 0 ? 1 - yes : yes;
}

/// For each class. One output stands for class 1 of two.
std::vector<float> class_scores(const OutputSpec& spec, const Tile& tile) {
  std::vector<float> scores = tile.output().to_vector();
  if (spec.activation == Activation::Softmax && spec.ignored >= 0 && spec.ignored < std::ssize(scores))
    scores[to_size(spec.ignored.value_or(0))] = -INFINITY;
  scores = spec.activated(scores);
  if (scores.size() == 1) scores.insert(scores.begin(), 1 - scores.front());
  return scores;
}

/// Of two classes, the second is taken once it reaches `predict.min_score`.
std::optional<int64_t> class_by_threshold(const OutputSpec& spec, std::span<const float> scores) {
  return spec.min_score && scores.size() == 2 ? std::optional<int64_t>(scores[1] >= *spec.min_score) : std::nullopt;
}

class ClassMeter : public Meter {
 public:
  explicit ClassMeter(const OutputSpec& spec) : spec_(spec) {}

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    const std::span<const float> outputs = tile.output().values<float>();
    const int64_t label = wanted.get<Label>("label").index;
    if (label == spec_.ignored) return 0;
    const std::vector<float> scores = class_scores(spec_, tile);
    const int64_t prediction = class_by_threshold(spec_, scores).value_or(likeliest_class(spec_, outputs.data(), 1));
    const int64_t guessed = scores.size() == 2 ? 1 : prediction;
    guesses_.push_back({scores[to_size(guessed)], static_cast<double>(guessed), guessed == label ? 1.0 : 0.0});
    ++confusion_[{label, prediction}];
    const double confidence = prediction == label ? NAN : confidence_in(prediction, outputs, spec_.activation);
    if (!std::isnan(confidence)) mistakes_.push_back({index, label, prediction, confidence});
    if (mistakes_.size() > 8 * kMistakesKept) keep_worst();
    const auto* entropy = std::get_if<CrossEntropy>(&spec_.loss);
    return entropy == nullptr || entropy->weight.empty() ? 1 : entropy->weight[to_size(label)];
  }

  Evaluation finish(ProcessGroup& processes) override {
    merge(processes);
    Evaluation scores{.confusion = {classes_of(spec_)}, .mistakes = mistakes_};
    std::vector<double> right(to_size(classes_of(spec_)));
    std::vector<double>& precision = scores.per_class["precision"] = right;
    std::vector<double>& recall = scores.per_class["recall"] = right;
    for (const auto& [entry, count] : confusion_) {
      scores.confusion.entries.push_back({entry.first, entry.second, count});
      recall[to_size(entry.first)] += static_cast<double>(count);
      precision[to_size(entry.second)] += static_cast<double>(count);
      if (entry.first == entry.second) right[to_size(entry.first)] = static_cast<double>(count);
    }
    scores.accuracy =
        std::reduce(right.begin(), right.end()) / std::max(std::reduce(recall.begin(), recall.end()), 1.0);
    const bool is_binary = recall.size() == 2;
    add_curves(gather_rows(guesses_, processes), is_binary ? std::vector{0.0, recall[1]} : recall,
               is_binary ? spec_.min_score.value_or(0.5) : NAN, scores);
    std::ranges::transform(right, precision, precision.begin(), ratio_of);
    std::ranges::transform(right, recall, recall.begin(), ratio_of);
    return scores;
  }

 private:
  void merge(ProcessGroup& processes) {
    std::vector<std::array<double, 3>> entries;
    for (const auto& [entry, count] : std::exchange(confusion_, {})) {
      entries.push_back(
          {static_cast<double>(entry.first), static_cast<double>(entry.second), static_cast<double>(count)});
    }
    for (const auto& [label, prediction, count] : gather_rows(entries, processes)) {
      confusion_[{std::llround(label), std::llround(prediction)}] += std::llround(count);
    }
    std::vector<std::array<double, 4>> worst;
    for (const auto& [index, label, prediction, confidence] : std::exchange(mistakes_, {})) {
      worst.push_back(
          {static_cast<double>(index), static_cast<double>(label), static_cast<double>(prediction), confidence});
    }
    for (const auto& [index, label, prediction, confidence] : gather_rows(worst, processes)) {
      mistakes_.push_back({std::llround(index), std::llround(label), std::llround(prediction), confidence});
    }
    keep_worst();
  }

  void keep_worst() {
    std::ranges::sort(mistakes_, {},
                      [](const Mistake& mistake) { return std::pair(-mistake.confidence, mistake.index); });
    mistakes_.resize(std::min(mistakes_.size(), kMistakesKept));
  }

  const OutputSpec& spec_;
  /// By label and prediction.
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion_;
  std::vector<Mistake> mistakes_;
  std::vector<Guess> guesses_;
};

class Classify : public Task {
 public:
  using Task::Task;

  int64_t classes() const override { return classes_of(spec); }

  void check() const override {
    if (spec.output.rank() == 1) return;
    fail("the model gives {} per sample, but the data has one class for each. End the model with flatten or linear.",
         spec.output.str());
  }

  void encode(const Example& example, const BatchItem& item) const override {
    const int64_t label = example.get<Label>("label").index;
    if (label < 0 || label >= classes()) {
      fail(
          "has the label {}, but the model's {} outputs stand for labels 0 to {}. If the labels do not count from 0, "
          "set data.label_numbers.",
          label, spec.output[0], classes() - 1);
    }
    add_classes(spec, std::array{static_cast<int32_t>(label)}, item);
  }

  void decode(const Tile& tile, Example& prediction) const override {
    const std::vector<float> scores = class_scores(spec, tile);
    const int64_t likeliest = std::ranges::max_element(scores) - scores.begin();
    prediction.set("label", Label{class_by_threshold(spec, scores).value_or(likeliest), scores});
  }

  std::unique_ptr<Meter> meter(const Dataset& /*data*/) const override { return std::make_unique<ClassMeter>(spec); }
};

}  // namespace

TaskType classify_task() {
  return task_type<Classify>({.name = "classify",
                              .fields = {field<Label>("label")},
                              .metrics = {{"accuracy", "accuracy", true}},
                              .loss = CrossEntropy{}});
}

}  // namespace tarn
