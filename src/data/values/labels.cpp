// Any number of classes.
#include <nlohmann/json.hpp>

#include "data/values/kind.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

struct LabelsKind : ValueKind {
  LabelsKind() : ValueKind({.noun = "a score for each class", .has_classes = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    hints.multilabel = true;
    return kind_of<Array>().reader(request, hints);
  }
  AnyValue converted(const AnyValue& other, const Shape& output) const override {
    if (const auto* scores = other.get_if<Array>()) return Labels{scores->to_vector()};
    const auto* one = other.get_if<Label>();
    if (one == nullptr) return {};
    if (one->index < 0 || one->index >= output[0])
      fail("has the label {}, but there are {} classes", one->index, output[0]);
    Labels labels{std::vector<float>(to_size(output[0]))};
    labels.scores[to_size(one->index)] = 1;
    return labels;
  }
  Array numbers(const AnyValue& value) const override {
    return {{std::ssize(value.as<Labels>().scores)}, value.as<Labels>().scores};
  }
  void count_classes(const AnyValue& value, int64_t /*classes*/, ClassCounts& counts) const override {
    for (int64_t label = 0; const float score : value.as<Labels>().scores) {
      if (score > 0.5F) ++counts[label];
      ++label;
    }
  }

  void describe(const std::string& name, const AnyValue& value, const Classes& classes,
                PredictionJson& json) const override {
    json[name] = value.as<Labels>().present();
    json["classes"] = PredictionJson::array();
    for (const int64_t label : value.as<Labels>().present()) json["classes"].push_back(classes.name(label));
    json[classes.are_probabilities ? "probabilities" : "values"] = value.as<Labels>().scores;
  }
  void describe(const AnyValue& value, const Classes& classes, std::vector<std::string>& columns) const override {
    const auto& labels = value.as<Labels>();
    for (const int64_t label : labels.present())
      columns.push_back(classes.scored(label, labels.scores[to_size(label)]));
  }
};

}  // namespace

std::vector<int64_t> Labels::present() const {
  std::vector<int64_t> labels;
  for (int64_t label = 0; label < std::ssize(scores); ++label) {
    if (scores[to_size(label)] >= min_score) labels.push_back(label);
  }
  std::ranges::stable_sort(labels, std::greater(), [&](int64_t label) { return scores[to_size(label)]; });
  return labels;
}

template <>
const ValueKind& kind_of<Labels>() {
  static const LabelsKind kind;
  return kind;
}

}  // namespace tarn
