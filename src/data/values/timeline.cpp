// Which class holds from when to when. It is only ever predicted.
#include <nlohmann/json.hpp>

#include "data/values/kind.hpp"

namespace tarn {
namespace {

/// Rows are whole numbers, which may be too large for float32.
PredictionJson moment_of(double place) {
  return place == std::floor(place) ? PredictionJson(std::llround(place)) : PredictionJson(place);
}

struct TimelineKind : ValueKind {
  TimelineKind() : ValueKind({"a timeline"}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& /*request*/, TargetHints /*hints*/) const override {
    fail("a timeline is not read from files. Take a Mask as the target.");
  }

  void describe(const std::string& name, const AnyValue& value, const Classes& classes,
                PredictionJson& json) const override {
    PredictionJson& list = json[name] = PredictionJson::array();
    for (const auto& [label, start, end, time] : value.as<Timeline>().stretches) {
      list.push_back({{"class", classes.name(label)}, {"start", moment_of(start)}, {"end", moment_of(end)}});
      if (!time.empty()) list.back()["time"] = time;
    }
  }
  void describe(const AnyValue& value, const Classes& classes, std::vector<std::string>& columns) const override {
    for (const Timeline::Stretch& stretch : value.as<Timeline>().stretches)
      columns.push_back(fmt::format("{} [{:.10g}, {:.10g})", classes.name(stretch.label), stretch.start, stretch.end));
  }
  TextRows tabulated(const AnyValue& value, const Classes& classes) const override {
    TextRows table{{"class", "start", "end", "time"}};
    for (const auto& [label, start, end, time] : value.as<Timeline>().stretches)
      table.push_back({classes.name(label), fmt::format("{:.10g}", start), fmt::format("{:.10g}", end), time});
    return table;
  }
};

}  // namespace

void Timeline::add(int64_t label, double start, double end) {
  for (auto own = stretches.rbegin(); own != stretches.rend(); ++own) {
    if (own->label != label) continue;
    if (own->end == start) return void(own->end = end);
    break;
  }
  stretches.push_back({label, start, end});
}

template <>
const ValueKind& kind_of<Timeline>() {
  static const TimelineKind kind;
  return kind;
}

}  // namespace tarn
