// Any number of classes for each sample.
#include <utility>

#include "tasks/catalog.hpp"
#include "tasks/cells.hpp"
#include "tasks/loading.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// An output, and whether the sample has the class.
using Guess = std::array<double, 2>;

/// As scikit-learn's: the mean precision at each positive sample, where equal outputs enter together.
double average_precision(std::vector<Guess> guesses) {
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

class LabelScorer : public Scorer {
 public:
  explicit LabelScorer(const Head& head) : head_(head) {}

  double add(int64_t /*index*/, const Piece& output, const Row& targets) override {
    for (size_t label = 0; const float wanted : targets.values("target")) {
      const float value = output.values[label++];
      guesses_.push_back({std::isnan(value) ? -HUGE_VAL : value, wanted > 0.5 ? 1.0 : 0.0});
    }
    return 1;
  }

  Evaluation finish(ProcessGroup& processes) override {
    const std::vector<Guess> all = gather_rows(guesses_, processes);
    const size_t classes = to_size(head_.output[0]);
    Evaluation scores;
    double all_right = 0;
    double all_given_and_wanted = 0;
    for (size_t label = 0; label < classes; ++label) {
      std::vector<Guess> own;
      double given = 0;
      double wanted = 0;
      double right = 0;
      for (size_t at = label; at < all.size(); at += classes) {
        const auto [value, has] = own.emplace_back(all[at]);
        const double says = value >= (head_.link == Link::Sigmoid ? 0 : 0.5) ? 1 : 0;
        given += says;
        wanted += has;
        right += says * has;
      }
      scores.per_class["average_precision"].push_back(average_precision(std::move(own)));
      scores.per_class["precision"].push_back(ratio_of(right, given));
      scores.per_class["recall"].push_back(ratio_of(right, wanted));
      all_right += right;
      all_given_and_wanted += given + wanted;
    }
    scores.other_metrics = {{"mean_average_precision", mean_of(scores.per_class["average_precision"])},
                            {"f1", ratio_of(2 * all_right, all_given_and_wanted)}};
    return scores;
  }

 private:
  const Head& head_;
  std::vector<Guess> guesses_;
};

class Multilabel : public Task {
 public:
  std::string name() const override { return "multilabel"; }
  std::vector<Metric> metrics() const override {
    return {{"mean_average_precision", "mean average precision", true}, {"f1", "F1", true}};
  }
  LossOptions default_loss() const override { return BceWithLogits{}; }
  int64_t classes(const Head& head) const override { return head.output[0]; }

  Data load(const Setting& config, bool test_only) const override {
    return load_samples(config, test_only, Labels::Classes);
  }

  void check(const Head& head, const Dataset& data, const Augmentation& /*augmentation*/) const override {
    if (head.takes_classes())
      fail(R"(the task "multilabel" needs a loss on each class alone, such as "bce_with_logits")");
    if (head.output.rank() != 1 || (data.target_size() > 0 && data.target_size() != classes(head)))
      fail("the data has {} classes, but the model gives {}", data.target_size(), head.output.str());
    std::vector<float> target(to_size(data.target_size()));
    for (int64_t index = 0; index < data.size(); ++index) {
      data.read_target(index, target);
      const bool fits = target.empty()
                            ? data.label(index) >= 0 && data.label(index) < classes(head)
                            : std::ranges::all_of(target, [](float value) { return value >= 0 && value <= 1; });
      if (!fits)
        fail("{}: its target is not a number from 0 to 1 for each of the {} classes", data.place_of(index),
             classes(head));
    }
  }

  void write_targets(const Head& /*head*/, const Sample& sample, const Row& row) const override {
    const std::span<float> target = row.values("target");
    std::ranges::fill(target, 0.0F);
    if (sample.data.target_size() > 0) return sample.data.read_target(sample.index, target);
    target[to_size(sample.data.label(sample.index))] = 1;
  }

  std::unique_ptr<Scorer> scorer(const Head& head, const Dataset& /*data*/) const override {
    return std::make_unique<LabelScorer>(head);
  }

  void answer(const Head& head, const Piece& output, Prediction& prediction) const override {
    std::vector<float>& values = prediction.values;
    values.assign(output.values.begin(), output.values.end());
    head.apply_link(values);
    std::vector<int64_t>& labels = prediction.labels.emplace();
    for (int64_t label = 0; label < std::ssize(values); ++label) {
      if (values[to_size(label)] >= head.min_score) labels.push_back(label);
    }
    std::ranges::stable_sort(labels, std::greater(), [&](int64_t label) { return values[to_size(label)]; });
  }
};

}  // namespace

std::shared_ptr<const Task> multilabel_task() { return std::make_shared<Multilabel>(); }

}  // namespace tarn
