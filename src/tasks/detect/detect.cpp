// A box and a class for each object, from heat maps of their middles as in CenterNet.
#include "tasks/detect/detect.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

double least_box_score(const OutputSpec& spec) { return kept_threshold(spec).value_or(0.3); }

class BoxMeter : public Meter {
 public:
  BoxMeter(const OutputSpec& spec, int64_t classes, int64_t samples)
      : spec_(spec), classes_(classes), all_(classes), scores_(to_size(samples)) {}

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    constexpr double kLeastScore = 0.01;
    const Boxes found = find_boxes(spec_, tile.output().values<float>(), tile.region.whole, kLeastScore);
    BoxPrecision own(classes_);
    for (BoxPrecision* precision : {&own, &all_}) precision->add(found, wanted.get<Boxes>("boxes"));
    scores_[to_size(index)] = mean_of(own.each_class(1));
    return 1;
  }

  Evaluation finish(ProcessGroup& processes) override {
    all_.merge(processes);
    processes.sum(scores_);
    Evaluation scores{.per_class = {{"ap50", all_.each_class(1)}, {"ap", all_.each_class(BoxPrecision::kOverlaps)}}};
    scores.other_metrics = {{"map50", mean_of(scores.per_class["ap50"])}, {"map", mean_of(scores.per_class["ap"])}};
    scores.calibration = all_.add_curves(least_box_score(spec_), scores);
    pick_cases(scores_, scores);
    return scores;
  }

 private:
  const OutputSpec& spec_;
  int64_t classes_;
  BoxPrecision all_;
  std::vector<double> scores_;
};

class Detect : public Task {
 public:
  explicit Detect(const OutputSpec& model) : Task(model) {
    if (spec.output.rank() == 3 && spec.output[0] > 4) return;
    fail(R"(the task "detect" needs a map for each class and four for the boxes, but the model gives {})",
         spec.output.str());
  }

  int64_t classes() const override { return spec.output[0] - 4; }

  void check() const override {
    if (!std::holds_alternative<DetectionLoss>(spec.loss) && !std::holds_alternative<CustomLoss>(spec.loss))
      fail(R"(the task "detect" needs loss.type = "detection")");
  }

  void encode(const Example& example, const BatchItem& item) const override {
    Boxes boxes = example.get<Boxes>("boxes");
    for (const Box& box : boxes) {
      if (box.label < 0 || box.label >= classes())
        fail("has a box of the class {}, but the model's stand for 0 to {}", box.label, classes() - 1);
    }
    std::erase_if(boxes, [](const Box& box) { return box.is_crowd; });
    write_heat_maps(spec, boxes, item.add("target", spec.output));
  }

  void decode(const Tile& tile, Example& prediction) const override {
    prediction.set("boxes", find_boxes(spec, tile.output().values<float>(), tile.region.whole, least_box_score(spec)));
  }

  void decode_in_onnx(onnx::Decoding& decoding) const override {
    find_boxes_in_onnx(spec, least_box_score(spec), decoding);
  }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return std::make_unique<BoxMeter>(spec, classes(), data.size());
  }
};

}  // namespace

TaskType detect_task() {
  return task_type<Detect>({.name = "detect",
                            .fields = {field<Boxes>("boxes")},
                            .sizing = Sizing::Letterbox,
                            .metrics = {{"map50", "mAP50", true}, {"map", "mAP", true}},
                            .loss = DetectionLoss{}});
}

}  // namespace tarn
