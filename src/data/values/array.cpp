// Numbers that have no place in the input.
#include <nlohmann/json.hpp>

#include "data/values/kind.hpp"

namespace tarn {
namespace {

struct ArrayKind : ValueKind {
  ArrayKind() : ValueKind({"numbers"}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    hints.regression = true;
    return sample_reader(request, hints);
  }
  const ValueKind& meant(bool classes_per_pixel) const override { return classes_per_pixel ? kind_of<Mask>() : *this; }
  Array numbers(const AnyValue& value) const override {
    return value.as<Array>().as(is_floating(value.as<Array>().dtype()) ? DType::Float32 : DType::Int32);
  }

  // Numbers beside named classes are those classes' scores.
  void count_classes(const AnyValue& value, int64_t classes, ClassCounts& counts) const override {
    if (classes > 0) kind_of<Labels>().count_classes(Labels{value.as<Array>().to_vector()}, classes, counts);
  }

  void describe(const std::string& name, const AnyValue& value, const Classes&, PredictionJson& json) const override {
    const std::vector<float> all = value.as<Array>().to_vector();
    json[name] = value.as<Array>().shape().rank() == 0 ? PredictionJson(all.front()) : PredictionJson(all);
  }
  void describe(const AnyValue& value, const Classes&, std::vector<std::string>& columns) const override {
    for (const float number : value.as<Array>().to_vector()) columns.push_back(fmt::format("{:.6g}", number));
  }
};

}  // namespace

template <>
const ValueKind& kind_of<Array>() {
  static const ArrayKind kind;
  return kind;
}

}  // namespace tarn
