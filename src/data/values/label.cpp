// One class.
#include <nlohmann/json.hpp>

#include "data/values/kind.hpp"

namespace tarn {
namespace {

struct LabelKind : ValueKind {
  LabelKind() : ValueKind({.noun = "a class", .has_classes = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    hints.regression = false;
    return sample_reader(request, hints);
  }
  AnyValue converted(const AnyValue& other, const Shape& /*output*/) const override {
    const auto* number = other.get_if<Array>();
    if (number == nullptr || is_floating(number->dtype()) || number->shape().elements() != 1) return {};
    return number->to_vector<int64_t>().front();
  }
  Array numbers(const AnyValue& value) const override {
    return Array({}, std::vector{value.as<Label>().index}).as(DType::Int32);
  }
  void count_classes(const AnyValue& value, int64_t /*classes*/, ClassCounts& counts) const override {
    ++counts[value.as<Label>().index];
  }

  void describe(const std::string& name, const AnyValue& value, const Classes& classes,
                PredictionJson& json) const override {
    const auto& [index, scores] = value.as<Label>();
    json[name] = index;
    json["class"] = classes.name(index);
    json[classes.are_probabilities ? "probabilities" : "values"] = scores;
  }
  void describe(const AnyValue& value, const Classes& classes, std::vector<std::string>& columns) const override {
    constexpr size_t kShown = 3;
    std::vector<float> left = value.as<Label>().scores;
    if (left.empty()) columns.push_back(classes.name(value.as<Label>().index));
    for (size_t rank = 0; rank < std::min(kShown, left.size()); ++rank) {
      // A threshold may have chosen another than the likeliest.
      const auto best = rank == 0 && to_size(value.as<Label>().index) < left.size()
                            ? left.begin() + value.as<Label>().index
                            : std::ranges::max_element(left);
      columns.push_back(classes.scored(best - left.begin(), std::exchange(*best, -INFINITY)));
    }
  }
};

}  // namespace

template <>
const ValueKind& kind_of<Label>() {
  static const LabelKind kind;
  return kind;
}

}  // namespace tarn
