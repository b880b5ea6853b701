// A box and a class for each object.
#include "data/images/boxes.hpp"
#include "data/images/pixels.hpp"
#include "data/pairs/pair_reader.hpp"
#include "tasks/box_precision.hpp"
#include "tasks/catalog.hpp"
#include "tasks/cells.hpp"
#include "tasks/heat_maps.hpp"

namespace tarn {
namespace {

class BoxScorer : public Scorer {
 public:
  BoxScorer(const Head& head, const Dataset& data)
      : head_(head), data_(data), all_(std::ssize(head.colors)), scores_(to_size(data.size())) {}

  double add(int64_t index, const Piece& output, const Row& /*targets*/) override {
    constexpr double kLeastScore = 0.01;
    const ImagePair pair = data_.pair(index);
    const std::vector<Box> found = find_boxes(head_, output.values, pair.input->sides(), kLeastScore);
    BoxPrecision own(std::ssize(head_.colors));
    for (BoxPrecision* precision : {&own, &all_}) precision->add(found, pair.boxes);
    scores_[to_size(index)] = mean_of(own.each_class(1));
    return 1;
  }

  Evaluation finish(ProcessGroup& processes) override {
    all_.merge(processes);
    processes.sum(scores_);
    Evaluation scores{.per_class = {{"ap50", all_.each_class(1)}, {"ap", all_.each_class(BoxPrecision::kOverlaps)}}};
    scores.other_metrics = {{"map50", mean_of(scores.per_class["ap50"])}, {"map", mean_of(scores.per_class["ap"])}};
    pick_cases(scores_, scores);
    return scores;
  }

 private:
  const Head& head_;
  const Dataset& data_;
  BoxPrecision all_;
  std::vector<double> scores_;
};

class Detect : public Task {
 public:
  std::string name() const override { return "detect"; }
  std::vector<Metric> metrics() const override { return {{"map50", "mAP50", true}, {"map", "mAP", true}}; }
  LossOptions default_loss() const override { return DetectionLoss{}; }
  bool has_boxes() const override { return true; }
  int64_t classes(const Head& head) const override {
    if (head.output.rank() == 3 && head.output[0] > 4) return head.output[0] - 4;
    fail(R"(the task "detect" needs a map for each class and four for the boxes, but the model gives {})",
         head.output.str());
  }

  Data load(const Setting& config, bool test_only) const override {
    return load_parts(*box_reader(read_data_options(config)), test_only ? DataParts::TestOnly : DataParts::All);
  }

  void check(const Head& head, const Dataset& data, const Augmentation& /*augmentation*/) const override {
    if (!std::holds_alternative<DetectionLoss>(head.loss) && !std::holds_alternative<CustomLoss>(head.loss))
      fail(R"(the task "detect" needs loss.type = "detection")");
    const ImagePair first = data.pair(0);
    if (first.input == nullptr || first.target != nullptr)
      fail(R"({} has no boxes, but the task is "detect")", data.place_of(0));
  }

  void write_targets(const Head& head, const Sample& sample, const Row& row) const override {
    constexpr double kLeastShown = 0.5;
    std::vector<Box> boxes;
    for (const Box& box : sample.pair.boxes) {
      if (box.label < 0 || box.label >= classes(head)) {
        fail("{} has a box of the class {}, but the model's stand for 0 to {}", sample.data.place_of(sample.index),
             box.label, classes(head) - 1);
      }
      const Box moved = sample.distortion.move(box);
      const Box shown = clipped(moved, sides_of(head.input));
      if (!box.is_crowd && !is_empty(shown) && shown.area() >= kLeastShown * moved.area()) boxes.push_back(shown);
    }
    write_heat_maps(head, boxes, row.values("target"));
  }

  std::unique_ptr<Scorer> scorer(const Head& head, const Dataset& data) const override {
    return std::make_unique<BoxScorer>(head, data);
  }

  void answer(const Head& head, const Piece& output, Prediction& prediction) const override {
    for (Box& box : prediction.boxes.emplace(find_boxes(head, output.values, output.whole, head.min_score)))
      box = moved_between(box, output.whole, output.input->sides());
  }

  std::vector<Picture> pictures(const Head& head, const ImagePair& pair, const Prediction& prediction) const override {
    return {{"target", with_boxes(*pair.input, pair.boxes, head.colors, head.class_names)},
            {"prediction",
             with_boxes(*pair.input, prediction.boxes.value_or(std::vector<Box>()), head.colors, head.class_names)}};
  }
};

}  // namespace

std::shared_ptr<const Task> detect_task() { return std::make_shared<Detect>(); }

}  // namespace tarn
