// A number for each object, also where objects touch.
#include <unordered_map>

#include "tarn/ops.hpp"
#include "tasks/instances/flows.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The objects that have a partner at an IoU above 0.5. None can have two.
int64_t count_matches(const ObjectMap& wanted, const ObjectMap& found) {
  std::unordered_map<int64_t, int64_t> shared;
  const int64_t row = found.count + 1;
  for (size_t pixel = 0; pixel < wanted.numbers.size(); ++pixel) {
    if (wanted.numbers[pixel] > 0 && found.numbers[pixel] > 0)
      ++shared[wanted.numbers[pixel] * row + found.numbers[pixel]];
  }
  return std::ranges::count_if(
      shared, [&, own = measure_objects(wanted), other = measure_objects(found)](const auto& pair) {
        return 3 * pair.second > own[to_size(pair.first / row - 1)].area + other[to_size(pair.first % row - 1)].area;
      });
}

class MatchMeter : public Meter {
 public:
  MatchMeter(const Task& task, int64_t samples) : task_(task), counts_(to_size(samples)) {}

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    const auto& part = wanted.get<Instances>("objects");
    if (labels_.pixels.empty()) labels_ = Image::blank(tile.region.whole, 1, part.type);
    tile.region.for_each_pixel([&](int64_t own, int64_t pixel) { labels_.set(pixel, part.at(own)); });
    task_.decode(tile, prediction_);
    if (tile.region.is_last()) {
      const ObjectMap truth(std::exchange(labels_, {}));
      const ObjectMap found(std::exchange(prediction_, {}).get<Instances>("objects"));
      counts_[to_size(index)] = {static_cast<double>(count_matches(truth, found)), 1.0 * truth.count,
                                 1.0 * found.count};
    }
    return static_cast<double>(part.pixel_count());
  }

  Evaluation finish(ProcessGroup& processes) override {
    sum_rows(counts_, processes);
    std::array<double, 3> all{};
    std::vector<double> each;
    for (const auto& own : counts_) {
      std::ranges::transform(all, own, all.begin(), std::plus());
      each.push_back(ratio_of(2 * own[0], own[1] + own[2]));
    }
    const auto [matches, wanted, found] = all;
    Evaluation scores{.other_metrics = {{"f1", ratio_of(2 * matches, wanted + found)},
                                        {"precision", ratio_of(matches, found)},
                                        {"recall", ratio_of(matches, wanted)}}};
    pick_cases(each, scores);
    return scores;
  }

 private:
  const Task& task_;
  /// What the tiles so far hold of an image.
  Image labels_;
  Example prediction_;
  /// Each image's matches, and the objects of its target and of its prediction.
  std::vector<std::array<double, 3>> counts_;
};

class SeparateObjects : public Task {
 public:
  explicit SeparateObjects(const OutputSpec& model) : Task(model) {
    if (spec.input.rank() == 3 && spec.output == spec.input.with(0, 3)) return;
    fail(R"(the task "instances" needs three maps of its picture's size, but the model turns {} into {})",
         spec.input.str(), spec.output.str());
  }

  int64_t classes() const override { return 1; }

  void check() const override {
    if (spec.activation != Activation::None)
      fail(R"(the task "instances" scores its flows by [loss], which must be one on values, such as "mse")");
  }

  void encode(const Example& example, const BatchItem& item) const override {
    check_covers_output(spec, example.get<Instances>("objects"), 1, item);
    write_flows(ObjectMap(example.get<Instances>("objects")), item.add("target", item.output));
  }

  Tensor loss(const Loss& configured, const NamedTensors& outputs, const NamedTensors& batch) const override {
    constexpr double kFlowWeight = 6;
    const Tensor& output = outputs.begin()->second;
    const Tensor& target = batch["target"];
    return bce_with_logits(slice(output, 1, 0, 1), slice(target, 1, 0, 1)) +
           configured.value(slice(output, 1, 1, 2), slice(target, 1, 1, 2)) * kFlowWeight;
  }

  // Objects are found only once all tiles are in, so none is cut in two.
  void decode(const Tile& tile, Example& prediction) const override {
    auto& kept = prediction.edit<Image>("flows");
    if (kept.pixels.empty()) kept = Image::blank(tile.region.whole, sizeof(FlowPixel));
    const std::span flows(reinterpret_cast<FlowPixel*>(kept.pixels.data()), to_size(kept.pixel_count()));
    const double least = spec.min_score.value_or(0.5);
    const double least_logit = std::log(least / (1 - least));
    const int64_t pixels = Shape(tile.region.size).elements();
    tile.region.for_each_pixel([&, maps = tile.output().values<float>().data()](int64_t own, int64_t pixel) {
      const auto flow = [&](int64_t map) {
        return static_cast<int8_t>(
            std::lround(FlowPixel::kUnit * std::fmin(std::fmax(maps[map * pixels + own], -1.0F), 1.0F)));
      };
      flows[to_size(pixel)] = {maps[own] > least_logit, flow(1), flow(2)};
    });
    if (tile.region.is_last()) prediction = {{{"objects", Instances{find_objects(flows, tile.region.whole).image()}}}};
  }

  Tensor mirrored(const Tensor& output) const override {
    return concat({slice(output, 1, 0, 2), -slice(output, 1, 2, 1)});
  }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return std::make_unique<MatchMeter>(*this, data.size());
  }
};

}  // namespace

TaskType instances_task() {
  return task_type<SeparateObjects>(
      {.name = "instances",
       .fields = {field<Instances>("objects")},
       .sizing = Sizing::Crop,
       .metrics = {{"f1", "F1", true}, {"precision", "precision", true}, {"recall", "recall", true}}});
}

}  // namespace tarn
