// Any number of classes for each sample.
#include <utility>

#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// An output, and whether the sample has the class.
using Marked = std::array<double, 2>;

/// As scikit-learn's: the mean precision at each positive sample, where equal outputs enter together.
double average_precision(std::vector<Marked> guesses) {
  std::ranges::sort(guesses, std::greater());
  double sum = 0;
  double hits = 0;
  double counted = 0;
  for (size_t at = 0; at < guesses.size(); ++at) {
    hits += guesses[at][1];
    if (at + 1 < guesses.size() && guesses[at + 1][0] == guesses[at][0]) continue;
    sum += (hits - std::exchange(counted, hits)) * hits / static_cast<double>(at + 1);
  }
  return ratio_of(sum, hits);
}

double least_label_score(const OutputSpec& spec) { return kept_threshold(spec).value_or(0.5); }

class LabelMeter : public Meter {
 public:
  explicit LabelMeter(const OutputSpec& spec) : spec_(spec) {}

  double add(int64_t /*index*/, const Example& example, const Tile& tile) override {
    for (size_t label = 0; const float wanted : example.get<Labels>("labels").scores) {
      const float value = tile.output().values<float>()[label++];
      guesses_.push_back({std::isnan(value) ? -HUGE_VAL : value, wanted > 0.5 ? 1.0 : 0.0});
    }
    return 1;
  }

  Evaluation finish(ProcessGroup& processes) override {
    const std::vector<Marked> all = gather_rows(guesses_, processes);
    const size_t classes = to_size(spec_.output[0]);
    Evaluation scores;
    std::vector<Guess> findings;
    std::vector<double> all_wanted;
    double all_right = 0;
    double all_given_and_wanted = 0;
    for (size_t label = 0; label < classes; ++label) {
      std::vector<Marked> own;
      double given = 0;
      double wanted = 0;
      double right = 0;
      for (size_t at = label; at < all.size(); at += classes) {
        const auto [value, has] = own.emplace_back(all[at]);
        const double says = value >= (spec_.activation == Activation::Sigmoid ? 0 : 0.5) ? 1 : 0;
        findings.push_back(
            {spec_.activated(std::array{static_cast<float>(value)}).front(), static_cast<double>(label), has});
        given += says;
        wanted += has;
        right += says * has;
      }
      scores.per_class["average_precision"].push_back(average_precision(std::move(own)));
      scores.per_class["precision"].push_back(ratio_of(right, given));
      scores.per_class["recall"].push_back(ratio_of(right, wanted));
      all_wanted.push_back(wanted);
      all_right += right;
      all_given_and_wanted += given + wanted;
    }
    scores.other_metrics = {{"mean_average_precision", mean_of(scores.per_class["average_precision"])},
                            {"f1", ratio_of(2 * all_right, all_given_and_wanted)}};
    scores.calibration = add_curves(std::move(findings), all_wanted, least_label_score(spec_), scores);
    return scores;
  }

 private:
  const OutputSpec& spec_;
  std::vector<Marked> guesses_;
};

class Multilabel : public Task {
 public:
  using Task::Task;

  int64_t classes() const override { return spec.output[0]; }

  void check() const override {
    if (spec.takes_classes())
      fail(R"(the task "multilabel" needs a loss on each class alone, such as "bce_with_logits")");
  }

  void encode(const Example& example, const BatchItem& item) const override {
    const std::vector<float>& scores = example.get<Labels>("labels").scores;
    if (spec.output != Shape{std::ssize(scores)})
      fail("the data has {} classes, but the model gives {}", scores.size(), spec.output.str());
    if (!std::ranges::all_of(scores, [](float score) { return score >= 0 && score <= 1; }))
      fail("its target is not a number from 0 to 1 for each of the {} classes", classes());
    std::ranges::copy(scores, item.add("target", spec.output).begin());
  }

  void decode(const Tile& tile, Example& prediction) const override {
    prediction.set("labels", Labels{spec.activated(tile.output().values<float>()), least_label_score(spec)});
  }

  std::unique_ptr<Meter> meter(const Dataset& /*data*/) const override { return std::make_unique<LabelMeter>(spec); }
};

}  // namespace

TaskType multilabel_task() {
  return task_type<Multilabel>(
      {.name = "multilabel",
       .fields = {field<Labels>("labels")},
       .metrics = {{"mean_average_precision", "mean average precision", true}, {"f1", "F1", true}},
       .loss = BceWithLogits{}});
}

}  // namespace tarn
